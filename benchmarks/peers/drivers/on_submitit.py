"""Its local executor has no queue and no server, so two threads keep two jobs running."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import submitit

from benchmarks.peers.drivers.clocks import TRIVIAL, Results, until


def measure(results: Results) -> None:
    def by_api(command: list[str]) -> Callable[[], object]:
        job = executor.submit(submitit.helpers.CommandFunction(command, verbose=False))

        def wait() -> None:
            until(job.done, 0.005)  # `result` alone looks once a second
            job.result()

        return wait

    def two_at_a_time(jobs: int) -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: by_api(TRIVIAL)(), range(jobs)))

    results.version = submitit.__version__
    executor = submitit.LocalExecutor(os.path.expanduser("~/jobs"))
    results.time_start("api", by_api)
    results.time_bulk("a local job for each", two_at_a_time, jobs=40, times=1)
