"""The one axis on which the metrics that share a clock are drawn."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from monkey.agent.metrics.batch import PATTERN, PRINTED
from monkey.core.curves.joining import goes_back
from monkey.core.curves.tracks import Epochs, Track, has_any

Unit = Literal["step", "epoch", "report"]


class Axis(NamedTuple):
    unit: Unit
    position: Callable[[float, float, float], float]  # of an epoch, a step and a tick


def axis_for(tracks: list[Track], epochs: Epochs) -> Axis:
    """The job's steps if it counts any, else its epochs, else a count of its reports."""
    has_epochs = any(has_any(track.epochs) for track in tracks)
    if any(has_any(track.steps) for track in tracks):
        if any(map(restarts_each_epoch, tracks)):
            return _across_epochs(tracks, epochs)
        if (
            has_epochs
            or tracks[0].source not in (PRINTED, PATTERN)
            or not any(goes_back(each.steps) for each in tracks)
        ):
            return Axis("step", lambda epoch, step, tick: _or_zero(step))
    elif has_epochs:
        if not all(epoch % 1 == 0 for track in tracks for epoch in track.epochs):
            return Axis("epoch", lambda epoch, step, tick: _or_zero(epoch))
        return _within_epochs(tracks)
    return Axis("report", lambda epoch, step, tick: _or_zero(tick))


def restarts_each_epoch(track: Track) -> bool:
    epochs, steps = track.epochs, track.steps
    if epochs[0] < epochs[-1] and min(steps) == max(steps) and (len(steps) > 2 or track.source == PRINTED):
        return True  # only each epoch's last step is reported
    return goes_back(steps) and any(steps[n] < steps[n - 1] and epochs[n] > epochs[n - 1] for n in range(1, len(steps)))


def _across_epochs(tracks: list[Track], epochs: Epochs) -> Axis:
    steps = {step for track in tracks for step in track.steps if math.isfinite(step)}
    length = max(epochs.length, max(steps) + (min(steps) == 0 and max(steps) != epochs.length))
    first = min(1.0, *(min(filter(math.isfinite, track.epochs), default=1) for track in tracks))
    return Axis("step", lambda epoch, step, tick: max(0, _or_zero(epoch) - first) * length + _or_zero(step))


def _within_epochs(tracks: list[Track]) -> Axis:
    """Reports are spread over their epoch. A summary that repeats the last epoch's makes that no longer."""
    places = [place for track in tracks for place in zip(track.epochs, track.ticks, strict=True)]
    last = max(epoch for epoch, _ in places)
    most = max((tick for epoch, tick in places if epoch < last), default=max(tick for _, tick in places))
    return Axis("epoch", lambda epoch, step, tick: round(epoch + min(tick, most) / (most + 1), 9))


def _or_zero(number: float) -> float:
    return number if math.isfinite(number) else 0.0
