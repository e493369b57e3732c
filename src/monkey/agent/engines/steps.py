"""A command that uses srun. Its tasks are Slurm's children, on any node of the allocation."""

from __future__ import annotations

import contextlib
import os
from typing import Callable

from .. import processes
from ..filesystems import netfs
from ..runner.command import Command
from ..site.member import Member
from . import monitors, slurm


class StepsCommand(Command):
    """Its SIGTERM reaches the tasks, and never srun, which would answer by killing them."""

    def __init__(self, member: Member, wakeup: int, job: str) -> None:
        super().__init__(member, wakeup)
        self._job = job
        self._direct: set[int] | None = None  # with steps, the processes that this one signals itself

    def stop(self, grace: float, is_urgent: Callable[[], bool] = lambda: False, *, warn: bool = True) -> None:
        family = self._survivors() if warn and grace else []
        self._direct = None
        if any(each.name == "srun" for each in family):
            own = processes.with_descendants({os.getpid()}, family)
            self._direct = {each.pid for each in family if each.pid in own and each.name != "srun"}
            self.freeze()  # or the script would go on to its next line as the tasks end
            self._warn_tasks()
        super().stop(grace, is_urgent, warn=warn)

    def _warn_tasks(self) -> None:
        signal_tasks(self._job, "TERM")

    def _gets_warning(self, process: processes.Process) -> bool:
        return (self._direct is None or process.pid in self._direct) and super()._gets_warning(process)


class MultiNodeCommand(StepsCommand):
    """Its tasks write to the job's folder from several nodes. They are seen and held still through `Monitors`."""

    spans_nodes = True

    def __init__(self, member: Member, wakeup: int, job: str, nodes: monitors.Monitors) -> None:
        super().__init__(member, wakeup, job)
        self._nodes = nodes

    def start(
        self, argv: list[str], env: dict[str, str], cwd: str, before_exec: Callable[[], None] | None = None
    ) -> None:
        self._nodes.before_start(self.member.scratch)
        super().start(argv, env, cwd, before_exec)

    def blind_spot(self) -> str | None:
        return self._nodes.trouble and f"what it writes on its other nodes cannot be seen ({self._nodes.trouble})"

    def open_for_writing(self) -> dict[str, bool]:
        opened = self._nodes.ask(monitors.OPEN_FILES)  # this node has a monitor too
        for path, appends in super().open_for_writing().items():
            opened[path] = appends and opened.get(path, True)
        self.refresh_files()  # one that has just been closed must show its last size
        return opened

    def refresh_files(self) -> None:
        netfs.refresh_tree(top := os.path.realpath(self.member.outermost))
        for path in (os.path.realpath(f"{self.member.project}/{each}") for each in self.member.order.persist):
            if not f"{path}/".startswith(f"{top}/") and netfs.refresh(path):  # a link leads out of its folder
                netfs.refresh_tree(path) if os.path.isdir(path) else netfs.size_of(path)

    def freeze(self) -> None:
        super().freeze()
        self._nodes.ask(monitors.FREEZE)

    def thaw(self) -> None:
        self._nodes.ask(monitors.THAW)
        super().thaw()

    def stop(self, grace: float, is_urgent: Callable[[], bool] = lambda: False, *, warn: bool = True) -> None:
        super().stop(grace, is_urgent, warn=warn)
        self._nodes.ask(monitors.KILL)  # tasks outlive a srun that was killed
        self.refresh_files()

    def _warn_tasks(self) -> None:
        """Slurm's signal would come a moment after they thaw, by when they may have begun another save."""
        self._nodes.ask(monitors.WARN)
        if self._nodes.trouble:
            super()._warn_tasks()


def signal_tasks(job: str, name: str) -> None:
    """On every node. The batch script gets nothing."""
    with contextlib.suppress(slurm.Failed):
        slurm.run(["scancel", "--quiet", f"--signal={name}", job], timeout=10)
