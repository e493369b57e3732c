"""A command that uses srun. Its tasks are Slurm's children, on any node of the allocation."""

from __future__ import annotations

import contextlib
import os
from typing import Callable

from .. import processes
from ..runner.command import Command
from ..site.member import Member
from . import slurm


class StepsCommand(Command):
    """Its SIGTERM reaches the tasks through Slurm, and never srun, which would answer by killing them."""

    def __init__(self, member: Member, wakeup: int, job: str) -> None:
        super().__init__(member, wakeup)
        self._job = job
        self._direct: set[int] | None = None  # with steps, the processes that this one signals itself

    def stop(self, grace: float, is_urgent: Callable[[], bool] = lambda: False, *, warn: bool = True) -> None:
        family = self._survivors() if warn and grace else []
        self._direct = None
        if any(each.name == "srun" for each in family):
            own = {os.getpid()}
            while more := {each.pid for each in family if each.parent in own} - own:
                own |= more
            self._direct = {each.pid for each in family if each.pid in own and each.name != "srun"}
            self.freeze()  # or the script would go on to its next line as the tasks end
            signal_tasks(self._job, "TERM")
        super().stop(grace, is_urgent, warn=warn)

    def _gets_warning(self, process: processes.Process) -> bool:
        return (self._direct is None or process.pid in self._direct) and super()._gets_warning(process)


def signal_tasks(job: str, name: str) -> None:
    """On every node. The batch script gets nothing."""
    with contextlib.suppress(slurm.Failed):
        slurm.run(["scancel", "--quiet", f"--signal={name}", job], timeout=10)


def refresh_files(folder: str) -> None:
    """Tasks on other nodes wrote there too, and NFS checks what it has cached of a file only as that is opened."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                os.close(os.open(f"{parent}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
