"""A dataset of a million small files, in a thousand folders and in one."""

import contextlib
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import CLOCK, Bench, duration, finish
from benchmarks.memory import watching
from benchmarks.report import MB, Bytes, Figure, Row
from tests.harness import Monkey

_IN_A_FOLDER = 1000


class _Round(NamedTuple):
    returned: float  # from starting `monkey run`
    started: float  # from the core's accepting the job
    checked: float  # from then on, until the job has its result


def measure(bench: Bench) -> Iterator[Row]:
    with _prepared(bench, hosts=0) as (monkey, folder, count):
        shapes = {"nested": f"{count // _IN_A_FOLDER:,} folders", "flat": "one folder"}
        for shape, where in shapes.items():
            for work, *rest in _rows(bench, monkey, folder / shape):
                yield Row(f"{count:,} files in {where}, {work}", *rest)


def over_ssh(bench: Bench) -> Iterator[Row]:
    with _prepared(bench, hosts=1) as (monkey, folder, count):
        peaks, work = Counter(), f"ssh: {count:,} files"
        with watching(monkey, peaks, every=0.25):
            first = _submit(monkey, folder / "nested", "-p", "lab")
        warm = _submit(monkey, folder / "nested", "-p", "lab")
    yield Row(f"{work}, new to the host: accepted to first instruction", Figure([first.started]), {})
    for role, peak in sorted(peaks.items()):
        yield Row(f"{work}, new to the host: peak memory of the {role}", Bytes([peak]), {}, 500 * MB)
    yield Row(f"{work}, unchanged: accepted to first instruction", Figure([warm.started]), {}, 1)


@contextlib.contextmanager
def _prepared(bench: Bench, hosts: int) -> Iterator[tuple[Monkey, Path, int]]:
    count = bench.pick(1_000_000, 2000)
    with bench.folder(f"files-{count}") as folder, bench.monkey(hosts) as monkey:
        _make(folder, count)
        for kept in ("cache", "site/store", "site/datasets"):
            (folder / kept).mkdir(parents=True, exist_ok=True)
            (monkey.home / kept).parent.mkdir(exist_ok=True)
            (monkey.home / kept).symlink_to(folder / kept)
        monkey.run("true")
        yield monkey, folder, count


def _rows(bench: Bench, monkey: Monkey, data: Path) -> Iterator[tuple]:
    known, peaks = data.with_suffix(".submitted"), Counter()
    case = "unchanged" if known.exists() else "first submit"
    with watching(monkey, peaks, every=0.25):
        first = _submit(monkey, data)
        if not known.exists():
            next(data.rglob("*.txt")).write_bytes(os.urandom(100))
            changed = _submit(monkey, data)
    if not known.exists():
        for work, taken in {case: first, "one file changed": changed}.items():
            yield f"{work}: run returns", Figure([taken.returned]), {}
            yield f"{work}: accepted to first instruction", Figure([taken.started]), {}
        known.touch()
    role, peak = peaks.most_common(1)[0]
    yield f"{case}: peak memory (the {role}'s)", Bytes([peak]), {}, 500 * MB

    finds, rounds = zip(*((_find(data), _submit(monkey, data)) for _ in range(bench.pick(3, 1))), strict=True)
    returned, started, checked = map(Figure, zip(*rounds, strict=True))
    find = {"find -printf %s": Figure(finds)}
    yield "unchanged: run returns", returned, find, 2 * Figure(finds).median, "2 x"
    yield "unchanged: accepted to first instruction", started, {}, 1
    yield "the check after the job", checked, find


def _make(folder: Path, count: int) -> None:
    """Each has 100 bytes of its own. `flat` has the same files as `nested`, as hard links."""
    if (folder / "made").exists():
        return
    for shape in ("nested", "flat"):
        shutil.rmtree(folder / shape, ignore_errors=True)
        (folder / shape).mkdir()
    for number in range(count):
        path = folder / f"nested/{number // _IN_A_FOLDER:04}/{number:07}.txt"
        if not number % _IN_A_FOLDER:
            path.parent.mkdir()
        path.write_text(f"{number:099}\n")
        os.link(path, folder / "flat" / path.name)
    os.sync()
    time.sleep(3)  # files written a moment ago are never trusted to a stat cache
    (folder / "made").touch()


def _find(data: Path) -> float:
    return duration(subprocess.run, ["find", data, "-printf", "%s"], stdout=subprocess.DEVNULL, check=True)


def _submit(monkey: Monkey, data: Path, *options: str) -> _Round:
    began = time.time()
    job = monkey.submit(*options, "--data", f"data={data}", *CLOCK)
    returned = time.time()
    finish(monkey, job)
    finished, ran = time.time(), float(monkey.log(job))
    accepted = datetime.fromisoformat(monkey.info(job)["created_at"]).timestamp()
    return _Round(returned - began, ran - accepted, finished - ran)
