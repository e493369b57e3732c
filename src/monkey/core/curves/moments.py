"""A curve's best point, and what the job's other metrics were at that moment."""

import bisect
import math
import operator
from array import array
from collections.abc import Sequence
from dataclasses import replace

from monkey.agent.metrics.batch import LOGGED, WANDB
from monkey.core.curves import Curve
from monkey.core.curves.tracks import column, has_all
from monkey.spec.views.results import Mark

_CALLS_IN_A_ROW = 3


def best_index(values: Sequence[float], *, maximize: bool) -> int | None:
    """Of the first of the best. A value that is not finite never wins."""
    better = max if maximize else min
    if not math.isfinite(best := better(values, default=math.nan)):  # Only a NaN that comes first misleads these.
        best = better(filter(math.isfinite, values), default=math.nan)
    return None if math.isnan(best) else values.index(best)


def named_steps(curve: Curve) -> "array[float]":
    """As its script counts them. A result of epoch 3 is drawn after that epoch's batches, but it is of epoch 3."""
    ends = [(math.floor(curve.steps[n]), curve.own_steps[n]) for n in (0, -1)]
    return curve.own_steps if curve.unit == "epoch" and all(epoch == own for epoch, own in ends) else curve.steps


def best_so_far(curve: Curve, *, maximize: bool) -> Curve:
    """Each point is the best up to it, and NaN until one is finite."""
    better, best, values = max if maximize else min, math.nan, column()
    for value in curve.values:
        if math.isfinite(value):
            best = better(value, best)  # Beside NaN, both give their first argument.
        values.append(best)
    return replace(curve, values=values)


def value_at(curve: Curve, leader: Curve, index: int) -> tuple[float | None, Mark | None]:
    """What `curve` was at that point of `leader`, with a mark unless it has a point of that very moment."""
    step, count = leader.steps[index], len(leader.values)
    is_in_step = curve.unit == leader.unit and curve.steps.tobytes() == leader.steps.tobytes()  # Bytes are quicker.
    if is_in_step or (len(curve.values) == count and _shares_a_clock(curve, leader) and _same_epochs(curve, leader)):
        return curve.values[index], None
    if len(curve.values) == 1:
        # A final result often has no step, or step 0, so its step does not show that it came first.
        is_then = index == count - 1 and curve.unit == leader.unit and curve.steps[0] == step
        return curve.values[0], None if is_then else "once"
    if _precedes_each_epoch(curve, leader):
        before = bisect.bisect_left(curve.steps, math.floor(step))
        return curve.values[before - 1], "order" if len(curve.values) == count else "earlier"
    if _follows_each_call(curve, leader):
        return curve.values[index], "order"
    if _shares_a_clock(curve, leader) and (_end_together(curve, leader) or curve.steps[-1] == step):
        return _by_step(curve, leader, index)
    if len(curve.values) == count:
        return curve.values[index], "order"
    return None, "clock"


def _shares_a_clock(curve: Curve, leader: Curve) -> bool:
    """Two sources may count epochs from 0 and from 1, and `monkey.log` counts each name's reports by themselves."""
    if curve.unit != leader.unit or curve.source != leader.source:
        return curve.unit == leader.unit == "step"
    return curve.unit != "report" or curve.source != LOGGED


def _same_epochs(curve: Curve, leader: Curve) -> bool:
    """Reports within an epoch are spread over it, so two that are made once in each may lie apart."""
    if curve.unit != "epoch" or curve.own_steps != leader.own_steps or not has_all(curve.steps):
        return False
    epochs = list(map(math.floor, curve.steps))
    return epochs == list(map(math.floor, leader.steps)) and len(set(epochs)) == len(epochs)


def _precedes_each_epoch(curve: Curve, leader: Curve) -> bool:
    """If a script names each epoch only as it ends, what it reports till then bears the number of the one before."""
    if not (curve.unit == "epoch" and _shares_a_clock(curve, leader) and len(curve.steps) >= len(leader.steps)):
        return False
    is_behind = all(curve.steps[end] < math.floor(leader.steps[end]) for end in (0, -1))
    return is_behind and _end_together(curve, leader) and _is_sorted(curve) and _is_sorted(leader)


def _follows_each_call(curve: Curve, leader: Curve) -> bool:
    """W&B's step counts the calls of `log`, so what is logged just after the leader is at the next step."""
    if not (curve.source == leader.source == WANDB and len(curve.steps) == len(leader.steps)):
        return False
    lags = {theirs - ours for theirs, ours in zip(curve.steps, leader.steps, strict=True)}
    return len(lags) == 1 and 0 < lags.pop() <= _CALLS_IN_A_ROW and all(map(operator.lt, curve.steps, leader.steps[1:]))


def _end_together(*curves: Curve) -> bool:
    """Scripts often give one metric its batch as the step and another its epoch. Such curves end far apart."""
    near, far = sorted(curve.steps[-1] for curve in curves)
    stride = max((each.steps[-1] - each.steps[0]) / max(1, len(each.steps) - 1) for each in curves)
    return far < 2 * near or far - near <= 1.5 * stride or any(len(each.steps) == 1 for each in curves)


def _by_step(curve: Curve, leader: Curve, index: int) -> tuple[float | None, Mark | None]:
    step = leader.steps[index]
    theirs, ours = _points_at(curve, step), _points_at(leader, step)
    if len(theirs) == len(ours):
        return curve.values[theirs[ours.index(index)]], None
    if theirs:
        is_plain = len({curve.values[n] for n in theirs}) == len({leader.values[n] for n in ours}) == 1
        return curve.values[theirs[-1]], None if is_plain else "repeated"
    if not (_is_sorted(curve) and _is_sorted(leader)):
        return None, "clock"  # The count starts again, and nothing says which round came before.
    before = bisect.bisect_left(curve.steps, step)
    return (curve.values[before - 1], "earlier") if before else (None, "later")


def _points_at(curve: Curve, step: float) -> list[int]:
    found = [-1]
    for _ in range(curve.steps.count(step)):
        found.append(curve.steps.index(step, found[-1] + 1))
    return found[1:]


def _is_sorted(curve: Curve) -> bool:
    steps = curve.steps.tolist()
    return steps == sorted(steps)
