"""A sweep as a value: its parameters, how points are chosen, and what counts as good."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

MOST_TRIALS = 100_000

Point = dict[str, str]  # each value as typed; a switch's is "true" or "false"
Pruner = Literal["median", "asha", "hyperband"]


@dataclass(frozen=True)
class Axis:
    """One parameter: a list of values, or a range to draw from."""

    values: tuple[str, ...] = ()
    draw: Literal["uniform", "loguniform", "randint"] | None = None
    low: float = 0
    high: float = 0

    def text(self, number: float) -> str:
        return str(round(number)) if self.draw == "randint" else f"{number:.6g}"


@dataclass(frozen=True)
class Goal:
    metric: str
    maximize: bool
    best: bool = False  # A trial is judged by its best value, and not by its last.

    @property
    def text(self) -> str:
        """As it is written after --maximize or --minimize."""
        return f"{'max' if self.maximize else 'min'}({self.metric})" if self.best else self.metric

    def among(self, names: Collection[str]) -> "Goal":
        """A printed name is kept in lower case, and gives way to a log file's name for the same metric."""
        from monkey.agent.metrics.names import stand_in_for

        return Goal(stand_in_for(self.metric, names), self.maximize, self.best)


@dataclass(frozen=True)
class Plan:
    trials: int
    space: dict[str, Axis] = field(default_factory=dict)  # given only if the core chooses the points, by TPE
    switches: dict[str, str] = field(default_factory=dict)  # name: the flag that is there or not
    goal: Goal | None = None
    pruner: Pruner | None = None
    seed: int = 0
    max_parallel: int | None = None
    budget: float | None = None  # dollars, for all its trials
    runs_all: bool = False  # it is not held when its first trials fail, as Slurm's arrays are not
    sampled: dict[str, Axis] = field(default_factory=dict)  # what a random search drew its points from
    extended_by: tuple[str, ...] = ()  # the requests that gave it more trials
    v: Literal[1] = 1


def is_sweep(any_id: str) -> bool:
    return any_id.startswith("sweep-")
