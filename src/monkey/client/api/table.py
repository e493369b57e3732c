"""Results and histories as flat rows."""

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from monkey.client.api.handle import Handle
from monkey.client.connection.client import Client
from monkey.common.errors import UsageError
from monkey.spec.results.flat import by_step, flat_columns, heading_of
from monkey.spec.results.values import typed
from monkey.spec.views.results import HistoryView, TableView

Names = str | Iterable[str]
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def table(
    *jobs: str | Handle | Iterable[str | Handle],
    history: bool = False,
    at: str | None = None,
    mean_over: Names = (),
    best_over: Names = (),
    metrics: Names = (),
    metric: Names = (),
    sort: str | None = None,
    reverse: bool = False,
    num_jobs: int | None = None,
) -> list[dict[str, Any]]:
    """The rows of `monkey compare`, best first, for `pandas.DataFrame`. The keywords are that command's options.

    A row has a key for each parameter and each metric. With `mean_over` it has `n`, and `NAME_mean` and `NAME_std`
    for each metric. With `history` there is a row for each step of each job. The command's notes become warnings.
    """
    ids = [str(job) for each in jobs for job in ([each] if isinstance(each, str | Handle) else each)]
    if not ids:
        raise UsageError('Name the jobs or sweeps, as in monkey.table("qra").')
    query = {
        "at": at,
        "mean_over": _listed(mean_over),
        "best_over": _listed(best_over),
        "metrics": [*_listed(metrics), *_listed(metric)],
        "sort": sort,
        "reverse": reverse,
    }
    if history:
        return list(_steps(Client().post("histories", jobs=ids, query=query)))
    found: TableView = Client().post("table", jobs=ids, query=query)
    for note in [*found["mark_notes"], *found["notes"]]:
        warnings.warn(note, stacklevel=2)
    return _rows(found)[: num_jobs or None]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _rows(found: TableView) -> list[dict[str, Any]]:
    """Unlike a printed table, they have the parameters that all share too."""
    for row in (*found["groups"], *found["jobs"]):
        row["params"] = {name: typed(value) for name, value in row["params"].items()}
    names = [name for row in (*found["groups"], *found["jobs"]) for name in row["params"]]
    found["params"] = list(dict.fromkeys([*found["params"], *names]))
    columns = flat_columns(found, number=_number)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _number(value: object) -> object:
    return _NOT_FINITE[value] if isinstance(value, str) else value


def _steps(found: HistoryView) -> Iterator[dict[str, Any]]:
    facts = ("id", "name", "state", "unit", "step")
    names = {name: f"metrics.{name}" if name in facts else name for curves in found["curves"] for name in curves}
    for job, curves in zip(found["jobs"], found["curves"], strict=True):
        params = {heading_of(name, [*facts, *names]): typed(value) for name, value in job["params"].items()}
        shared = {"id": job["id"], "name": job["name"], "state": job["state"], **params}
        for unit, step, values in by_step(list(curves.values())):
            points = {names[name]: _number(value) for name, value in zip(curves, values, strict=True)}
            yield {**shared, "unit": unit, "step": step, **dict.fromkeys(names.values()), **points}
