"""A job's metrics as curves, joined across its attempts."""

import math
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from monkey.agent.metrics.batch import LOGGED, Place, read_lines, unpack
from monkey.agent.site import Site
from monkey.core.curves.axes import Axis, axis_for
from monkey.core.curves.joining import join, numbered
from monkey.core.curves.tracks import Epochs, Reported, Track, column, has_all, read_attempt
from monkey.core.model import Job, Outcome


@dataclass
class Curve:
    source: str
    origin: str  # the file that its last point is from
    line: str  # the printed line that its last point was read from
    steps: "array[float]"
    values: "array[float]"
    own_steps: "array[float]"  # as the job numbered them, which may be by epochs where its other metrics count steps
    ends: dict[str, float]  # by each attempt's path: the step that it had reached


def paths_of(site: Site, job: Job) -> list[str]:
    # An attempt that was given up for lost may be the one that counts.
    attempts = sorted(job.attempts, key=lambda attempt: attempt.outcome is Outcome.SUCCEEDED)
    return [site.launch(attempt.launch).stream_path(attempt.number, 0, "metrics") for attempt in attempts]


def read_curves(paths: Iterable[str], names: Collection[str] = ()) -> dict[str, Curve]:
    """Of these names, or of all."""
    whole = Reported()
    for path in paths:
        join(whole, read_attempt(path, names, whole), path)
    axes: dict[str, Axis] = {}
    curves = {}
    for name, track in whole.tracks.items():
        if names and name not in names:
            continue
        if track.is_placed and (track.source == LOGGED or track.source not in axes):  # each `monkey.log` stands alone
            others = [each for each in whole.tracks.values() if each.source == track.source and each.is_placed]
            epochs = whole.epochs.get(track.source, Epochs())
            axes[track.source] = axis_for([track] if track.source == LOGGED else others, epochs)
        curves[name] = _curve(track, axes.get(track.source) if track.is_placed else None)
    return curves


def _curve(track: Track, axis: Axis | None) -> Curve:
    steps = column(map(axis, map(Place, track.epochs, track.steps, track.ticks))) if axis else numbered(track.own)
    is_by_epochs = track.is_placed and has_all(track.own) and not any(map(float.__eq__, track.own[1:], track.own))
    own_steps = track.own if is_by_epochs and track.own[-1] != track.steps[-1] else steps
    ends = {path: axis(place) if axis else place.step for path, place in track.ends.items()}
    return Curve(track.source, track.origin, track.line, steps, track.values, own_steps, ends)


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
        for name, new in line.get("renamed", {}).items():
            if name in metrics and (value := metrics.pop(name)) is not None and new:
                metrics.setdefault(new, value)
        metrics.update({name: in_json(unpack(values)[-1]) for name, (_, values) in line["points"].items()})
        metrics.update({name: metrics.pop(name) for name in line.get("guessed", ()) if name in metrics})
        params.update(in_json(line["params"]))
    return metrics, params, offset
