"""PyTorch on CPUs with no settings, against the same work tuned by hand."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.bench import Bench, Skipped, finish
from benchmarks.report import Figure, Row
from monkey.agent.runner import threads
from tests.harness import Monkey
from tests.lab import missing
from tests.lab.paths import CACHE

# It warms up until `start`, a time that all of a run's processes share, and prints the seconds for a step after that.
_TRAIN = """
import sys, time, torch
start, seconds = map(float, sys.argv[1:3])
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10))
optimizer, inputs, labels = torch.optim.SGD(model.parameters(), 0.001), torch.rand(256, 256), torch.randint(10, (256,))
def steps(until):
    began, count = time.time(), 0
    while time.time() < until or not count:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        count += 1
    return (time.time() - began) / count
steps(start)
print(steps(max(start, time.time()) + seconds))
"""
_WARM_UP = 8
_TARGET = 0.9


def measure(bench: Bench) -> Iterator[Row]:
    if reason := missing("frameworks"):
        raise Skipped(reason)
    seconds, times = bench.pick(5, 1), bench.pick(5, 1)
    with bench.monkey() as monkey:
        monkey.set_providers({"name": "local", "type": "local"})
        monkey.write("job.yml", "name: bench\n")
        monkey.write("train.py", _TRAIN)
        monkey.env = {name: value for name, value in monkey.env.items() if not name.endswith("_NUM_THREADS")}
        monkey.env["PYTHONPATH"] = os.pathsep.join(filter(None, [monkey.env.get("PYTHONPATH"), f"{CACHE}/frameworks"]))
        half = {"OMP_NUM_THREADS": str(max(1, threads._cores() // 2))}
        ways = {
            "alone": lambda words: _of_jobs(monkey, [monkey.submit(*words)]),
            "terminal": lambda words: _directly(monkey, words, 1, {}),
            "sweep": lambda words: _of_jobs(monkey, monkey.sweep("-P", "seed=1,2", *words, "{seed}")["jobs"]),
            "runs": lambda words: _of_jobs(monkey, [monkey.submit(*words), monkey.submit(*words)]),
            "tuned": lambda words: _directly(monkey, words, 2, half),
            "untuned": lambda words: _directly(monkey, words, 2, {}),
        }
        samples: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(times):
            for name, way in ways.items():
                samples[name].append(way([sys.executable, "train.py", str(time.time() + _WARM_UP), str(seconds)]))
    found = {name: Figure(each) for name, each in samples.items()}
    terminal, pair = found["terminal"], {"tuned by hand": found["tuned"], "two terminals": found["untuned"]}
    rule = f"{_TARGET:.0%} of the speed"
    yield Row(
        "a PyTorch step, of a lone job", found["alone"], {"a terminal": terminal}, terminal.median / _TARGET, rule
    )
    yield Row("the same, in a sweep of two", found["sweep"], pair, found["tuned"].median / _TARGET, rule)
    yield Row("the same, in two runs", found["runs"], pair, found["tuned"].median / _TARGET, rule)


def _of_jobs(monkey: Monkey, jobs: list[str]) -> float:
    """The slowest one's step."""
    for job in jobs:
        finish(monkey, job)
    return max(float(monkey.log(job).split()[-1]) for job in jobs)


def _directly(monkey: Monkey, words: list[str], count: int, env: dict[str, str]) -> float:
    how = {"cwd": monkey.project, "env": {**monkey.env, **env}, "stdout": subprocess.PIPE}
    started = [subprocess.Popen(words, **how) for _ in range(count)]
    return max(float(each.communicate()[0]) for each in started)
