"""A job's metrics as curves, joined across its attempts."""

import bisect
import math
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from monkey.agent.metrics.batch import PRINTED, UNNUMBERED, read_lines, unpack, unpack_steps
from monkey.agent.site import Site
from monkey.core.model import Job, Outcome


class Steps:
    """Kept in the pieces that they came in, since most are ranges and a plot looks at few of them."""

    def __init__(self) -> None:
        self._pieces: list[Sequence[float]] = []
        self._starts: list[int] = []

    def __getitem__(self, index: int) -> float:
        piece = bisect.bisect(self._starts, index) - 1
        return float(self._pieces[piece][index - self._starts[piece]])

    def __iter__(self) -> Iterator[float]:
        return (float(step) for piece in self._pieces for step in piece)

    def put(self, start: int, piece: Sequence[float]) -> None:
        """In place of all from that index on."""
        kept = bisect.bisect_left(self._starts, start)
        del self._pieces[kept:], self._starts[kept:]
        if kept and len(self._pieces[-1]) > start - self._starts[-1]:
            self._pieces[-1] = self._pieces[-1][: start - self._starts[-1]]
        self._pieces.append(piece)
        self._starts.append(start)


@dataclass
class Curve:
    source: int
    steps: Steps = field(default_factory=Steps)
    values: "array[float]" = field(default_factory=lambda: array("d"))
    counted: bool = False  # its printed steps are no axis, so its points are numbered as they come
    ends: dict[str, float] = field(default_factory=dict)  # by each attempt's path: the step that it had reached

    def rewind(self, step: float) -> None:
        """Drop the points that a resumed attempt is about to make again."""
        keep = len(self.values)
        while keep and self.steps[keep - 1] >= step:
            keep -= 1
        self.steps.put(keep, ())
        del self.values[keep:]

    def extend(self, steps: Sequence[float], values: "array[float]") -> None:
        if not (isinstance(steps, range) or math.isfinite(sum(steps))):  # a point with no step follows the one before
            self.counted = self.source == PRINTED
            last = self.steps[len(self.values) - 1] if self.values else -1
            steps = array("d", [last := step if math.isfinite(step) else last + 1 for step in steps])
        self.steps.put(len(self.values), steps)
        self.values += values


def paths_of(site: Site, job: Job) -> list[str]:
    # An attempt that was given up for lost may be the one that counts.
    attempts = sorted(job.attempts, key=lambda attempt: attempt.outcome is Outcome.SUCCEEDED)
    return [site.launch(attempt.launch).stream_path(attempt.number, 0, "metrics") for attempt in attempts]


def read_curves(paths: Iterable[str], names: Collection[str] = ()) -> dict[str, Curve]:
    """Of these names, or of all."""
    curves: dict[str, Curve] = {}
    for path in paths:
        begun: set[str] = set()
        inherited = {name for name, curve in curves.items() if curve.counted}
        for line, _ in read_lines(path):
            if line.get("resumed") is False:
                curves.clear()  # it started over
            for name, (packed_steps, packed_values) in line["points"].items():
                if names and name not in names:
                    continue
                curve = curves.get(name)
                if not curve or curve.source < line["source"]:
                    curve = curves[name] = Curve(line["source"])
                if curve.source == line["source"]:
                    steps = unpack_steps(packed_steps)
                    if curve.counted and name in inherited:
                        steps = [UNNUMBERED] * len(steps)
                    elif name not in begun:
                        curve.rewind(steps[0])
                        begun.add(name)
                    curve.extend(steps, unpack(packed_values))
        for curve in curves.values():
            curve.ends[path] = curve.steps[len(curve.values) - 1]
    return curves


def thinned(curve: Curve, points: int) -> Iterable[int]:
    """The indices of about that many points: both ends, and of each stretch the lowest, the highest and any NaN."""
    count = len(curve.values)
    if not points or count <= points:
        return range(count)
    stretch = math.ceil(count / max(1, points // 2 - 1))
    kept = {0, count - 1}
    for start in range(0, count, stretch):
        values = numbers = curve.values[start : start + stretch].tolist()
        if not math.isfinite(sum(values)):
            numbers = list(filter(math.isfinite, values))
            kept.add(start + next((n for n, value in enumerate(values) if not math.isfinite(value)), 0))
        if numbers:
            kept.update((start + values.index(min(numbers)), start + values.index(max(numbers))))
    return sorted(kept)


def in_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so they go as the strings that most readers' `float` takes."""
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, dict):
        return {key: in_json(each) for key, each in value.items()}
    return [in_json(each) for each in value] if isinstance(value, list) else value


def read_latest(path: str, offset: int, metrics: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], int]:
    """`metrics` brought up to date from `offset` on, the parameters declared there, and the next offset."""
    metrics, params = dict(metrics), {}
    for line, offset in read_lines(path, offset):  # noqa: B020, B007
        if line.get("resumed") is False:
            metrics.clear()
        metrics.update({name: in_json(unpack(values)[-1]) for name, (_, values) in line["points"].items()})
        params.update(in_json(line["params"]))
    return metrics, params, offset
