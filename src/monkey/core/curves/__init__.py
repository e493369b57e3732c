"""A job's metrics as curves, joined across its attempts.

Launches, sweeps and views read them from the streams in the home site. A stream that is missing has no points.
"""

import functools
import math
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from monkey.agent.metrics.batch import LOGGED, read_lines, unpack
from monkey.agent.site.layout import Site
from monkey.core.curves.axes import Axis, Unit, axis_for, restarts_each_epoch
from monkey.core.curves.joining import join, numbered
from monkey.core.curves.tracks import Epochs, Reported, Track, column, has_all, has_any, read_attempt
from monkey.core.jobs.model import Job, Outcome
from monkey.spec.views.jobs import Metrics, Params
from monkey.spec.views.results import CurveView


@dataclass
class Curve:
    source: str
    origin: str  # the file that its last point is from
    line: str  # the printed line that its last point was read from
    unit: Unit  # what its steps count
    steps: "array[float]"
    values: "array[float]"
    own_steps: "array[float]"  # by its own epochs or reports, where `steps` are those of the job's other metrics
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

    @functools.cache
    def shared_axis(source: str) -> Axis:
        tracks = [each for each in whole.tracks.values() if each.source == source and each.is_placed]
        return axis_for(tracks, whole.epochs.get(source, Epochs()))

    def curve(track: Track) -> Curve:
        if track.is_placed and track.source != LOGGED:
            return _on_axis(track, shared_axis(track.source))
        if track.is_placed and restarts_each_epoch(track):
            return _on_axis(track, axis_for([track], Epochs()))
        return _as_numbered(track)

    return {name: curve(track) for name, track in whole.tracks.items() if not names or name in names}


def _on_axis(track: Track, axis: Axis) -> Curve:
    steps = own_steps = numbered(column(map(axis.position, track.epochs, track.steps, track.ticks)))
    is_by_epochs = has_all(track.own) and track.own[-1] != track.steps[-1] and len(set(track.own)) == len(track)
    if is_by_epochs or not has_any(track.own):
        own_steps = numbered(track.own)
    ends = {path: _either(axis.position(*place), steps[-1]) for path, place in track.ends.items()}
    return Curve(track.source, track.origin, track.line, axis.unit, steps, track.values, own_steps, ends)


def _as_numbered(track: Track) -> Curve:
    """Each point is at its step, else at its epoch, else one after the last."""
    given = track.own
    if track.is_placed:
        given = track.steps if has_all(track.steps) else column(map(_either, track.steps, track.own))
    unit: Unit = "epoch" if track.is_placed and not has_any(track.steps) else "step"
    steps = numbered(given)
    ends = {path: _either(place.step, _either(place.epoch, steps[-1])) for path, place in track.ends.items()}
    unit = unit if has_any(given) else "report"
    return Curve(track.source, track.origin, track.line, unit, steps, track.values, steps, ends)


def _either(number: float, other: float) -> float:
    return number if math.isfinite(number) else other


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


def view(curve: Curve, points: int) -> CurveView:
    kept = thinned(curve, points)
    return {
        "count": len(curve.values),
        "unit": curve.unit,
        "steps": [int(step) if step.is_integer() else step for step in map(curve.steps.__getitem__, kept)],
        "values": in_json([curve.values[index] for index in kept]),
        "source": curve.source,
        "file": curve.origin or None,
        "line": curve.line or None,
    }


def in_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so they go as the strings that most readers' `float` takes."""
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, dict):
        return {key: in_json(each) for key, each in value.items()}
    return [in_json(each) for each in value] if isinstance(value, list) else value


def read_latest(path: str, offset: int, metrics: Metrics) -> tuple[Metrics, Params, int]:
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
