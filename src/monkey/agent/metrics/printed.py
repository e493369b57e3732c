"""Metrics in ordinary output, such as `loss: 0.3`, `acc=0.9` or `{'loss': 0.3, 'epoch': 1.0}`."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from .batch import UNNUMBERED, Batch

_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_SPLITS = "train|training|val|valid|validation|test|eval|avg|average|mean|best|final"
_PAIR = r"""
    (?<![\w./@=:?&-]) (?:(%s)\ )? ([a-z][\w./@-]{0,60}) ['"]?
    (?: \ *=\ * | \ *:[\ \t]+ | :(?=-?\d*\.\d) )        # `cuda:0` and `train.py:12` are not metrics
    (?:tensor\(|np\.float\d+\(|['"])? (%s)
    (?! \w | [.:/-]\w | ,\d{3}\b )                      # nor are units, versions, times, dates and 1,234
"""
_STEP = r"\b(global[_ ]step|step|iter|iteration|epoch)['\"]?[ :=]*\[? *(\d+(?:\.\d+)?)(?![\w.]\w)"
_STEP_NAMES = {"global_step", "step", "iter", "iteration"}
_LONGEST_LINE = 4000
_MOST_NAMES = 100


class Printed:
    def __init__(self, patterns: Sequence[str]) -> None:
        """With `patterns`, only they count: named groups are metrics, or else two groups are a name and a value."""
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._pair = re.compile(_PAIR % (_SPLITS, _NUMBER), re.VERBOSE | re.IGNORECASE | re.ASCII)
        self._step = re.compile(_STEP, re.IGNORECASE)
        self._colour = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
        self._last_step: dict[str, float] = {}

    def read(self, text: str, batch: Batch) -> None:
        for line in self._colour.sub("", text).splitlines():  # at a progress bar's carriage returns too
            if len(line) > _LONGEST_LINE or not (self._patterns or ":" in line or "=" in line):
                continue
            values = dict(self._by_patterns(line) if self._patterns else self._pairs(line))
            if values:
                step = values.pop("step", None) if self._patterns else self._step_of(line)
                for name, value in values.items():
                    if name not in _STEP_NAMES and (name in self._last_step or len(self._last_step) < _MOST_NAMES):
                        batch.add(name, self._forwards(name, step), value)

    def _forwards(self, name: str, step: float | None) -> float:
        """A count that starts again with each epoch is no axis, so from there on the points are simply numbered."""
        last = self._last_step.get(name, float("-inf"))
        if step is not None and step >= last:
            self._last_step[name] = step
            return step
        self._last_step[name] = last if step is None else float("inf")
        return UNNUMBERED

    def _pairs(self, line: str) -> Iterator[tuple[str, float]]:
        for split, name, value in self._pair.findall(line):
            if not name[1:].endswith(("Error", "Exception", "Warning")):  # as in `KeyError: 0`
                yield (f"{split}_{name}" if split else name).lower(), float(value)

    def _step_of(self, line: str) -> float | None:
        found = {name.lower() == "epoch": number for name, number in reversed(self._step.findall(line))}
        number = found.get(False, found.get(True))
        return None if number is None else float(number)

    def _by_patterns(self, line: str) -> Iterator[tuple[str, float]]:
        for pattern in self._patterns:
            for match in pattern.finditer(line):
                for name, text in match.groupdict().items() if pattern.groupindex else [(match[1], match[2])]:
                    try:
                        yield name or "value", float(text)
                    except (TypeError, ValueError):
                        continue
