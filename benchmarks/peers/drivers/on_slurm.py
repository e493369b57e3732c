"""A job takes half of one node, which makes two slots."""

import os
import random
import shlex
import time
from collections.abc import Callable

from benchmarks.peers.drivers.clocks import TRIVIAL, Results, call, until


def measure(results: Results) -> None:
    def sbatch(command: list[str], *options: str) -> str:
        place = ["--nodelist=n1", "--cpus-per-task=2", f"--chdir={os.environ['BENCH_SHARED']}"]
        return call("sbatch", "--parsable", *place, *options, f"--wrap=exec {shlex.join(command)}").strip()

    def drain() -> None:
        until(lambda: not call("squeue", "--noheader"), 0.2)

    def by_command(command: list[str]) -> Callable[[], object]:
        sbatch(command)
        return lambda: (drain(), time.sleep(random.random()))  # it starts jobs on a beat of its own

    def array(jobs: int) -> None:
        job = sbatch(TRIVIAL, f"--array=1-{jobs}")
        drain()
        states = call("squeue", "--noheader", "--array", "--states=all", f"--jobs={job}", "--format=%T")
        assert states.split() == ["COMPLETED"] * jobs

    results.version = call("sbatch", "--version").split()[-1]
    results.time_start("cli", by_command)
    results.time_commands(["sbatch", "--help"], ["squeue"])
    results.time_bulk("a job array", array, jobs=60, times=1)
