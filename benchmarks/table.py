"""A paper's table over a large sweep, beside pandas making it from a CSV file for each trial.

Running the trainings would take days, so their streams are written here as a runner writes a slow job's: a line for
each step. The large sweep has ten copies of each of the small one's trials, with their packed curves.
"""

import contextlib
import importlib.util
import json
import math
import os
import random
import shutil
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, Skipped, directly, duration
from benchmarks.memory import watching
from benchmarks.report import MB, Bytes, Figure, Row
from monkey.agent.metrics.batch import LOGGED, Batch
from monkey.agent.site.layout import Site
from tests.harness import Monkey

_NAMES = ("loss", "val_acc", "test_acc")
_OPTIONS = ("--at", "max:val_acc", "--mean-over", "seed", "--best-over", "lr", "-m", "test_acc")
_PANDAS = """
import json, pathlib, resource, sys
import pandas

rows = []
for path in pathlib.Path(sys.argv[1]).iterdir():
    points = pandas.read_csv(path)
    best = points["val_acc"].idxmax()
    rows.append((*path.stem.split("_"), points["val_acc"][best], points["test_acc"][best]))
trials = pandas.DataFrame(rows, columns=["method", "lr", "seed", "val", "test"])
groups = trials.groupby(["method", "lr"]).agg(val=("val", "mean"), mean=("test", "mean"), std=("test", "std"))
table = groups.loc[groups.groupby("method")["val"].idxmax()].sort_values("val", ascending=False)
print(json.dumps([table.reset_index().to_dict("records"), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024]))
"""


def measure(bench: Bench) -> Iterator[Row]:
    if not importlib.util.find_spec("pandas"):
        raise Skipped("pandas is not installed")
    count, points = bench.pick(1000, 20), bench.pick(1000, 20)
    with bench.monkey() as monkey:
        monkey.run("true")
        chance = random.Random(0)
        trials = [_train(monkey.home / "trained" / str(n), points, chance) for n in range(count)]
        yield from _table(bench, monkey, trials, points, 1)
        yield from _table(bench, monkey, chance.sample(trials * 10, count * 10), points, 5)


def _table(bench: Bench, monkey: Monkey, trials: list[Path], points: int, limit: float) -> Iterator[Row]:
    work, is_packed = f"a table of {len(trials):,} trials of {points:,} steps", (trials[0] / "packed").exists()
    sweep, streams, plain = _sweep(monkey, trials)
    latex = ("compare", sweep, *_OPTIONS, "--format", "latex")
    first = duration(monkey, *latex)
    printed: list[str] = []
    pandas = (sys.executable, "-c", _PANDAS, plain)
    theirs = Figure([duration(lambda: printed.append(directly(monkey, *pandas))) for _ in range(bench.pick(3, 1))])
    expected, their_memory = json.loads(printed[0])
    for row, other in zip(monkey.json("compare", sweep, *_OPTIONS), expected, strict=True):
        assert (row["params"]["method"], row["params"]["lr"]) == (other["method"], other["lr"])
        assert all(math.isclose(row["metrics"]["test_acc"][key], other[key]) for key in ("mean", "std"))
    yield Row(work, bench.repeat(lambda: duration(monkey, *latex), 5), {"pandas, from CSV": theirs}, limit)
    if is_packed:
        monkey("core", "stop")
        with watching(monkey, peaks := Counter()):
            monkey(*latex)
        ours, baseline = Bytes([peaks["core"] + peaks["client"]]), {"pandas, from CSV": Bytes([their_memory])}
        yield Row("its peak memory, core and client", ours, baseline, 300 * MB)
    else:
        yield Row("its first use, if an earlier release ran the jobs", Figure([first]), {"pandas, from CSV": theirs})
        for trial, stream in zip(trials, streams, strict=True):
            shutil.copy(f"{stream}.packed", trial / "packed")


def _train(folder: Path, points: int, chance: random.Random) -> Path:
    folder.mkdir(parents=True)
    with open(folder / "stream", "wb") as stream, open(folder / "points.csv", "w") as plain:
        print("step", *_NAMES, sep=",", file=plain)
        for step in range(points):
            batch, values = Batch(LOGGED), {name: chance.random() for name in _NAMES}
            for name, value in values.items():
                batch.add(name, step, value)
            stream.write(batch.line())
            print(step, *values.values(), sep=",", file=plain)
    (folder / "last").write_text(json.dumps(values))
    return folder


def _sweep(monkey: Monkey, trials: list[Path]) -> tuple[str, list[str], Path]:
    """A sweep whose trials have succeeded with these curves, their streams, and a folder of the same as CSV."""
    grid = ("-P", "method=a,b,c,d", "-P", f"lr=1..{len(trials) // 20}", "-P", "seed=1..5")
    blocker = monkey.submit("sleep", "600")
    sweep = monkey("sweep", "--after", blocker, *grid, "true", "{method}", "{lr}", "{seed}").stdout.strip()
    monkey("cancel", sweep, blocker)
    monkey("wait", sweep, status=1)
    monkey("core", "stop")
    site, streams, plain = Site(str(monkey.home / "site")), [], monkey.home / sweep
    plain.mkdir()
    with contextlib.closing(sqlite3.connect(monkey.home / "monkey.db")) as db, db:
        db.row_factory = sqlite3.Row
        launch, attempt = (dict(db.execute(f"select * from {each}").fetchone()) for each in ("launches", "attempts"))
        jobs = db.execute("select serial, id, params from jobs where sweep = ? order by serial", [sweep]).fetchall()
        for (serial, job, params), trial in zip(jobs, trials, strict=True):
            name = f"{job}.1.0"
            _insert(db, "launches", {**launch, "job": serial, "name": name})
            _insert(db, "attempts", {**attempt, "job": serial, "launch": name})
            done = "update jobs set state = 'succeeded', provider = 'local', metrics = ? where serial = ?"
            db.execute(done, [(trial / "last").read_text(), serial])
            os.makedirs(site.launch(name).logs)
            streams.append(stream := site.launch(name).stream_path(1, 0, "metrics"))
            os.link(trial / "stream", stream)
            if (trial / "packed").exists():
                shutil.copy(trial / "packed", f"{stream}.packed")
            point = json.loads(params)
            shutil.copy(trial / "points.csv", plain / f"{point['method']}_{point['lr']}_{point['seed']}.csv")
    monkey("list", "sweeps")
    return sweep, streams, plain


def _insert(db: sqlite3.Connection, table: str, row: dict[str, object]) -> None:
    db.execute(f"insert into {table} ({', '.join(row)}) values ({', '.join('?' * len(row))})", list(row.values()))
