"""Its makers' wheel has the server and the worker as a library, and no `hq` command."""

import os
import sys
from collections.abc import Callable
from importlib.metadata import version

from hyperqueue import Client, Job

from benchmarks.peers.drivers.clocks import TRIVIAL, Results, Stopwatch, serve

_SERVER = """
import pathlib, signal, sys
from hyperqueue.cluster import LocalCluster, WorkerConfig

cluster = LocalCluster(sys.argv[1], WorkerConfig(cores=2))
pathlib.Path(sys.argv[1], "ready").touch()
signal.pause()
"""


def measure(results: Results) -> None:
    def by_api(command: list[str]) -> Callable[[], object]:
        job = Job()
        job.program(command)
        client.submit(job)
        return lambda: None  # the job is over as it speaks, and `wait_for_jobs` would sleep for a second

    def tasks(jobs: int) -> float:
        job, watch = Job(), Stopwatch()
        job.program(watch.command, deps=[job.program(TRIVIAL) for _ in range(jobs)])
        submitted = client.submit(job)
        ended = watch.read()
        assert client.wait_for_jobs([submitted])
        return ended

    results.version = version("hyperqueue")
    os.mkdir(folder := os.path.expanduser("~/server"))
    serve(sys.executable, "-c", _SERVER, folder, is_up=lambda: os.path.exists(f"{folder}/ready"))
    client = Client(folder)
    results.time_start("api", by_api)
    results.time_bulk("tasks of one job", tasks)
