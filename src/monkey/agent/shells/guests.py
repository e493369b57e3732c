"""Guests are the jobs that run on a shell's resources. Each has a runner of its own, which the shell's outlives.

A guest claims its attempt, leaves its name in the shell's folder, and then looks whether the shell has ended. The shell
records its ending, and then lists the names. So either the guest declines, or the shell waits for it.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading

from .. import files, processes
from ..engines.programs import program
from ..hardware import gpus
from ..site.facts import Facts
from ..site.layout import Launch
from ..site.member import Member
from ..site.order import Unprepared

_PREFIX = "guest."


def announce(guest: Launch, shell: str) -> None:
    with contextlib.suppress(FileNotFoundError):  # The shell has been released.
        os.close(os.open(f"{guest.site.launch(shell).folder}/{_PREFIX}{guest.name}", os.O_WRONLY | os.O_CREAT, 0o600))


def enter(guest: Member, shell: str) -> None:
    """A guest's runner calls this in place of locking its GPUs, which the shell has done."""
    announce(guest.launch, shell)
    launch = guest.site.launch(shell)
    facts, order = _last_facts(launch), launch.order()
    if not (order and facts) or "ending" in facts or not processes.is_alive(facts["runner"]):
        raise gpus.Taken("its shell had ended")
    if order.engine == "kubernetes" and order.image != guest.order.image:
        raise Unprepared(
            f"it needs the image {guest.order.image}, and the shell's pod has {order.image}; open a new shell, or "
            "leave out --in"
        )


def is_stranded(guest: Launch, shell: str) -> bool:
    """Under an engine: whether it has yet to end, and the shell's runner will not see to that."""
    of_shell = _last_facts(guest.site.launch(shell))
    if own := _last_facts(guest):
        return not own.get("done") and bool(not of_shell or of_shell.get("done"))
    return not guest.is_stopped() and (not of_shell or "ending" in of_shell)


def _last_facts(launch: Launch) -> Facts:
    claimed = [each.facts for each in launch.records() if "runner" in each.facts]
    return claimed[-1] if claimed else {}


class Guests:
    """The guests of one shell, as its runner sees them.

    On a plain machine the agent starts their runners, and replaces one that dies. Under an engine only the shell's
    runner is inside the allocation or the pod, so `start_missing` does both.
    """

    def __init__(self, shell: Member) -> None:
        self._shell = shell
        self._started: dict[str, subprocess.Popen[bytes]] = {}
        self._warned: set[int] = set()
        self._starting = threading.Lock()

    def _announced(self) -> list[Launch]:
        names = files.names_in(self._shell.launch.folder)
        return [self._shell.site.launch(name[len(_PREFIX) :]) for name in names if name.startswith(_PREFIX)]

    def _unfinished(self) -> list[tuple[Launch, Facts]]:
        found = []
        for launch in self._announced():
            facts = _last_facts(launch)
            if facts.get("done") or (not facts and launch.is_stopped()):
                files.remove(f"{self._shell.launch.folder}/{_PREFIX}{launch.name}")
            else:
                found.append((launch, facts))
        return found

    def running(self) -> dict[str, int]:
        """Each job, with the pid of its runner."""
        return {
            launch.job: facts["runner"][0]
            for launch, facts in self._unfinished()
            if facts.get("host") == self._shell.site.host and processes.is_alive(facts["runner"])
        }

    def start_missing(self) -> None:
        site, engine = self._shell.site, self._shell.order.engine or ""
        with self._starting:
            self._started = {name: each for name, each in self._started.items() if each.poll() is None}
            for launch, facts in self._unfinished():
                if launch.name not in self._started and (facts or "ending" not in self._shell.record.facts):
                    self._started[launch.name] = subprocess.Popen(
                        [*program("guest", "main"), site.path, launch.name, engine, "yes" * site.is_off_host],
                        env={**os.environ, processes.MARK: processes.CORE},  # so that it is no part of the shell
                        stdin=subprocess.DEVNULL,
                        start_new_session=True,
                    )

    def warn(self) -> None:
        """Each takes a checkpoint and stops, as when a machine shuts down."""
        for pid in set(self.running().values()) - self._warned:
            self._warned.add(pid)
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
