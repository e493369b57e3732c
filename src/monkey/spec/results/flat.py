"""A table or a history as flat, unrounded columns, for CSV and for pandas."""

from collections.abc import Callable, Collection, Iterable, Sequence

from monkey.spec.views.results import CurveView, GroupRow, JobRow, TableView

Columns = dict[str, Sequence[object]]


def heading_of(param: str, taken: Collection[str]) -> str:
    return f"params.{param}" if param == "name" or param in taken else param


def left_out_text(row: GroupRow) -> str | None:
    return ", ".join(f"{len(ids)} {reason}" for reason, ids in row["left_out"].items()) or None


def flat_columns(table: TableView, number: Callable[[object], object] = lambda value: value) -> Columns:
    """Each value of a metric goes through `number`, since JSON has NaN as text."""
    facts, values = _of_groups(table) if table["groups"] else _of_jobs(table)
    rows: Sequence[JobRow | GroupRow] = table["groups"] or table["jobs"]
    params = {
        heading_of(name, [*facts, *values]): [row["params"].get(name) for row in rows] for name in table["params"]
    }
    values = {
        f"metrics.{name}" if name in facts else name: list(map(number, column)) for name, column in values.items()
    }
    return {**params, **values, **facts} if table["groups"] else {**facts, **params, **values}


def _of_jobs(table: TableView) -> tuple[Columns, Columns]:
    jobs, goal = table["jobs"], table["goal"]
    facts: Columns = {key: [job.get(key) for job in jobs] for key in ("id", "name", "state")}
    if table["mixed_code"]:
        facts["code"] = [job["code"] for job in jobs]
    values: Columns = {name: [job["metrics"].get(name) for job in jobs] for name in table["metrics"]}
    if goal and goal.get("best"):
        values[f"last({goal['metric']})"] = [job["last"] for job in jobs]
        facts["at"] = [job["step"] for job in jobs]
        facts["marks"] = [_marks_text(job["marks"].items(), table["metrics"]) for job in jobs]
    return facts, values


def _of_groups(table: TableView) -> tuple[Columns, Columns]:
    groups = table["groups"]
    values: Columns = {"n": [row["n"] for row in groups]}
    for name in table["metrics"]:
        values[f"{name}_mean"] = [row["metrics"][name]["mean"] for row in groups]
        values[f"{name}_std"] = [row["metrics"][name]["std"] for row in groups]
        if any(row["counts"][name] != row["n"] for row in groups):
            values[f"{name}_n"] = [row["counts"][name] for row in groups]
    marks = [[(name, mark) for name, each in row["marks"].items() for mark in each] for row in groups]
    facts: Columns = {
        "left_out": list(map(left_out_text, groups)),
        "marks": [_marks_text(each, table["metrics"]) for each in marks],
        "code": [" ".join(row["code"]) for row in groups],
        "jobs": [" ".join(row["jobs"]) for row in groups],
    }
    return facts, values


def _marks_text(marks: Iterable[tuple[str, str]], shown: Collection[str]) -> str | None:
    return ", ".join(f"{name}: {mark}" for name, mark in marks if name in shown) or None


def by_step(curves: Sequence[CurveView]) -> Iterable[tuple[str, float, list[object]]]:
    """The unit, the step and each curve's value, and a further row each time that a metric has the same step again.

    A row is one moment, so step 3 shares none with epoch 3, nor with the third of some other count.
    """
    rows: dict[tuple[str, str, float, int], list[object]] = {}
    for column, curve in enumerate(curves):
        unit, clock = curve["unit"], ""
        if unit == "report":  # `monkey.log` counts each name's own
            clock = f"{curve['source']} {curve['count'] if curve['source'] == 'monkey.log' else ''}"
        repeats: dict[float, int] = {}
        for step, value in zip(curve["steps"], curve["values"], strict=True):
            repeats[step] = repeats.get(step, -1) + 1
            rows.setdefault((unit, clock, step, repeats[step]), [None] * len(curves))[column] = value
    return ((key[0], key[2], rows[key]) for key in sorted(rows))
