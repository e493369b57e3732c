"""Signals for a command that uses srun. Its tasks are Slurm's children, and srun answers SIGTERM by killing them."""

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
    """One SIGTERM for each task, and for each other process of the command."""
    own = {os.getpid()}
    while more := {each.pid for each in family if each.parent in own} - own:
        own |= more
    processes.send([each for each in family if each.pid in own and each.name not in _SPARED], signal.SIGTERM)
    signal_tasks(job, "TERM")
