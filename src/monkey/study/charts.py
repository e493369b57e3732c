"""The geometry of the report's charts, in the units of their SVG."""

import bisect
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from monkey.study.figures import Result, number

WIDTH, HEIGHT = 360, 170
LEFT, RIGHT, TOP, BOTTOM = 42, WIDTH - 12, 8, HEIGHT - 22
_POINTS = 240

Curve = list[tuple[float, float]]


@dataclass(frozen=True)
class Axis:
    """From zero to `top`, which are drawn at `start` and `end`."""

    top: float
    start: float
    end: float

    def at(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * min(max(value / self.top, 0), 1), 1)

    def ticks(self) -> list[float]:
        step = _step(self.top)
        return [round(step * count, 9) for count in range(math.floor(self.top / step + 1e-9) + 1)]


def round_top(values: Iterable[float]) -> float:
    """The first tick that is not below any of them."""
    largest = max(values, default=0) or 1
    return math.ceil(largest / _step(largest)) * _step(largest)


def _step(top: float) -> float:
    power = 10.0 ** math.floor(math.log10(top / 6))
    return next(power * factor for factor in (1, 2, 5, 10) if top / (power * factor) <= 6)


def curve_of(result: Result, name: str, unit: float) -> Curve:
    return [(each["time"], value / unit) for each in result["timeline"] if (value := number(each[name])) is not None]


def mean_and_band(curves: list[Curve], x: Axis, y: Axis) -> tuple[str, str]:
    """The points of a line through the mean of the seeds, and of a polygon from their lowest to their highest."""
    moments = sorted({time for curve in curves for time, _ in curve})
    moments = sorted({*moments[:: len(moments) // _POINTS + 1], *moments[-1:]})
    columns = [(time, [_value_at(curve, time) for curve in curves if curve]) for time in moments]

    def points(pairs: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{x.at(time):g},{y.at(value):g}" for time, value in pairs)

    outline = [(time, max(values)) for time, values in columns] + [
        (time, min(values)) for time, values in columns[::-1]
    ]
    return points((time, statistics.fmean(values)) for time, values in columns), points(outline)


def _value_at(curve: Curve, time: float) -> float:
    after = bisect.bisect_left(curve, (time,))
    if after in (0, len(curve)):
        return curve[min(after, len(curve) - 1)][1]
    (start, first), (end, second) = curve[after - 1], curve[after]
    return first + (second - first) * (time - start) / (end - start)


def shades(results: list[Result], x: Axis) -> list[tuple[str, float, float]]:
    """The kind, left edge and width of each outage. One that outlasted its run has no end."""
    return [
        (kind, left := x.at(outage["start"]), round(max(1, x.at(outage[end] or result["seconds"]) - left), 1))
        for kind, end in (("stall", "end"), ("down", "restarted"))
        for result in results
        for outage in result["outages"]
        if outage["injected"] or kind == "stall"  # only a server that was killed on purpose is kept down
    ]
