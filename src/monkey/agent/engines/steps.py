"""A command that uses srun. Its tasks are Slurm's children, on any node of the allocation."""

from __future__ import annotations

import contextlib
import os
import signal

from .. import processes
from . import slurm

_SPARED = ("srun", "tee")


def are_in(family: list[processes.Process]) -> bool:
    return any(each.name == "srun" for each in family)


def signal_tasks(job: str, name: str) -> None:
    """On every node. The batch script gets nothing."""
    with contextlib.suppress(slurm.Failed):
        slurm.run(["scancel", "--quiet", f"--signal={name}", job], patience=10)


def warn(job: str, family: list[processes.Process]) -> None:
    """One SIGTERM for each task and each other process, but none for srun, which would answer by killing the tasks."""
    own = {os.getpid()}
    while more := {each.pid for each in family if each.parent in own} - own:
        own |= more
    processes.send([each for each in family if each.pid in own and each.name not in _SPARED], signal.SIGTERM)
    signal_tasks(job, "TERM")


def refresh_files(folder: str) -> None:
    """Tasks on other nodes wrote there too, and NFS checks what it has cached of a file only as that is opened."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                os.close(os.open(f"{parent}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
