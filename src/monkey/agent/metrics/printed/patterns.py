"""Metrics in the output by the user's own patterns."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from ..batch import PATTERN, UNNUMBERED, Batch
from ..clock import Clock
from .shapes import LONGEST_LINE, lines_of


class Patterns:
    """Named groups are metrics, or else two groups are a name and a value."""

    source = PATTERN

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._clock = Clock()

    def read(self, text: str, batch: Batch) -> None:
        for line in lines_of(text):
            if len(line) <= LONGEST_LINE and (values := dict(self._matches(line))):
                step, epoch = values.pop("step", None), values.get("epoch")
                self._clock.set(None if step is None else epoch, step)
                place = self._clock.report(values)
                for name, value in values.items():
                    batch.add(name, UNNUMBERED if step is None else step, value, place)
                    batch.lines[name] = line
        self._clock.describe(batch)

    def finish(self, batch: Batch) -> None:
        """Nothing is held back."""

    def _matches(self, line: str) -> Iterator[tuple[str, float]]:
        for pattern in self._patterns:
            for match in pattern.finditer(line):
                for name, text in match.groupdict().items() if pattern.groupindex else [(match[1], match[2])]:
                    try:
                        yield name or "value", float(text)
                    except (TypeError, ValueError):
                        continue
