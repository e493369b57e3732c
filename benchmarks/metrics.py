"""One job's metrics: what logging a point costs the job, reading a long curve back, and reading large logs."""

import json
import random
import sys
import time
from collections.abc import Iterator

from benchmarks.bench import Bench, directly, duration, finish
from benchmarks.report import Figure, Row

# Both ways take turns, so that they meet the same load.
_LOG = """
import json, math, sys, time
import monkey

plain, count, spikes = open(sys.argv[1], "wb", buffering=0), int(sys.argv[2]), dict(json.loads(sys.argv[3]))

def bare(**record):
    plain.write(json.dumps(record).encode() + b"\\n")

for start in range(0, count, count // 10):
    points = [(step, spikes.get(step, math.sin(step))) for step in range(start, start + count // 10)]
    for log in (monkey.log, bare):
        began = time.perf_counter()
        for step, loss in points:
            log(step=step, loss=loss)
        print((time.perf_counter() - began) / len(points))
"""
_PARSE = "import json, sys; losses = [json.loads(line)['loss'] for line in open(sys.argv[1])]"

_FLOODS = {
    "of metrics": "epoch 1 step 20 loss: 0.3125 acc: 0.875",
    "of other text": "INFO: fetched the next part of the data",
}
_ROWS = """awk 'BEGIN { print "step,loss,acc"; for (n = 0; n < %d; n++) print n "," sin(n) "," cos(n) }' > %s"""


class Microseconds(Figure):
    show = staticmethod(lambda value: f"{value * 1e6:.1f} µs")


def measure(bench: Bench) -> Iterator[Row]:
    count, chance = bench.pick(1_000_000, 20_000), random.Random(0)
    # Each is far from the next, since of two in one stretch of the plot only the greater can stay.
    gap = count // 20
    spikes = {start + chance.randrange(gap // 2): chance.choice((-1.5, 1.5)) for start in range(0, count, gap)}
    with bench.monkey() as monkey:
        plain = monkey.home / "plain.jsonl"
        job = monkey.submit("python", "-c", _LOG, plain, count, json.dumps(list(spikes.items())))
        finish(monkey, job)
        costs = [float(line) for line in monkey.log(job).split()]
        yield Row(
            "monkey.log, a call", Microseconds(costs[::2]), {"json.dumps, write": Microseconds(costs[1::2])}, 20e-6
        )

        read = ("metrics", job, "loss", "--points", 1000)
        curve = monkey.json(*read)["loss"]
        assert curve["count"] == count
        assert len(curve["steps"]) <= 1000
        assert spikes.items() <= set(zip(curve["steps"], curve["values"], strict=True))
        ours = bench.repeat(lambda: duration(monkey.json, *read), 7)
        theirs = bench.repeat(lambda: duration(directly, monkey, sys.executable, "-c", _PARSE, plain), 3)
    yield Row(f"{count:,} points read back, thinned to 1,000", ours, {"json.loads of each line": theirs}, 0.5)


def reading(bench: Bench) -> Iterator[Row]:
    size, rows = bench.pick(2_000_000_000, 20_000_000), bench.pick(500_000, 10_000)
    with bench.monkey() as monkey:

        def run(*words: str) -> float:
            began = time.perf_counter()
            finish(monkey, job := monkey.submit(*words))
            taken = time.perf_counter() - began
            monkey("rm", job)
            return taken

        for kind, line in _FLOODS.items():
            flood = f"yes '{line}' | head -c {size}"
            ours, unread = zip(*((run(flood), run("--no-output-metrics", flood)) for _ in range(3)), strict=True)
            yield Row(
                f"a job that prints {size / 1e9:g} GB {kind}", Figure(ours), {"--no-output-metrics": Figure(unread)}
            )
        ours, unread = zip(
            *((run(_ROWS % (rows, "log.csv")), run(_ROWS % (rows, "a.bin"))) for _ in range(3)), strict=True
        )
        yield Row(
            f"a job that writes a CSV log of {rows:,} rows",
            Figure(ours),
            {"under a name that is not read": Figure(unread)},
        )
