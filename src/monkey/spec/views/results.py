"""Jobs side by side, and their curves."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict, final

from monkey.spec.views.jobs import Metrics, Params


class GoalView(TypedDict):
    metric: str
    maximize: bool
    best: NotRequired[bool]  # It is there if a job is judged by its best value, and not by its last.


class Scored(TypedDict):
    """What ranking needs to know of a job. A `JobView` and a `ResultView` both have it."""

    id: str
    state: str
    params: Params
    metrics: Metrics


class ResultView(Scored):
    """A row of `monkey compare`."""

    name: str
    sweep: str | None
    owner: str
    snapshot: str
    earlier_code: Sequence[str]
    code: str  # This is a short text that stands for the two above.


Mark = Literal["earlier", "once", "repeated", "order", "later", "clock", "lost"]  # See `spec/results/marks.py`.


@final
class JobRow(ResultView):
    """A job in a table. With a goal of the best value, its `metrics` are those of that step."""

    best: float | None  # This and the next are values of the goal's metric.
    last: float | str | None
    step: float | None  # The best value came at this step, epoch or report.
    unit: str | None
    marks: dict[str, Mark]  # These metrics have no point of that very step.


class Spread(TypedDict):
    mean: float | None
    std: float | None  # It is the sample's, so one value has none.


@final
class GroupRow(TypedDict):
    """The jobs that differ only in the parameters of --mean-over. `"id" in row` tells it from a `JobRow`."""

    params: Params
    n: int  # This many of the jobs count.
    jobs: list[str]
    metrics: dict[str, Spread]
    counts: dict[str, int]  # Each mean is of this many values.
    marks: dict[str, list[Mark]]
    left_out: dict[str, list[str]]  # The jobs that do not count, by the reason.
    code: list[str]
    best: Spread
    last: Spread


class TableView(TypedDict):
    """Its rows are `groups` with --mean-over, and else `jobs`. The best is first."""

    jobs: list[JobRow]
    groups: list[GroupRow]
    params: list[str]  # This and the next are the columns.
    metrics: list[str]
    goal: GoalView | None  # It chooses steps and winners.
    order: GoalView | None
    maximize: dict[str, bool]  # This has the metrics of which it is known which way is better.
    mixed_code: bool
    notes: list[str]
    mark_notes: list[str]  # These explain the marks.


class Band(TypedDict):
    """The mean of some jobs' curves, or one job's curve. The last four are of one length."""

    label: str
    colour: str | None  # Lines that have the same share a colour.
    is_mean: bool
    params: Params
    jobs: list[str]
    steps: list[float]
    mean: list[float | None]
    std: list[float | None]
    n: list[int]


class BandsView(TypedDict):
    metric: str
    unit: str
    lines: list[Band]
    notes: list[str]


class CurveView(TypedDict):
    """The values of one metric, perhaps thinned, and where they were read."""

    count: int
    unit: str
    steps: list[float]
    values: list[float | str]
    source: str
    file: str | None
    line: str | None


class HistoryView(TypedDict):
    jobs: list[ResultView]
    curves: list[dict[str, CurveView]]  # These are in the order of the jobs.


Pairs = dict[str, list[object]]  # Each thing that differs has its two values.


class Difference(TypedDict):
    """What `monkey diff` shows. A part is empty where the two jobs agree."""

    jobs: list[str]
    command: list[str]
    params: Pairs
    settings: Pairs
    env: Pairs
    files: dict[str, str]
    code: str
    data: dict[str, str]
    packages: Pairs
    runtime: Pairs


class EventFilesView(TypedDict):
    """A job that TensorBoard shows, with the size of each of its event files."""

    id: str
    name: str
    point: dict[str, str | None]
    ended_at: float | None
    attempts: int  # This many have metrics.
    files: dict[str, int]
    trouble: str | None
