"""Parallel coordinates: where each job's line crosses each axis. Heights go from 0 at the top to 100."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from monkey._table import number_text
from monkey.spec import ranking
from monkey.web.rendering import text_of

LARGEST = 1e300  # beyond it, the length of an axis would overflow
_MISSING = 97.0
_TOP, _BOTTOM = 4.0, 88.0
_MOST_TICKS = 8


@dataclass
class Axis:
    name: str
    heights: list[float]  # one for each job
    ticks: dict[float, str]
    logarithmic: bool = False


def axis(name: str, values: list[Any], *, is_result: bool = False) -> Axis:
    """Numbers go on a scale, and anything else is spaced evenly. None goes below it, and so does a NaN result."""
    numbers = [math.nan if isinstance(value, bool) else ranking.number(value) for value in values]
    numbers = [each if abs(each) < LARGEST else math.nan for each in numbers]
    if is_result or all(math.isfinite(n) for n, value in zip(numbers, values, strict=True) if value is not None):
        made = _scale(name, numbers, is_result)
    else:
        texts = sorted({text_of(value) for value in values if value is not None})
        height = {text: _height(-index, 1 - len(texts), 0) for index, text in enumerate(texts)}
        labelled = texts[:: math.ceil(len(texts) / (2 * _MOST_TICKS))]
        heights = [_MISSING if value is None else height[text_of(value)] for value in values]
        made = Axis(name, heights, {height[text]: text for text in labelled})
    if _MISSING in made.heights:
        made.ticks[_MISSING] = "none"
    if not is_result:
        _fan_out(made.heights)
    return made


def _fan_out(heights: list[float]) -> None:
    """In a grid many lines share each value, and the last drawn would hide the rest."""
    sharing: defaultdict[float, list[int]] = defaultdict(list)
    for index, height in enumerate(heights):
        sharing[height].append(index)
    for height, indices in sharing.items():
        gap = min(0.7, 5 / len(indices))
        for place, index in enumerate(indices):
            heights[index] = round(height + gap * (place - (len(indices) - 1) / 2), 1)


def _scale(name: str, numbers: list[float], is_result: bool) -> Axis:
    distinct = sorted(set(filter(math.isfinite, numbers)))
    if not distinct:
        return Axis(name, [_MISSING] * len(numbers), {})
    least, middle, most = distinct[0], statistics.median(distinct), distinct[-1]
    logarithmic = least > 0 and most / least >= 30 and middle < most / 5  # they crowd at the low end
    place = math.log if logarithmic else float
    low, high = place(distinct[0]), place(distinct[-1])
    if is_result or len(distinct) > _MOST_TICKS:
        even = [low + (high - low) * index / 4 for index in range(5)]
        digits = 3 + (max(0, round(math.log10(max(-least, most) / (most - least)))) if most > least else 0)
        ticks = {_height(each, low, high): _label(math.exp(each) if logarithmic else each, digits) for each in even}
    else:
        ticks = {_height(place(each), low, high): number_text(each) or "" for each in distinct}
    heights = [_height(place(each), low, high) if math.isfinite(each) else _MISSING for each in numbers]
    return Axis(name, heights, ticks, logarithmic)


def _label(number: float, digits: int) -> str:
    return f"{number:,.0f}" if 10 ** (digits - 1) <= abs(number) < 1e9 else f"{number:.{digits}g}"


def _height(value: float, low: float, high: float) -> float:
    share = (value - low) / (high - low) if high > low else 0.5
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)
