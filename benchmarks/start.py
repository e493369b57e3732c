"""From a submit to the job's first instruction."""

from collections.abc import Iterator

from benchmarks.bench import CLOCK, Bench, time_direct_start, time_start
from benchmarks.report import Figure, Row

_BY_API = """
import time
import monkey

for _ in range({times}):
    began = time.time()
    job = monkey.run({command})
    assert job.wait() == "succeeded"
    print(float(job.logs()) - began)
"""


def measure(bench: Bench) -> Iterator[Row]:
    with bench.monkey() as monkey:
        direct = {"started directly": bench.repeat(lambda: time_direct_start(monkey))}
        warm = bench.repeat(lambda: time_start(monkey).first_instruction)
        yield Row("monkey run, to first instruction", warm, direct, 0.15)

        _, *delays = monkey.python(_BY_API.format(times=1 + bench.pick(51, 2), command=CLOCK)).split()
        yield Row("monkey.run(), to first instruction", Figure(list(map(float, delays))), direct, 0.02)

        def with_no_core() -> float:
            monkey("core", "stop")
            return time_start(monkey).first_instruction

        yield Row("no core running, to first instruction", bench.repeat(with_no_core, 7), direct, 1.5)

    def with_no_home() -> float:
        with bench.monkey() as new:
            return time_start(new).first_instruction

    first_ever = Figure([with_no_home() for _ in range(bench.pick(5, 1))])
    yield Row("first use ever, to first instruction", first_ever, direct, 1.5)
