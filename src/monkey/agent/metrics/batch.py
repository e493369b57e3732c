"""A line of the metrics stream: the points that one source gave since the last line, as packed columns."""

from __future__ import annotations

import binascii
import json
from array import array
from typing import Any, Iterator, Sequence

VERSION = 1
# Where one name comes from several sources, the highest counts.
PRINTED, TENSORBOARD, LOGGED = range(3)
UNNUMBERED = float("nan")  # the step of a point that was given none

_MOST_NAMES = 2000


class Batch:
    def __init__(self, source: int) -> None:
        self.source = source
        self.columns: dict[str, tuple[list[float], list[float]]] = {}
        self.params: dict[str, Any] = {}

    def add(self, name: str, step: float, value: float) -> None:
        column = self.columns.get(name)
        if column is None:
            if len(self.columns) >= _MOST_NAMES:
                return
            column = self.columns[name] = ([], [])
        column[0].append(step)
        column[1].append(value)

    def line(self, **more: Any) -> bytes:
        points = {name[:200]: [_pack_steps(x), _pack(y)] for name, (x, y) in self.columns.items()}
        record = {"v": VERSION, "source": self.source, "points": points, "params": self.params, **more}
        return json.dumps(record).encode() + b"\n"


def _pack(numbers: list[float]) -> str:
    return binascii.b2a_base64(array("d", numbers).tobytes(), newline=False).decode()


def unpack(text: str) -> array[float]:
    return array("d", binascii.a2b_base64(text))


def _pack_steps(steps: list[float]) -> str | list[int]:
    """Evenly spaced ones go as a range, which halves the stream and the time to read it."""
    if len(steps) > 2 and steps[0] % 1 == 0 and steps[1] % 1 == 0 and steps[0] < steps[1]:
        first, stride = int(steps[0]), int(steps[1]) - int(steps[0])
        bounds = [first, first + stride * len(steps), stride]
        if steps == list(range(*bounds)):
            return bounds
    return _pack(steps)


def unpack_steps(packed: str | list[int]) -> Sequence[float]:
    return unpack(packed) if isinstance(packed, str) else range(*packed)


def read_lines(path: str, offset: int = 0) -> Iterator[tuple[dict[str, Any], int]]:
    """Each whole line from `offset` on, with the offset that follows it."""
    try:
        file = open(path, "rb", buffering=1 << 18)  # noqa: SIM115
    except FileNotFoundError:
        return
    with file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            offset += len(line)
            try:
                yield json.loads(line), offset
            except ValueError:
                continue  # cut short by a crash
