"""Many jobs that do nothing, so that only Monkey's own cost shows."""

from collections.abc import Iterator
from datetime import datetime

from benchmarks.bench import Bench, directly, duration
from benchmarks.report import Figure, Row

_ONE_BY_ONE = """
for _ in range({count}):
    job = monkey.run(["sh", "-c", "true"])
job.wait()
"""
_AS_A_SWEEP = """
monkey.sweep(["sh", "-c", "true", "{{n}}"], {{"n": range({count})}}).wait()
"""
_WARM_UP = """
import time
import monkey

monkey.run(["true"]).wait()
print(time.time())
"""


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.pick(1000, 20)
    for how, script, times, rounds in (("as a sweep", _AS_A_SWEEP, 20, 3), ("one by one", _ONE_BY_ONE, 25, 1)):
        ours, theirs = zip(*(_round(bench, script, count) for _ in range(bench.pick(rounds, 1))), strict=True)
        xargs = Figure(theirs)
        work = f"{count:,} jobs on 2 slots, {how}, until all are done"
        yield Row(work, Figure(ours), {"xargs -P2 -n1": xargs}, times * xargs.median, f"{times} x")


def _round(bench: Bench, script: str, count: int) -> tuple[float, float]:
    with bench.monkey() as monkey:
        xargs = duration(directly, monkey, "xargs", "-P2", "-n1", "sh", "-c", "true", input="x\n" * count)
        began = float(monkey.python(_WARM_UP + script.format(count=count)))
        monkey("wait", "--all")
        jobs = monkey.jobs()
        assert [job["state"] for job in jobs] == ["succeeded"] * (1 + count)
        return max(datetime.fromisoformat(job["ended_at"]).timestamp() for job in jobs) - began, xargs
