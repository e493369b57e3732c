"""The options that a sweep has besides those of a job. `spec/job/options.py` says how they are declared."""

from collections.abc import Iterable, Mapping
from typing import Annotated, TypedDict

from monkey.spec.job.declaration import Option
from monkey.spec.job.options import Path, RunOptions, Words
from monkey.spec.sweeps.plan import Pruner


# fmt: off
class SweepKeywords(RunOptions, total=False):
    """The keywords of `monkey.sweep`."""

    points: Annotated[Path | Iterable[Mapping[str, object]] | None, Option(
        "--points FILE", "Take the points from a CSV or YAML file.",
        is_path=True)]
    trials: Annotated[int | None, Option(
        "--trials N", "Choose this many points: at random, or with a goal by TPE. A sweep has at most 100,000.")]
    seed: Annotated[int | None, Option(
        "--seed N", "Choose the same random points again. `monkey info sweep` shows the seed that was used.")]
    maximize: Annotated[str | None, Option(
        "--maximize METRIC", "The goal is a high value of this metric. A trial is judged by its last value, or with "
        "`'max(METRIC)'` by its best.")]
    minimize: Annotated[str | None, Option(
        "--minimize METRIC", "The goal is a low value of this metric, or with `'min(METRIC)'` a low best value.")]
    sampler: Annotated[str | None, Option(
        "--sampler tpe|random", "How --trials chooses. `random` keeps it random though there is a goal.")]
    pruner: Annotated[Pruner | None, Option(
        "--pruner median|asha|hyperband", "Stop poor trials early. It needs a goal, and works on grids too.")]
    max_parallel: Annotated[int | None, Option(
        "--max-parallel N", "Run at most this many trials at once.")]


class SweepOptions(SweepKeywords, total=False):
    """All the options of `monkey sweep`."""

    params: Annotated[Mapping[str, object], Option(  # A value that is text reads as it does after the flag.
        "-P --param NAME=VALUES", "The values that `{NAME}` takes, in one of the forms above. Several make a grid.",
        repeats=True)]
# fmt: on


class ExtendKeywords(TypedDict, total=False):
    """What `Sweep.extend` takes besides the values. The sweep keeps its other options."""

    points: Path | Iterable[Mapping[str, object]] | None
    trials: int | None
    budget: float | None
    tags: Words | None
