"""A lab's worth of jobs and machines."""

import contextlib
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import psutil

from benchmarks.bench import Bench, duration, finish
from benchmarks.memory import cpu_share, peak_memory
from benchmarks.report import MB, Bytes, Figure, Row
from tests.harness import Monkey, until

_SUBMIT = """
import time
import monkey

for _ in range(22):
    began = time.perf_counter()
    monkey.run(["true"])
    print(time.perf_counter() - began)
"""


def long_queue(bench: Bench) -> Iterator[Row]:
    few, many = bench.pick((100, 100_000), (20, 200))
    with bench.monkey() as first, bench.monkey() as second:
        queues = _Queue(first, few), _Queue(second, many)

        def row(work: str, take: Callable[[_Queue], float], times: int, limit: float = 0, kind: type = Figure) -> Row:
            """The two take turns, since a machine's speed drifts."""
            rounds = [[take(each) for each in queues] for _ in range(bench.pick(times, 1))]
            short, long = map(kind, zip(*rounds, strict=True))
            work = f"{many:,} queued, as many finished: {work}"
            return Row(work, long, {f"{few} of each": short}, limit or 2 * short.median, "" if limit else "2 x")

        yield row("restart, until `list jobs` answers", _Queue.restart, 3, limit=3)
        yield row("submit by the API", _Queue.submit, 5)
        yield row("`list jobs`", _Queue.listing, 7)
        yield row("each job placed and run", lambda queue: queue.drain(few - 10), 1)
        yield row("the core's peak memory", lambda queue: queue.peak_memory, 1, limit=300 * MB, kind=Bytes)


class _Queue:
    """A home with so many finished jobs, and as many queued behind one that takes both slots."""

    def __init__(self, monkey: Monkey, count: int) -> None:
        self.monkey = monkey
        self.peak_memory = 0  # known once it has drained
        finish(monkey, finished := monkey.submit("true"))
        self.blocker = monkey.submit("--cpus", "2", "sleep", "3600")
        queued = monkey.submit("true")
        monkey("core", "stop")
        self.copies = _store_copies(monkey, finished, queued, count)

    def restart(self) -> float:
        self.monkey("core", "stop")
        return self.listing()

    def submit(self) -> float:
        return statistics.median(map(float, self.monkey.python(_SUBMIT).split()))

    def listing(self) -> float:
        return duration(self.monkey, "list", "jobs")

    def drain(self, count: int) -> float:
        """The time for each of the first jobs. Then the core is stopped, to leave the CPUs to the other."""
        self.monkey("cancel", self.blocker)
        finish(self.monkey, self.copies[count])
        first, last = (datetime.fromisoformat(self.monkey.info(self.copies[n])["ended_at"]) for n in (0, count))
        self.peak_memory = peak_memory(_core(self.monkey).pid)
        self.monkey("core", "stop")
        return (last - first).total_seconds() / count


def _store_copies(monkey: Monkey, finished: str, queued: str, count: int) -> list[str]:
    """Submitting them one by one would take half an hour. Returns the queued ones, which are first in line."""
    with contextlib.closing(sqlite3.connect(monkey.home / "monkey.db")) as db, db:
        db.row_factory = sqlite3.Row
        for model_id, first in ((finished, -2 * count), (queued, -count)):
            model = dict(db.execute("select * from jobs where id = ?", [model_id]).fetchone())
            ids = [f"monkey-25-01-01-{-serial}-old" for serial in range(first, first + count)]
            rows = ({**model, "serial": first + n, "id": each, "request": each} for n, each in enumerate(ids))
            db.executemany(f"insert into jobs values ({', '.join(f':{name}' for name in model)})", rows)
        db.commit()
        db.execute("vacuum")
    return ids


def _core(monkey: Monkey) -> psutil.Process:
    return psutil.Process(monkey.json("core", "status")["pid"])


def fleet(bench: Bench) -> Iterator[Row]:
    machines, seconds = bench.pick((500, 36), (3, 5))
    count = 10 * machines
    with bench.monkey() as monkey:
        host = Path(__file__).with_name("fleet_host.py")
        ssh = monkey.write("../bin/ssh", f'#!/bin/sh\nexec {sys.executable} -I -S {host} "$@"\n')
        ssh.chmod(0o755)
        monkey.env["PATH"] = f"{ssh.parent}:{monkey.env['PATH']}"
        monkey.set_providers({"name": "lab", "type": "ssh", "hosts": [f"h{n}.invalid" for n in range(machines)]})
        monkey("core", "start")
        core = _core(monkey)

        def has_all(key: str, wanted: int) -> bool:
            time.sleep(0.5)  # asking more often would be most of the core's work
            return sum(each[key] or 0 for each in monkey.json("list", "instances")) == wanted

        until(lambda: has_all("cpus", count), "every machine to answer", 300)
        idle = cpu_share([core], seconds / 3)
        began = time.monotonic()
        monkey("sweep", "-P", f"n=1..{count}", "--", "echo", "{n}")
        until(lambda: has_all("jobs", count) and not _in_state(monkey, "preparing", 1), "all to run", 300)
        ramp = time.monotonic() - began
        busy = cpu_share([core], seconds)
        assert len(_in_state(monkey, "running", count)) == count
        assert len(list(monkey.home.glob("site/logs/*/*.log"))) == count
        work = f"{count:,} jobs running on {machines} simulated machines"
        yield Row(f"{work}: the core's CPU", busy, {"with no jobs": idle}, 0.5)
        yield Row(f"{work}: from submit until all run", Figure([ramp]), {})
        yield Row(f"{work}: the core's memory", Bytes([core.memory_info().rss]), {})


def _in_state(monkey: Monkey, state: str, most: int) -> list[object]:
    return monkey.json("list", "jobs", "--state", state, "-n", most)
