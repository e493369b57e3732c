"""A large sweep: accepting it, and comparing its trials."""

import contextlib
import json
import random
import sqlite3
import sys
from collections.abc import Iterator

from benchmarks.bench import Bench, directly, duration
from benchmarks.report import Figure, Row
from tests.harness import Monkey

_INSERT = """
import json, sqlite3, sys
with sqlite3.connect(sys.argv[1]) as db:
    db.execute("create table jobs (id integer primary key, params text, metrics text)")
    numbers = range(int(sys.argv[2]))
    rows = ((n, json.dumps({"a": n // 10, "b": n % 10}), json.dumps({"loss": 1 / (1 + n)})) for n in numbers)
    db.executemany("insert into jobs values (?, ?, ?)", rows)
"""
_SELECT = """
import json, sqlite3, sys
rows = [(n, json.loads(p), json.loads(m)) for n, p, m in sqlite3.connect(sys.argv[1]).execute("select * from jobs")]
for n, params, metrics in sorted(rows, key=lambda row: row[2]["loss"]):
    print(n, *params.values(), *metrics.values())
"""


def measure(bench: Bench) -> Iterator[Row]:
    count, ours, theirs = bench.pick(10_000, 100), [], []
    for _ in range(bench.pick(5, 1)):
        with bench.monkey() as monkey:
            ours.append(_submit(monkey, count)[1])
            theirs.append(duration(directly, monkey, sys.executable, "-c", _INSERT, monkey.home / "plain.db", count))
    yield Row(f"a sweep of {count:,} points accepted", Figure(ours), {"sqlite3 inserts": Figure(theirs)}, 2)

    with bench.monkey() as monkey:
        sweep, plain = _submit(monkey, count)[0], monkey.home / "plain.db"
        _give_results(monkey, sweep)
        losses = [float(line.split()[4]) for line in monkey("compare", sweep).stdout.splitlines()[1:]]
        assert len(losses) == count
        assert losses == sorted(losses)
        directly(monkey, sys.executable, "-c", _INSERT, plain, count)
        comparing = bench.repeat(lambda: duration(monkey, "compare", sweep), 7)
        selecting = bench.repeat(lambda: duration(directly, monkey, sys.executable, "-c", _SELECT, plain), 7)
    yield Row("monkey compare over it", comparing, {"sqlite3 select, sorted": selecting}, 1)


def _submit(monkey: Monkey, count: int) -> tuple[str, float]:
    """The sweep's id, and how long a running core took to give it."""
    monkey.run("true")
    taken = duration(
        monkey, "sweep", "-P", f"a=1..{count // 10}", "-P", "b=1..10", "sh", "-c", "sleep 600", "{a}", "{b}"
    )
    (sweep,) = monkey.json("list", "sweeps")
    assert sum(sweep["counts"].values()) == count
    return sweep["id"], taken


def _give_results(monkey: Monkey, sweep: str) -> None:
    """Running every trial would take minutes, so their last values are written into the database."""
    chance = random.Random(0)
    with contextlib.closing(sqlite3.connect(monkey.home / "monkey.db", timeout=60)) as db, db:
        db.create_function("results", 0, lambda: json.dumps({n: chance.random() for n in ("loss", "norm", "speed")}))
        db.execute("update jobs set metrics = results() where sweep = ?", [sweep])
