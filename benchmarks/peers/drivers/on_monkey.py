from collections.abc import Callable
from datetime import datetime

import monkey
from benchmarks.peers.drivers.clocks import TRIVIAL, Results, call


def measure(results: Results) -> None:
    def by_api(command: list[str]) -> Callable[[], object]:
        return monkey.run(command).wait

    def by_command(command: list[str]) -> Callable[[], object]:
        return monkey.Job(call("monkey", "run", *command).strip()).wait

    def sweep(jobs: int) -> None:
        assert monkey.sweep([*TRIVIAL, "{n}"], {"n": list(range(jobs))}).wait() == "succeeded"

    def one_by_one(jobs: int) -> float:
        submitted = [monkey.run(TRIVIAL) for _ in range(jobs)]
        assert all(job.wait() == "succeeded" for job in reversed(submitted))
        return max(datetime.fromisoformat(job.info()["ended_at"]).timestamp() for job in submitted[-10:])

    results.version = call("monkey", "--version").split()[-1]
    results.time_start("api", by_api)
    results.time_start("api, rested", by_api, rest=1.5)
    results.time_start("cli", by_command)
    results.time_commands(["monkey", "--help"], ["monkey", "list", "jobs"])
    results.time_bulk("a sweep", sweep)
    results.time_bulk("a call of the API for each", one_by_one, jobs=400, times=1)
