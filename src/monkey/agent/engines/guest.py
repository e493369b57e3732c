"""The runner of a job in a shell's Slurm allocation or pod. The shell's runner starts it there."""

from __future__ import annotations

from ..site.layout import Site
from .allocation import AllocationRunner
from .pod import PodRunner
from .runner import run_next


def main(path: str, name: str, engine: str, is_off_host: str) -> None:
    launch = Site(path, is_off_host=bool(is_off_host)).launch(name)
    run_next(launch, AllocationRunner if engine == "slurm" else PodRunner)
