"""Printed tables: those with a name and a value in each row, and those with a header above rows of numbers."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..names import EPOCHS, SPLITS, STEPS, Kind, in_split, kind_of, mentions_a_measure
from .shapes import BAR

_RULES = re.compile("[|│┃║]")
_CELL = re.compile(r"([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf))\s*(?:%|±.*|\*)?", re.IGNORECASE)
_BAR_AFTER = re.compile(r":?\s+\d+% ?[|━─].*")
_WHOLE_ROWS = re.compile(r"all|overall|total|(?:(?:macro|micro|weighted) )?(?:avg|average|mean)")
_EPOCH_HEADS = (*EPOCHS, "e", "epochs")
_STEP_HEADS = (*STEPS, "#", "steps", "it", "timesteps")
_LONG_FORM = frozenset(("metric", "value"))  # the columns of a table with a row for each task and metric
_MOST_ROWS = 200


class Row(NamedTuple):
    values: dict[str, float]
    lines: dict[str, str]
    epoch: float | None = None
    step: float | None = None
    is_redrawn: bool = False


class Tables:
    """Is shown the lines in turn. It says which of them are a table's, and hands over each row once that is whole."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._headers: dict[int, list[str]] = {}  # by their number of columns, as two tables may take turns
        self._latest: list[str] = []
        self._pairs = Row({}, {})
        self._group = ""
        self._task = ""

    def take(self, line: str, *, has_numbers: bool) -> bool:
        if ("=" in line or ": " in line) and "%" not in line and not self._pairs.values:
            return False
        is_ruled = "|" in line or (not line.isascii() and bool(_RULES.search(line)))
        may_be_a_header = (not has_numbers or BAR in line) and ("  " in line or mentions_a_measure(line.lower()))
        if not (is_ruled or may_be_a_header or self._pairs.values or (self._headers and has_numbers)):
            return False
        text = _BAR_AFTER.sub("", line) if "%" in line else line
        if "=" in text or ": " in text:
            self.finish()
            return False
        cells = _cells(text)
        if _RULES.match(text.lstrip()) and len(cells) == 2 and self._take_pair(cells, line):
            return True
        if self._pairs.values and (len(cells) > 1 or text.strip()[:1] not in "├+" or self._group):
            self.finish()
        return self._take_header(cells, text) or self._take_row(cells, line, is_redrawn=text != line)

    def finish(self) -> None:
        """End a table of names and values."""
        values, lines = self._pairs.values, self._pairs.lines
        self._pairs, self._group = Row({}, {}), ""
        if any(kind_of(name) is Kind.MEASURE or "/" in name or name in (*EPOCHS, *STEPS[:5]) for name in values):
            ends = {name.rpartition("/")[2]: name for name in values}
            epoch, step = (next((values.pop(ends[n]) for n in each if n in ends), None) for each in (EPOCHS, STEPS))
            kinds = [kind_of(name) for name in values]
            if epoch is not None or step is not None or kinds.count(Kind.SETTING) <= kinds.count(Kind.MEASURE):
                self.rows.append(Row(_results(values), lines, epoch, step))

    def _take_pair(self, cells: list[str], line: str) -> bool:
        name, value = _name(cells[0]), _number(cells[1])
        if name.endswith("/") and not cells[1]:
            self._group = name
        elif value is None or not name[:1].isalpha() or (2 in self._headers and name in SPLITS):
            return False
        else:
            if self._group + name in self._pairs.values or len(self._pairs.values) > _MOST_ROWS:
                self.finish()
            self._pairs.values[self._group + name] = value
            self._pairs.lines[self._group + name] = line
        return True

    def _take_header(self, cells: list[str], text: str) -> bool:
        if len(cells) < 2 or any(_number(word) is not None for cell in cells for word in cell.split()):
            return False
        names = [_name(cell) for cell in cells]
        kinds = [kind_of(name) for name in names]
        is_counted, is_spaced_out = names[0] in (*_EPOCH_HEADS, *_STEP_HEADS), " ".join(cells) != text.strip()
        if is_spaced_out:
            is_long = {*names} >= _LONG_FORM
            is_header = Kind.MEASURE in kinds or _is_of_splits(names) or (len(names) > 2 and (is_counted or is_long))
        else:
            is_header = Kind.MEASURE in kinds and (is_counted or {*kinds} <= {Kind.MEASURE, Kind.PERHAPS})
        if not is_header or max(map(len, names)) > 40:
            return False
        self._headers[len(names)] = self._latest = names
        return True

    def _take_row(self, cells: list[str], line: str, *, is_redrawn: bool) -> bool:
        numbers = [_number(cell) for cell in cells]
        header = self._headers.get(len(cells))
        if numbers and numbers[0] is None and len(cells) == len(self._latest) + 1:
            header = ["", *self._latest]  # the column of labels has no name
        if not header or any(number is None and len(cell.split()) > 1 for cell, number in zip(cells[1:], numbers[1:])):
            return False
        if _LONG_FORM.issubset(header):
            self._task = _name(cells[0].lstrip("- ")) or self._task
            name, value = _name(cells[header.index("metric")]), numbers[header.index("value")]
            name = name if header[0] == "metric" else f"{self._task}_{name}"
            if value is not None:
                self.rows.append(Row({name: value}, {name: line}))
            return True
        if _is_of_splits(header):
            if kind_of(name := _name(cells[0])) in (Kind.MEASURE, Kind.PERHAPS):
                found = {in_split(SPLITS[s], name): n for s, n in zip(header, numbers) if s in SPLITS and n is not None}
                self.rows.append(Row(found, dict.fromkeys(found, line)))
            return numbers[0] is None and None not in numbers[1:]
        counts = {name: _number(cell.partition("/")[0]) for name, cell in zip(header, cells)}
        epoch, step = (next((counts[n] for n in each if n in counts), None) for each in (_EPOCH_HEADS, _STEP_HEADS))
        is_counted = any(name in (*_EPOCH_HEADS, *_STEP_HEADS) for name in header)
        values = {
            name: number
            for name, number in zip(header, numbers)
            if name and number is not None and name not in (*_EPOCH_HEADS, *_STEP_HEADS)
        }
        has_results = any(kind_of(name) is Kind.MEASURE for name in values) or (is_counted and len(values) > 1)
        if not has_results or (is_counted and epoch is None and step is None):
            return False
        labels = [cell.lower() for name, cell in zip(header, cells) if name not in values and cell[:1].isalpha()]
        if split := next((SPLITS[label] for label in labels if label in SPLITS), ""):
            values = {in_split(split, name): value for name, value in values.items()}
        elif labels and not is_counted and _WHOLE_ROWS.fullmatch(labels[0]):
            prefix = "" if labels[0] == "all" else _name(labels[0]) + "_"
            values = {prefix + name: value for name, value in values.items()}
        elif not is_counted and (labels or kind_of(header[0]) not in (Kind.MEASURE, Kind.PERHAPS)):
            return True  # each row is of another class, model or setting, and none is the job's result
        self.rows.append(Row(_results(values), dict.fromkeys(values, line), epoch, step, is_redrawn))
        return True


def _is_of_splits(header: list[str]) -> bool:
    return (
        sum(name in SPLITS for name in header) > 1
        and all(name in SPLITS for name in header[1:])
        and header[0] not in _EPOCH_HEADS + _STEP_HEADS
    )


def _cells(text: str) -> list[str]:
    text = text.strip()
    if _RULES.search(text):
        cells = [cell.strip() for cell in _RULES.split(text)]
        return cells[not cells[0] : len(cells) - (not cells[-1])]
    if "," in text and " " not in text.replace(", ", ""):
        return [cell.strip() for cell in text.split(",")]
    cells = re.split(r"\s*\t\s*|\s\s+", text)
    is_tight = len(cells) == 1 or any(
        _number(word) is not None for cell in cells if " " in cell for word in cell.split()
    )
    return text.split() if is_tight else cells


def _name(cell: str) -> str:
    cell = re.sub(r"\s*\((%|s)\)|[↑↓]", "", cell.lower())
    return re.sub(r"[\s()]+", "_", cell).strip("_")


def _number(cell: str) -> float | None:
    match = _CELL.fullmatch(cell)
    return float(match[1]) if match else None


def _results(values: dict[str, float]) -> dict[str, float]:
    return {
        name: value
        for name, value in values.items()
        if kind_of(name) not in (Kind.SETTING, Kind.NOISE) and len(name) > 1
    }
