"""The pretend cloud's API. A machine is a folder, and the process that runs its boot script there."""

import contextlib
import json
import os
import shutil
import signal
from collections.abc import Callable, Mapping
from pathlib import Path

from monkey.providers.cloud import Account, Blueprint, Denied, Instance, Offer, Phase, Rejected
from monkey_pretend.bucket import FolderBucket, folder_in
from monkey_pretend.server import is_held, start_holding

_ZONE = "here-a"
_TYPES = {"small": (2, 0.02), "large": (8, 0.08)}  # CPUs, and pretend dollars an hour


class PretendBackend:
    """Monkey calls this from threads, and may repeat any call."""

    notice = None  # Its machines are never preempted.

    def __init__(self, account: Account) -> None:
        self._folder = folder_in(account.options)
        self._machines = self._folder / "machines" / account.digest  # so it lists no other provider's
        self.bucket = FolderBucket(self._folder, f"monkey-{account.digest}")

    def defaults(self) -> dict[str, str]:
        return {"folder": str(self._folder)}

    def set_up(self, public_key: str, say: Callable[[str], None]) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        for path in (self._machines, self.bucket.path):
            say(f"{'Found' if path.exists() else 'Made'} {path}.")
            path.mkdir(parents=True, exist_ok=True)

    def check(self) -> None:
        if not (self._machines.is_dir() and self.bucket.path.is_dir()):
            raise Denied(f"{self._folder} is not whole; `monkey provider add pretend` repairs it")

    def take_down(self, say: Callable[[str], None], *, bucket: bool) -> None:
        for path in (self._machines, self.bucket.path) if bucket else (self._machines,):
            shutil.rmtree(path, ignore_errors=True)
            say(f"Deleted {path}.")

    def offers(self) -> list[Offer]:
        return [Offer(name, _ZONE, True, price, cpus, cpus << 31) for name, (cpus, price) in _TYPES.items()]

    def disk_price(self, size: int | None, disk_type: str | None, offer: Offer) -> float:
        return 0

    def image(self, base_image: str | None, offer: Offer) -> str:
        if base_image:
            raise Rejected("the pretend cloud has no images; leave `base_image` out")
        return "this computer"

    def create(self, blueprint: Blueprint) -> Instance:
        """The lock is held for as long as the machine lives, so a repeated call starts no second one."""
        machine = self._machines / blueprint.name
        if not (machine / "record.json").exists():
            (machine / "site").mkdir(parents=True, exist_ok=True)
            (machine / "boot.sh").write_text(blueprint.boot_script)
            start_holding(machine / "lock", ["sh", str(machine / "boot.sh")], machine / "site")
            (machine / "record.new").write_text(json.dumps({"token": blueprint.token, "tags": blueprint.tags}))
            (machine / "record.new").rename(machine / "record.json")
        return self._instance(machine)

    def _instance(self, machine: Path) -> Instance:
        shell = ("sh", "-c", 'cd "$0" && exec sh -s', str(machine / "site"))
        phase = (
            Phase.RUNNING if is_held(machine / "lock") else Phase.STOPPED if (machine / "lock").exists() else Phase.GONE
        )
        return Instance(machine.name, _record(machine)["token"], _ZONE, phase, shell=shell, site=shell[-1])

    def instances(self) -> list[Instance]:
        return [self._instance(record.parent) for record in self._machines.glob("*/record.json")]

    def tagged(self, tags: Mapping[str, str]) -> list[Instance]:
        alive = (each for each in self.instances() if each.phase.is_alive)
        return [each for each in alive if tags.items() <= _record(self._machines / each.name)["tags"].items()]

    def delete(self, instance: Instance) -> None:
        machine = self._machines / instance.name
        if is_held(machine / "lock"):  # so the pid in it is still that of the process that `create` started
            with contextlib.suppress(ProcessLookupError):
                os.kill(int((machine / "lock").read_text()), signal.SIGKILL)
        shutil.rmtree(machine / "site", ignore_errors=True)
        (machine / "lock").unlink(missing_ok=True)  # Its record stays, so that it is listed as gone.


def _record(machine: Path) -> dict:
    return json.loads((machine / "record.json").read_text())
