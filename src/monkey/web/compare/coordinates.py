"""Parallel coordinates: where each job's line crosses each axis. Heights go from 0 at the top to 100."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from monkey.common.abbreviate import names_apart, numbers_apart
from monkey.web.compare.filters import Filter, Value, in_order, missing_text
from monkey.web.rendering import text_of

_MISSING = 97.0
_TOP, _BOTTOM = 4.0, 88.0
_FEW = 16  # So many labels fit on an axis.
_STEPS = 84  # A drag along a scale moves in these.
_GAP, _WIDEST = 12, 24  # in characters: the least between axes, and the most of a label


@dataclass
class Axis:
    key: str
    title: str
    place: Callable[[Value], float]
    stops: list[tuple[float, Value | None]]  # the heights at which a drag can end, and their values, least first
    ticks: dict[float, str]
    is_range: bool  # whether a drag means all between its ends, or only the values that it covers
    logarithmic: bool = False
    heights: list[float] = field(default_factory=list)  # one for each line

    def height(self, value: Value | None) -> float:
        return _MISSING if value is None else self.place(value)

    def draw(self, values: list[Value | None]) -> None:
        """In a grid many lines share each value, and the last drawn would hide the rest, so they fan out."""
        self.heights = [self.height(value) for value in values]
        sharing: defaultdict[float, list[int]] = defaultdict(list)
        for index, height in enumerate(self.heights if self.key.startswith("param:") else ()):
            sharing[height].append(index)
        for height, indices in sharing.items():
            gap = min(0.7, 4 / len(indices))
            for place, index in enumerate(indices):
                self.heights[index] = round(height + gap * (place - (len(indices) - 1) / 2), 1)

    def brushes(self, chosen: Filter) -> list[tuple[float, float]]:
        """The top and the bottom of each stretch that passes."""
        stretches: list[list[float]] = [[]]
        for height, value in self.stops:
            stretches[-1].append(height) if chosen.passes(value) else stretches.append([])
        return [(min(each), max(each)) for each in stretches if each]


def lay_out(axes: list[Axis]) -> list[float]:
    """How far across each axis stands, in characters, and then the whole width. No label is cut short.

    The first axis has its labels on the left, and the others on the right.
    """
    labels = [max(map(len, each.ticks.values()), default=0) + 2 for each in axes]
    halves = [len(each.title) / 2 + 1 for each in axes]
    inner = [max(_GAP, labels[at] * (at > 0) + 2, halves[at] + halves[at + 1]) for at in range(len(axes) - 1)]
    return list(itertools.accumulate([max(labels[0], halves[0]), *inner, max(labels[-1], halves[-1])]))


def axis(key: str, title: str, values: list[Value | None]) -> Axis:
    """Results and many numbers go on a scale. A parameter's few values are spaced evenly, so each can be chosen."""
    distinct = sorted({value for value in values if value is not None}, key=in_order)
    numbers = [value for value in distinct if not isinstance(value, str)]
    few = 1 if key.startswith("metric:") else _FEW
    made = _scale(key, title, numbers) if len(numbers) == len(distinct) > few else None
    made = made or _evenly(key, title, distinct)
    if None in values:
        made.stops.insert(0, (_MISSING, None))
        made.ticks[_MISSING] = missing_text(key)
    return made


def _evenly(key: str, title: str, distinct: list[Value]) -> Axis:
    heights = {value: _height(index, 0, len(distinct) - 1) for index, value in enumerate(distinct)}
    stops = _spread(distinct, _STEPS + 1)
    labelled = stops if len(stops) <= _FEW else _spread(stops, 8)
    texts = numbers_apart(labelled) if key.startswith("metric:") else {value: text_of(value) for value in labelled}
    short = names_apart(texts.values(), _WIDEST)
    ticks = {heights[value]: short[text] for value, text in texts.items()}
    is_range = len(distinct) > _FEW or not any(isinstance(value, str) for value in distinct)
    return Axis(key, title, heights.__getitem__, [(heights[value], value) for value in stops], ticks, is_range)


def _scale(key: str, title: str, distinct: list[float]) -> Axis | None:
    """None if most of them would lie on one spot, as beside a 0 among powers of ten, or a result that blew up."""
    least, middle, most = distinct[0], statistics.median(distinct), distinct[-1]
    logarithmic = least > 0 and most / least >= 30 and middle < most / 5  # They crowd at the low end.
    warp: Callable[[float], float] = math.log if logarithmic else float
    low, high = warp(least), warp(most)
    quarter = len(distinct) // 4
    if warp(distinct[-1 - quarter]) - warp(distinct[quarter]) < (high - low) / 20:
        return None

    def place(value: Value) -> float:
        return _height(warp(float(value)), low, high)

    digits = 3 + max(0, round(math.log10(max(-least, most) / (most - least))))
    even = [low + (high - low) * step / _STEPS for step in range(1, _STEPS)]
    inner = [float(f"{math.exp(each) if logarithmic else each:.{digits}g}") for each in even]
    if key.startswith("param:") and all(each.is_integer() for each in distinct):  # Nobody has 13.2 layers.
        inner = [float(round(each)) for each in inner]
    stops = [least, *(min(most, max(least, each)) for each in inner), most]
    labels = {place(value): _label(value, digits) for value in _spread(stops, 5)}
    return Axis(key, title, place, [(place(value), value) for value in stops], labels, True, logarithmic)


def _spread(values: list[Value] | list[float], most: int) -> list[Value]:
    """At most that many of them, evenly, with both ends."""
    count = min(most, len(values))
    return [values[round(index * (len(values) - 1) / max(1, count - 1))] for index in range(count)]


def _label(number: Value, digits: int) -> str:
    return f"{number:,.0f}" if 10 ** (digits - 1) <= abs(float(number)) < 1e9 else f"{number:.{digits}g}"


def _height(value: float, low: float, high: float) -> float:
    share = (value - low) / (high - low) if high > low else 0.5
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)
