from collections.abc import Callable

import monkey
from benchmarks.peers.drivers.clocks import TRIVIAL, Results, call


def measure(results: Results) -> None:
    def by_api(command: list[str]) -> Callable[[], object]:
        return monkey.run(command).wait

    def by_command(command: list[str]) -> Callable[[], object]:
        return monkey.Job(call("monkey", "run", *command).strip()).wait

    def sweep(jobs: int) -> None:
        assert monkey.sweep([*TRIVIAL, "{n}"], {"n": list(range(jobs))}).wait() == "succeeded"

    results.version = call("monkey", "--version").split()[-1]
    results.time_start("api", by_api)
    results.time_start("api, rested", by_api, rest=1.5)
    results.time_start("cli", by_command)
    results.time_commands(["monkey", "--help"], ["monkey", "list", "jobs"])
    results.time_bulk("a sweep", sweep)
