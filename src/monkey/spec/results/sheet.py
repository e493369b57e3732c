"""A table as cells for people to read: which columns, how many digits, and which value is best."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from monkey.common.abbreviate import numbers_apart
from monkey.spec.results.flat import heading_of, left_out_text
from monkey.spec.results.marks import MARKS, has_mixed_code
from monkey.spec.sweeps.ranking import CUT_SHORT, number
from monkey.spec.views.results import GroupRow, JobRow, Spread, TableView


@dataclass
class Cell:
    text: str
    deviation: str = ""
    suffix: str = ""  # its marks
    value: float = math.nan
    is_best: bool = False

    @property
    def plain(self) -> str:
        return self.text + (f" ± {self.deviation}" if self.deviation else "") + self.suffix


@dataclass
class Column:
    heading: str
    cells: list[Cell]
    is_numeric: bool = False


@dataclass
class Sheet:
    columns: list[Column]
    footnotes: list[str] = field(default_factory=list)


def sheet_of(table: TableView, *, for_paper: bool = False) -> Sheet:
    """A paper's table has no ids, and no metric but those that were asked for."""
    rows: Sequence[JobRow | GroupRow] = table["groups"] or table["jobs"]
    before, results, after = _of_groups(table, for_paper) if table["groups"] else _of_jobs(table, for_paper)
    taken = [*(each.heading.lower() for each in [*before, *after]), *(each.heading for each in results)]
    params = [_texts(heading_of(name, taken), [row["params"].get(name) for row in rows]) for name in table["params"]]
    for column in [] if for_paper else [*before, *after]:
        column.heading = column.heading.upper()
    signs = "".join(cell.suffix for column in results for cell in column.cells)
    footnotes = [f"{sign} {meaning[0].upper()}{meaning[1:]}." for sign, meaning in MARKS.values() if sign in signs]
    return Sheet([*before, *params, *results, *after], footnotes)


def _texts(heading: str, values: Sequence[object]) -> Column:
    return Column(heading, [Cell("-" if value is None else str(value)) for value in values])


def _of_jobs(table: TableView, for_paper: bool) -> tuple[list[Column], list[Column], list[Column]]:
    jobs, goal = table["jobs"], table["goal"]

    def numbers(heading: str, values: Sequence[float | str | None]) -> Column:
        texts = numbers_apart(values, 4 if for_paper else 5)
        if for_paper and not any(isinstance(value, str) for value in values):
            return _spreads(heading, [{"mean": None if each is None else float(each), "std": None} for each in values])
        return Column(heading, [Cell(texts.get(value, "-"), value=number(value)) for value in values], True)

    results = []
    for name in table["metrics"]:
        results.append(column := numbers(name, [job["metrics"].get(name) for job in jobs]))
        for cell, job in zip(column.cells, jobs, strict=True):
            cell.suffix = MARKS[job["marks"][name]][0] if name in job["marks"] else ""
        entered = [cell for cell, job in zip(column.cells, jobs, strict=True) if job["state"] not in CUT_SHORT]
        _find_best(entered, table["maximize"].get(name))
    differs = any(job["best"] is not None and job["best"] != job["last"] for job in jobs)
    if goal and not for_paper and (differs or goal.get("best")):
        _put_beside(table, results, *(numbers("", [job[side] for job in jobs]) for side in ("best", "last")))
    before = [_texts("id", [job["id"] for job in jobs])] if not (for_paper and table["params"]) else []
    if not for_paper or any(job["state"] != "succeeded" for job in jobs):
        before.append(_texts("state", [job["state"] for job in jobs]))
    if table["mixed_code"]:
        before.append(_texts("code", [job["code"] for job in jobs]))
    steps = [job["unit"] and f"{job['unit']} {job['step']}" for job in jobs]
    return before, results, [_texts("at", steps)] if goal and goal.get("best") and not for_paper else []


def _of_groups(table: TableView, for_paper: bool) -> tuple[list[Column], list[Column], list[Column]]:
    groups, goal = table["groups"], table["goal"]
    results = []
    for name in table["metrics"]:
        results.append(column := _spreads(name, [row["metrics"][name] for row in groups]))
        for cell, row in zip(column.cells, groups, strict=True):
            cell.suffix = "".join(MARKS[mark][0] for mark in row["marks"].get(name, ()))
            cell.suffix += f" (n={row['counts'][name]})" * (0 < row["counts"][name] < row["n"])
        _find_best(column.cells, table["maximize"].get(name))
    if goal and not for_paper and (goal.get("best") or any(row["best"] != row["last"] for row in groups)):
        _put_beside(table, results, *(_spreads("", [row[side] for row in groups]) for side in ("best", "last")))
    after = [Column("n", [Cell(str(row["n"])) for row in groups], True)]
    if any(row["left_out"] for row in groups):
        after.append(_texts("left out", list(map(left_out_text, groups))))
    if table["mixed_code"]:
        codes = ["mixed" if has_mixed_code(row) else next(iter(row["code"]), None) for row in groups]
        after += [_texts("code", codes)] if not for_paper or "mixed" in codes else []
    return [], results, after


def _put_beside(table: TableView, results: list[Column], best: Column, last: Column) -> None:
    """The goal's best and last values stand side by side. Its own column is already one of them."""
    goal = table["goal"]
    assert goal
    name = goal["metric"]
    best.heading, last.heading = f"{'max' if goal['maximize'] else 'min'}({name})", f"last({name})"
    if name in table["metrics"]:
        results.insert(table["metrics"].index(name) + 1, last if goal.get("best") else best)
    elif goal.get("best"):
        results += [best, last]


def _spreads(heading: str, spreads: Sequence[Spread]) -> Column:
    """All get the decimals that show two digits of the usual deviation, or without one, four of the usual value."""
    deviations = [each["std"] for each in spreads if each["std"] and math.isfinite(each["std"])]
    sizes = [abs(each["mean"]) for each in spreads if each["mean"]]
    size = math.floor(math.log10(statistics.median_low(sizes))) if sizes else 0
    last = math.floor(math.log10(statistics.median_low(deviations))) - 1 if deviations else size - 3
    last = max(last, size - 5)  # A smaller deviation is the noise of rounding.
    if not deviations and all(each % 1 == 0 for each in sizes):
        last = max(last, 0)

    def text(value: float, size: float) -> str:
        if not math.isfinite(value):
            return str(value)
        if size >= 1e7 or 0 < size < 10.0**last or last < -7:
            return f"{value:.2e}"
        return f"{value:z.{max(0, -last)}f}"

    cells = [
        Cell("-")
        if (mean := each["mean"]) is None
        else Cell(text(mean, abs(mean)), "" if each["std"] is None else text(each["std"], abs(mean)), value=mean)
        for each in spreads
    ]
    return Column(heading, cells, True)


def _find_best(cells: list[Cell], maximize: bool | None) -> None:
    """Those that read the same as the best are as good, for all that a reader can tell."""
    cells = [cell for cell in cells if math.isfinite(cell.value)]
    if maximize is not None and len(cells) > 1:
        best = (max if maximize else min)(cells, key=lambda cell: cell.value)
        for cell in cells:
            cell.is_best = cell.text == best.text
