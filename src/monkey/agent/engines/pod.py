"""The runner as the main process of a Kubernetes pod."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import signal
import sys
import time

from .. import processes
from ..site.facts import Ending
from ..site.layout import Launch, Site
from ..site.order import Cause, Order
from .runner import EngineRunner, run_next

_MEMORY_EVENTS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


class PodRunner(EngineRunner):
    def __init__(self, launch: Launch, order: Order) -> None:
        super().__init__(launch, order)
        self._oom_kills = _oom_kills()

    def _explained(self, ending: Ending) -> Ending:
        if ending["cause"] == Cause.SIGNALLED:
            return {**ending, "detail": "its pod was evicted or deleted"}
        has_failed = ending["cause"] == Cause.BROKEN or (ending["cause"] == Cause.EXITED and ending["code"])
        if has_failed and _oom_kills() > self._oom_kills:
            return {**ending, "cause": Cause.OUT_OF_MEMORY}
        return ending

    def _start(self, argv: list[str], env: dict[str, str]) -> Ending | None:
        self.member.record.add(image=self.order.image)
        return super()._start(argv, env)


def main(site: str, name: str, *, is_site: bool) -> None:
    """`is_site`: the files are in this pod alone, so it stays until the core has them."""
    _make_up_an_account()
    launch = Site(site, is_off_host=not is_site).launch(name)
    status = run_next(launch, PodRunner)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(status))
    while is_site and os.path.isdir(launch.folder):
        time.sleep(0.2)
    sys.exit(status)


def _make_up_an_account() -> None:
    """A cluster may choose a user id that the image does not know. Tools still want a name, and a home for caches."""
    try:
        pwd.getpwuid(os.getuid())
    except KeyError:
        for name in ("USER", "LOGNAME"):
            os.environ.setdefault(name, f"user{os.getuid()}")
    if os.access(home := os.environ.get("HOME", ""), os.W_OK):
        return
    if os.path.isdir(f"{home}/.local"):
        os.environ.setdefault("PYTHONUSERBASE", f"{home}/.local")  # The image's packages may be there.
    for folder in ("/tmp/home", "/dev/shm/home"):  # The second serves where the image is read-only.
        with contextlib.suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
            os.environ["HOME"] = folder
            return


def _oom_kills() -> int:
    found = re.search(rb"^oom_kill (\d+)", b"".join(map(processes.read, _MEMORY_EVENTS)), re.MULTILINE)
    return int(found[1]) if found else 0
