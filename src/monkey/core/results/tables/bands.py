"""The curves of a table's rows: as means with bands, or as every point."""

import bisect
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from monkey.agent.metrics.names import stand_in_for
from monkey.common.errors import UsageError
from monkey.core.curves import Curve, thinned, view
from monkey.core.curves.moments import named_steps
from monkey.core.results.tables.groups import counted_in, spread
from monkey.core.results.tables.runs import Runs, whole
from monkey.core.results.tables.table import parameter, tabulate
from monkey.spec.results.query import Query, unknown
from monkey.spec.results.values import canonical
from monkey.spec.views.results import Band, BandsView, GroupRow, HistoryView, JobRow, TableView

MOST_LINES = 200


def bands(runs: Runs, query: Query, metric: str, by: str | None = None, points: int = 500) -> BandsView:
    """A line for each row of the table, of about that many points. `by` only chooses the colours."""
    names = runs.compared.metrics
    if (metric := stand_in_for(metric, names)) not in names:
        raise unknown(metric, "metrics", names)
    table = tabulate(runs, replace(query, metrics=[metric]))
    rows = _rows(table)
    by = by and parameter(by, list({name: None for row in rows for name in row["params"]}))
    jobs = {job["id"]: job for job in runs.compared.jobs}
    notes = table["notes"]
    if len(rows) > MOST_LINES:
        notes.append(f"these are the first {MOST_LINES} of {len(rows):,} lines")
    lines: list[Band] = []
    units: dict[str, str] = {}
    colours: dict[str | None, str] = {}
    silent = 0
    for row in rows[:MOST_LINES]:
        ids = [row["id"]] if "id" in row else counted_in(row)
        found = {each: curve for each in ids if (curve := runs.curves(jobs[each], [metric]).get(metric))}
        silent += len(ids) - len(found)
        units |= {curve.unit: each for each, curve in found.items()}
        if found:
            steps, means, deviations, counts = _band(list(found.values()), points)
            lines.append(
                {
                    "label": _label(row, table["params"]),
                    "colour": by and colours.setdefault(canonical(value := row["params"].get(by)), f"{by}={value}"),
                    "is_mean": "id" not in row,
                    "params": row["params"],
                    "jobs": list(found),
                    "steps": steps,
                    "mean": means,
                    "std": deviations,
                    "n": counts,
                }
            )
    labels = Counter(line["label"] for line in lines)
    for line in lines:
        line["label"] += f" {line['jobs'][0][-3:]}" * (labels[line["label"]] > 1)
    if len(units) > 1:
        counted = " and ".join(f"{job} by {unit}" for unit, job in units.items())
        raise UsageError(f"These jobs count `{metric}` in different units: {counted}. Plot them apart.")
    if silent:
        notes.append(f"this leaves out the jobs with no curve of `{metric}`: {silent:,}")
    if any(min(line["n"]) < len(line["jobs"]) > 1 for line in lines):
        notes.append("a mean is dotted where some of its runs have no value")
    return {"metric": metric, "unit": next(iter(units), "step"), "lines": lines, "notes": notes}


def _rows(table: TableView) -> Sequence[JobRow | GroupRow]:
    return table["groups"] or table["jobs"]


def _label(row: JobRow | GroupRow, params: list[str]) -> str:
    values = ", ".join(f"{name}={row['params'][name]}" for name in params if name in row["params"])
    if "id" not in row:
        return values
    return (values or row["name"]) + f" ({row['state']})" * (row["state"] != "succeeded")


def _band(curves: list[Curve], points: int) -> tuple[list[float], list[float | None], list[float | None], list[int]]:
    """Each run is interpolated between its own points, and never beyond its ends or across a NaN."""
    steps = list(map(named_steps, curves))
    if len(curves) == 1:
        kept = list(thinned(curves[0], points))
        grid, columns = [steps[0][n] for n in kept], [[curves[0].values[n] for n in kept]]
    else:
        runs = [
            dict(sorted(dict(zip(at, each.values, strict=True)).items()))
            for at, each in zip(steps, curves, strict=True)
        ]
        grid = sorted(set().union(*runs))
        ends = {end(run) for run in runs for end in (min, max)}
        grid = sorted({*grid[:: math.ceil(len(grid) / points)], *ends})
        columns = [list(_interpolated(list(run), list(run.values()), grid)) for run in runs]
    samples = [list(filter(math.isfinite, values)) for values in zip(*columns, strict=True)]
    spreads = list(map(spread, samples))
    return (
        list(map(whole, grid)),
        [each["mean"] for each in spreads],
        [each["std"] for each in spreads],
        list(map(len, samples)),
    )


def _interpolated(steps: list[float], values: list[float], grid: list[float]) -> Iterator[float]:
    for step in grid:
        after = bisect.bisect_left(steps, step)
        if after < len(steps) and steps[after] == step:
            yield values[after]
        elif 0 < after < len(steps):
            share = (step - steps[after - 1]) / (steps[after] - steps[after - 1])
            yield values[after - 1] * (1 - share) + values[after] * share
        else:
            yield math.nan


def histories(runs: Runs, query: Query) -> HistoryView:
    """Every point of each job that the table's rows hold."""
    table = tabulate(runs, query)
    ids = {job for row in _rows(table) for job in ([row["id"]] if "id" in row else row["jobs"])}
    jobs = [job for job in runs.compared.jobs if job["id"] in ids]
    names = table["metrics"] if query.metrics else ()
    curves = [{name: view(curve, 0) for name, curve in runs.curves(job, names).items()} for job in jobs]
    return {"jobs": jobs, "curves": curves}
