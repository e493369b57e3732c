"""Jobs side by side, and their curves."""

from collections.abc import Sequence
from typing import TypedDict

from monkey.spec.views.jobs import Metrics, Params


class GoalView(TypedDict):
    metric: str
    maximize: bool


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


class ComparisonView(TypedDict):
    jobs: list[ResultView]
    metrics: list[str]
    goal: GoalView | None
    goal_note: str | None  # It says why there is no goal, or why the goal is in doubt.
    code_note: str | None  # It is given if the jobs ran different code.
    warnings: list[str]
    left_out: int  # The project has this many older jobs.


class CurveView(TypedDict):
    """The values of one metric, perhaps thinned, and where they were read."""

    count: int
    unit: str
    steps: list[float]
    values: list[float | str]
    source: str
    file: str | None
    line: str | None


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
