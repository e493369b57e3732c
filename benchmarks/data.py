"""What a dataset adds to a submit: the first time, and from then on."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.bench import Bench, Start, directly, duration, make_dataset, need, time_start
from benchmarks.report import MB, Figure, Row, size
from tests.harness import Monkey

_MOMENTS = {"returned": "run returns", "first_instruction": "first instruction"}


def measure(bench: Bench) -> Iterator[Row]:
    need("rsync")
    files = bench.pick(1000, 20)
    starts: dict[str, list[Start]] = defaultdict(list)
    copies: dict[str, list[float]] = defaultdict(list)
    for _ in range(bench.pick(3, 1)):
        with bench.monkey() as monkey:
            time_start(monkey)
            paths = make_dataset(monkey, files)
            for line in ("rsync -a", "rsync -a --fsync"):
                copies[line].append(_copy(monkey, line))
            starts["first"].append(time_start(monkey, "--data", "data"))
            os.sync()
            for _ in range(bench.pick(5, 1)):
                starts["no data"].append(time_start(monkey))
                starts["unchanged"].append(time_start(monkey, "--data", "data"))
            for path in paths[: bench.pick(3, 1)]:
                path.write_bytes(os.urandom(MB))
                starts["one file changed"].append(time_start(monkey, "--data", "data"))

    def figure(case: str, moment: str) -> Figure:
        return Figure([getattr(start, moment) for start in starts[case]])

    dataset = f"{size(files * MB)} in {files:,} files"
    rsync = {line: Figure(samples) for line, samples in copies.items()}
    for moment, until in _MOMENTS.items():
        limit = 2 * rsync["rsync -a"].median
        yield Row(f"{dataset}, first submit: {until}", figure("first", moment), rsync, limit, "2 x rsync -a")
    for case in ("unchanged", "one file changed"):
        for moment, until in _MOMENTS.items():
            bare = figure("no data", moment)
            work = f"{dataset}, {case}: {until}"
            yield Row(work, figure(case, moment), {"no data": bare}, bare.median + 0.15, "+ 150 ms")


def _copy(monkey: Monkey, rsync: str) -> float:
    target = monkey.project.parent / "copy"
    taken = duration(directly, monkey, *rsync.split(), "data/", target)
    shutil.rmtree(target)
    os.sync()
    return taken
