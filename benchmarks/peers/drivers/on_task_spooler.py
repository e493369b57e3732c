from collections.abc import Callable

from benchmarks.peers.drivers.clocks import TRIVIAL, Results, call, until


def measure(results: Results) -> None:
    def by_command(command: list[str]) -> Callable[[], object]:
        job = call("tsp", *command).strip()
        return lambda: call("tsp", "-w", job)

    def one_by_one(jobs: int) -> None:
        call("tsp", "-C")
        last = call("xargs", "-n1", "tsp", *TRIVIAL, input="x\n" * jobs).split()[-1]
        call("tsp", "-w", last)
        until(lambda: " running " not in call("tsp", "-l"), 0.001)
        assert [line.split()[1:4:2] for line in call("tsp", "-l").splitlines()[1:]] == [["finished", "0"]] * jobs

    results.version = call("tsp", "-V").split()[2].removeprefix("v")
    call("tsp", "-S", 2)
    results.time_start("cli", by_command)
    results.time_commands(["tsp", "-h"], ["tsp", "-l"])
    results.time_bulk("a command for each", one_by_one)
