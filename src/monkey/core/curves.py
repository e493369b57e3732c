"""A job's metrics as curves, joined across its attempts."""

import math
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from monkey.agent.metrics.batch import read_lines, unpack
from monkey.agent.site import Site
from monkey.core.model import Job, Outcome


@dataclass
class Curve:
    source: int
    steps: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))

    def rewind(self, step: float) -> None:
        """Drop the points that a resumed attempt is about to make again."""
        keep = len(self.steps)
        while keep and self.steps[keep - 1] >= step:
            keep -= 1
        del self.steps[keep:], self.values[keep:]

    def extend(self, steps: "array[float]", values: "array[float]") -> None:
        if not math.isfinite(sum(steps)):  # some were given no step, and follow the point before
            last = self.steps[-1] if self.steps else -1
            steps = array("d", [last := step if math.isfinite(step) else last + 1 for step in steps])
        self.steps += steps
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
                    steps = unpack(packed_steps)
                    if name not in begun:
                        curve.rewind(steps[0])
                        begun.add(name)
                    curve.extend(steps, unpack(packed_values))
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
