"""A curve in braille dots, two across and four down to a character."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING

from monkey.common.tables import number_text, printable
from monkey.spec.job.provenance import provenance

if TYPE_CHECKING:
    from monkey.spec.views.results import CurveView


_ROWS = 10
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))


def plot(name: str, curve: CurveView, width: int) -> list[str]:
    steps, values = curve["steps"], [float(value) for value in curve["values"]]
    points = [(step, value) for step, value in zip(steps, values, strict=True) if math.isfinite(value)]
    broken = next((step for step, value in zip(steps, values, strict=True) if not math.isfinite(value)), None)
    title = f"{printable(name)}: {number_text(curve['values'][-1])} at {curve['unit']} {steps[-1]}"
    title += f", first not finite at {curve['unit']} {broken}" if broken is not None else ""
    source = printable(provenance(curve["source"], curve["file"], curve["line"]))
    if len(points) < 2:
        return [title, f"  {source}"]
    first, last = min(steps), max(steps)
    low, high = min(value for _, value in points), max(value for _, value in points)
    labels = {0: number_text(high), _ROWS - 1: number_text(low)}
    margin = max(len(label or "") for label in labels.values())
    columns = max(10, width - margin - 3)

    def scaled(value: float, start: float, end: float, dots: int) -> int:
        span = end / 2 - start / 2  # halved, since the whole may overflow
        return round((value / 2 - start / 2) / span * (dots - 1)) if span else dots // 2

    dots = [(scaled(step, first, last, columns * 2), scaled(value, high, low, _ROWS * 4)) for step, value in points]
    cells = [[0] * columns for _ in range(_ROWS)]
    for (x0, y0), (x1, y1) in pairwise(dots):
        length = max(abs(x1 - x0), abs(y1 - y0), 1)
        for n in range(length + 1):
            x, y = round(x0 + (x1 - x0) * n / length), round(y0 + (y1 - y0) * n / length)
            cells[y // 4][x // 2] |= _DOTS[x % 2][y % 4]
    drawn = ["".join(chr(0x2800 + cell) if cell else " " for cell in row).rstrip() for row in cells]
    rows = [f"{labels.get(n, ''):>{margin}} {'┤' if n in labels else '│'}{row}" for n, row in enumerate(drawn)]
    axis = f"{'':>{margin}}  {first}{last:>{max(1, columns - len(str(first)))}}"
    return [title, f"  {source}", *rows, f"{'':>{margin}} └{'─' * columns}", axis]
