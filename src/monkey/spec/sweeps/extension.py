"""Which points a sweep gains from `monkey sweep --extend`, and what its plan becomes."""

import difflib
import math
import random
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal

from monkey.common.errors import UsageError
from monkey.spec.sweeps import space
from monkey.spec.sweeps.plan import MOST_TRIALS, Axis, Plan, Point

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class More:
    """What the user asks for. The parameters that it does not name keep the combinations that the sweep has."""

    rows: list[Point] = field(default_factory=lambda: [{}])
    axes: dict[str, Axis] = field(default_factory=dict)
    trials: int | None = None


@dataclass(frozen=True)
class Extension:
    plan: Plan
    points: list[Point]  # TPE chooses its own later.
    repeated: int = 0  # This many of the points that were asked for are in the sweep already.


def extend(plan: Plan, existing: list[Point], more: More) -> Extension:
    """`existing` has the point of each trial so far. Raises UsageError if the sweep cannot grow so."""
    names = list(plan.space or (existing[0] if existing else ()))
    _check(more, names)
    more = _respelled(more, plan, existing, names)
    if plan.space:
        plan = replace(plan, space={name: _widened(name, axis, more) for name, axis in plan.space.items()})
    if plan.space and more.trials:
        if more.rows[0]:
            raise UsageError("TPE chooses this sweep's points, so give either --trials or --points.")
        total = int(min(plan.trials + more.trials, max(plan.trials, space.size_of(plan.space))))
        space.refuse_too_many(total)
        return Extension(replace(plan, trials=total), [])
    axes = more.axes
    if more.trials:
        axes = {name: axis for name, axis in plan.sampled.items() if name not in more.rows[0]} | axes
        plan = replace(plan, sampled=plan.sampled or axes)
    if not (axes or more.rows[0]):
        raise UsageError("This sweep has no ranges to draw more points from. Give them with -P NAME=VALUES.")
    others = [name for name in names if name not in axes and name not in more.rows[0]]
    kept = _distinct(existing, others) if others else {(): {}}
    space.refuse_too_many(len(kept) * len(more.rows))
    rows = [{**old, **row} for row in more.rows for old in kept.values()]
    asked, known = _distinct(_candidates(plan, rows, axes, more.trials), names), _distinct(existing, names)
    points = [point for key, point in asked.items() if key not in known][: more.trials]
    space.refuse_too_many(total := plan.trials + len(points))
    return Extension(replace(plan, trials=total), points, 0 if more.trials else len(asked) - len(points))


def _check(more: More, names: list[str]) -> None:
    if more.trials is not None and more.trials < 1:
        raise UsageError("--trials: give a count of 1 or more.")
    if not more.rows or any(row.keys() != more.rows[0].keys() for row in more.rows):
        raise UsageError("Give at least one point, and the same names in each.")
    if not (more.axes or more.rows[0] or more.trials):
        raise UsageError("Say what to add: -P NAME=VALUES, as in -P seed=0..9, or --points FILE, or --trials N.")
    if not names:
        raise UsageError("All of this sweep's trials have been removed, so its parameters are unknown. Start another.")
    for name in [*more.rows[0], *more.axes]:
        if name not in names:
            close = "".join(f" Did you mean `{each}`?" for each in difflib.get_close_matches(name, names, 1))
            raise UsageError(f"The sweep has no parameter `{name}`.{close} It has {', '.join(names)}.")


def _respelled(more: More, plan: Plan, existing: list[Point], names: list[str]) -> More:
    """Each number as the sweep already writes it, so that `1e-1` is its `0.1`. Points then compare as text."""
    written = {name: dict.fromkeys(point[name] for point in existing) for name in names}
    for name, axis in plan.space.items():
        written[name] |= dict.fromkeys(axis.values)
    by_value = {name: {_value(text): text for text in texts} for name, texts in written.items()}

    def spelled(name: str, text: str) -> str:
        if name in plan.switches:
            return space.switch_value(name, text)
        return text if text in written[name] else by_value[name].setdefault(_value(text), text)

    axes = {
        name: replace(axis, values=tuple(dict.fromkeys(spelled(name, text) for text in axis.values)))
        for name, axis in more.axes.items()
    }
    return More([{name: spelled(name, text) for name, text in row.items()} for row in more.rows], axes, more.trials)


def _value(text: str) -> Decimal | str:
    """Exact, since two long seeds may be one float."""
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def _widened(name: str, axis: Axis, more: More) -> Axis:
    """TPE learns from every trial, so its space must hold them all."""
    new = more.axes.get(name, Axis(tuple(row[name] for row in more.rows if name in row)))
    if not (axis.draw or new.draw):
        return Axis(tuple(dict.fromkeys([*axis.values, *new.values])))
    try:
        ends = [new.low, new.high] if new.draw else list(map(int if axis.draw == "randint" else float, new.values))
    except ValueError:
        ends = [math.nan]
    least = 0 if axis.draw == "loguniform" else -1e18
    if new.draw not in (None, axis.draw) or not all(least < end < 1e18 for end in ends):
        was = f"{axis.draw}({axis.low:g},{axis.high:g})" if axis.draw else "a list of values"
        raise UsageError(f"TPE takes `{name}` from {was}. Give more of the same kind, or start another sweep.")
    return replace(axis, low=min([axis.low, *ends]), high=max([axis.high, *ends]))


def _candidates(plan: Plan, rows: list[Point], axes: dict[str, Axis], trials: int | None) -> list[Point]:
    """All of a grid. With `trials`, enough at random that so many are new, if there are so many."""
    if not trials:
        return space.choose_points(rows, axes, None, 0)
    space.refuse_too_many(trials)
    seed = plan.seed + plan.trials * 2**32  # The sweep's own seed would draw its first points again.
    points = space.choose_points(rows, axes, min(MOST_TRIALS, 10 * (trials + plan.trials)), seed)
    random.Random(seed).shuffle(points)
    return points


def _distinct(points: Iterable[Point], names: list[str]) -> dict[tuple[str, ...], Point]:
    """What they have for these names, each combination once."""
    return {tuple(point[name] for name in names): {name: point[name] for name in names} for point in points}
