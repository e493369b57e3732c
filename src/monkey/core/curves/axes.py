"""The one axis on which the metrics that share a clock are drawn."""

import math
from collections.abc import Callable

from monkey.agent.metrics.batch import PATTERN, PRINTED, Place
from monkey.core.curves.joining import goes_back
from monkey.core.curves.tracks import Epochs, Track, has_any

Axis = Callable[[Place], float]


def axis_for(tracks: list[Track], epochs: Epochs) -> Axis:
    """The job's steps if it counts any, else its epochs, else a count of its reports."""
    if any(has_any(track.steps) for track in tracks):
        if any(map(_restarts_each_epoch, tracks)):
            return _across_epochs(tracks, epochs)
        is_no_axis = not any(has_any(track.epochs) for track in tracks) and any(
            goes_back(each.steps) for each in tracks
        )
        if not (is_no_axis and tracks[0].source in (PRINTED, PATTERN)):
            return lambda place: _or_zero(place.step)
    elif any(has_any(track.epochs) for track in tracks):
        if not all(epoch % 1 == 0 for track in tracks for epoch in track.epochs):
            return lambda place: _or_zero(place.epoch)
        reports = 1 + max(max(track.ticks) for track in tracks)
        return lambda place: round(place.epoch + place.tick / reports, 9)
    return lambda place: _or_zero(place.tick)


def _restarts_each_epoch(track: Track) -> bool:
    epochs, steps = track.epochs, track.steps
    if epochs[0] < epochs[-1] and min(steps) == max(steps) and len(steps) > 2 - (track.source == PRINTED):
        return True  # only each epoch's last step is reported
    return goes_back(steps) and any(steps[n] < steps[n - 1] and epochs[n] > epochs[n - 1] for n in range(1, len(steps)))


def _across_epochs(tracks: list[Track], epochs: Epochs) -> Axis:
    steps = {step for track in tracks for step in track.steps if math.isfinite(step)}
    length = max(epochs.length, max(steps) + (min(steps) == 0 and max(steps) != epochs.length))
    first = min(1.0, *(min(filter(math.isfinite, track.epochs), default=1) for track in tracks))
    return lambda place: _or_zero(max(0, place.epoch - first)) * length + _or_zero(place.step)


def _or_zero(number: float) -> float:
    return number if math.isfinite(number) else 0.0
