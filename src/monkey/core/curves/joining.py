"""Joins an attempt's points to those before, so that the curves are those of a job that was never interrupted."""

import bisect
import math
import operator
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

from monkey.agent.metrics.batch import LOGGED, PRINTED, outranks
from monkey.core.curves.tracks import Epochs, Reported, Track, blank, column, has_all, has_any


def join(whole: Reported, attempt: Reported, path: str) -> None:
    for source in {track.source for track in attempt.tracks.values()} - {LOGGED}:  # which has no clock
        _join_clocks(whole, attempt, source)
    for name, later in attempt.tracks.items():
        earlier = whole.tracks.get(name)
        if earlier is None or outranks(later.source, earlier.source):
            whole.tracks[name] = later
        elif earlier.source == later.source:
            earlier.cut(_still_stands(earlier, later))
            earlier.extend(later)
    for track in whole.tracks.values():
        last = track.place(-1)
        is_known = track.is_placed or math.isfinite(last.step)
        track.ends[path] = last if is_known else last._replace(step=numbered(track.own)[-1])


def numbered(steps: "array[float]") -> "array[float]":
    """A point with no step follows the one before."""
    last = -1.0
    return steps if has_all(steps) else column([last := step if math.isfinite(step) else last + 1 for step in steps])


def goes_back(keys: Sequence[Any]) -> bool:
    return any(map(operator.gt, keys, keys[1:]))


def _join_clocks(whole: Reported, attempt: Reported, source: str) -> None:
    """A new attempt's clock knows nothing until the job names a step or an epoch. Say where it stood till then."""
    before, after = (
        {name: track for name, track in each.tracks.items() if track.source == source and track.is_placed}
        for each in (whole, attempt)
    )
    known, new = whole.epochs.get(source, Epochs()), attempt.epochs.get(source)
    if new:
        # A script that names each epoch as it ends reports on it before it does.
        _fill((track.epochs for track in [*before.values(), *after.values()]), new.first - 1)
        whole.epochs[source] = Epochs(min(new.first, known.first), new.last, max(new.length, known.length))
    else:
        _fill((track.epochs for track in after.values()), known.last)
    if last_steps := [track.steps[-1] for track in before.values() if math.isfinite(track.steps[-1])]:
        first_steps = [next(filter(math.isfinite, track.steps)) for track in after.values() if has_any(track.steps)]
        _fill((track.steps for track in after.values()), min(first_steps, default=max(last_steps)))
    if before and after and source not in whole.epochs:
        _continue_ticks(before, after)


def _fill(columns: Iterable["array[float]"], value: float) -> None:
    for each in columns:
        if not has_all(each):
            each[:] = column([number if math.isfinite(number) else value for number in each])


def _continue_ticks(before: dict[str, Track], after: dict[str, Track]) -> None:
    """The metric with the most points shows best where the attempt took over, and the others follow it."""
    name = max(
        before.keys() & after.keys(), key=lambda name: (len(before[name]) + len(after[name]), name), default=None
    )
    shift = max(track.ticks[-1] for track in before.values()) + (name is not None)
    if name:
        earlier, later = before[name], after[name]
        kept = _still_stands(earlier, later, by_ticks=False)
        shift = (earlier.ticks[kept] if kept < len(earlier) else earlier.ticks[-1] + 1) - later.ticks[0]
    for track in after.values():
        track.ticks = column([tick + shift for tick in track.ticks])


def _still_stands(earlier: Track, later: Track, *, by_ticks: bool = True) -> int:
    """How many of the earlier points the later attempt has not made again."""
    if not (earlier.is_placed or later.is_placed):
        if earlier.source == PRINTED and not has_all(earlier.own):  # the first version's mark of steps that restart
            later.own = blank(len(later))
        if not math.isfinite(later.own[0]):
            return _by_values(earlier, later)
        return _by_keys(numbered(earlier.own), numbered(later.own), earlier, later)
    earlier.give_places()
    later.give_places()
    has_steps = has_all(earlier.steps[-1:]) and has_all(later.steps)
    if has_all(earlier.epochs[-1:]) and has_all(later.epochs) and not (has_steps and _counts_on(earlier)):
        return _by_keys(_epochs_and_steps(earlier), _epochs_and_steps(later), earlier, later)
    is_counted = not has_steps or goes_back(earlier.steps) or goes_back(later.steps) or len(set(earlier.steps)) == 1
    if by_ticks and is_counted and has_all(earlier.ticks + later.ticks) and not has_any(later.epochs):
        return bisect.bisect_left(earlier.ticks, later.ticks[0])
    return _by_keys(numbered(earlier.steps), later.steps, earlier, later) if has_steps else _by_values(earlier, later)


def _counts_on(track: Track) -> bool:
    """Whether its steps have gone on from one epoch to the next. Such a script may well lose count of its epochs."""
    return track.epochs[0] < track.epochs[-1] and track.steps[0] < track.steps[-1] and not goes_back(track.steps)


def _epochs_and_steps(track: Track) -> list[tuple[float, float]]:
    return [(epoch, step if math.isfinite(step) else 0) for epoch, step in zip(track.epochs, track.steps, strict=True)]


def _by_keys(old: Sequence[Any], new: Sequence[Any], earlier: Track, later: Track) -> int:
    laps = [n for n in range(1, len(old)) if old[n] <= old[0] and old[n] < old[n - 1]] if goes_back(old) else []
    if laps or (goes_back(new) and min(new[1:]) <= old[0]):  # the count starts again, and nothing says in which lap
        kept = _by_values(earlier, later)
        is_lap_over = old[-1] == max(max(old), max(new)) and new[0] <= old[0]
        if kept < len(earlier) or is_lap_over:
            return kept
    start, kept = laps[-1] if laps else 0, len(old)
    while kept > start and old[kept - 1] >= new[0]:
        kept -= 1
    return kept


def _by_values(earlier: Track, later: Track) -> int:
    """With no steps to go by, only a script that repeats its numbers exactly shows where it went back to."""
    old, new, start = earlier.values, later.values, -1
    for _ in range(100):
        try:
            start = old.index(new[0], start + 1)
        except ValueError:
            break
        shared = new[: len(old) - start]
        is_no_accident = len(set(shared)) > 1 or (len(shared) == 1 and len(repr(new[0])) > 5 and old.count(new[0]) == 1)
        if is_no_accident and old[start : start + len(shared)] == shared:
            return start
    return len(old)
