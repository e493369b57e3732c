"""Many jobs that do nothing, so that only Monkey's own cost shows."""

from collections.abc import Iterator
from datetime import datetime

from benchmarks.bench import Bench, directly, duration
from benchmarks.report import Figure, Row

_SUBMIT = """
import time
import monkey

monkey.run(["true"]).wait()
print(time.time())
for _ in range({count}):
    job = monkey.run(["sh", "-c", "true"])
job.wait()
"""


def measure(bench: Bench) -> Iterator[Row]:
    count, ours, theirs = bench.pick(1000, 20), [], []
    for _ in range(bench.pick(3, 1)):
        with bench.monkey() as monkey:
            theirs.append(duration(directly, monkey, "xargs", "-P2", "-n1", "sh", "-c", "true", input="x\n" * count))
            began = float(monkey.python(_SUBMIT.format(count=count)))
            monkey("wait", "--all")
            jobs = monkey.jobs()
            assert [job["state"] for job in jobs] == ["succeeded"] * (1 + count)
            ours.append(max(datetime.fromisoformat(job["ended_at"]).timestamp() for job in jobs) - began)
    xargs = Figure(theirs)
    work = f"{count:,} jobs on 2 slots, until all are done"
    yield Row(work, Figure(ours), {"xargs -P2 -n1": xargs}, 25 * xargs.median, "25 x")
