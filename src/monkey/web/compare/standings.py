"""A board as its page shows it: one page of rows, the axes, and what the controls offer."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from monkey.common.abbreviate import names_apart
from monkey.spec.results.sheet import sheet_of
from monkey.spec.sweeps import ranking
from monkey.spec.views.jobs import Params
from monkey.spec.views.results import GoalView, GroupRow, JobRow, TableView
from monkey.web.columns import cells, title_of
from monkey.web.compare import coordinates
from monkey.web.compare.board import Board, Field
from monkey.web.compare.filters import value_of
from monkey.web.compare.view import View
from monkey.web.rendering import text_of

_BEST = 100
_MATCHES = 1000  # on a page, once there is a filter
_LINES = 400
_CHOICES = 300
_LABELLED = 4  # parameters, beside a curve


def standings(board: Board, view: View) -> dict[str, Any]:
    field, table, everyone = board.field, board.table, board.everyone.compared.jobs
    varying, constants = ranking.parameters(everyone)
    order = table["order"] or field.table["order"]
    return {
        "count": len(everyone),
        "counts": Counter(job["state"] for job in everyone),
        "goal": order and {"metric": order["metric"], "maximize": order["maximize"] != board.query.reverse},
        "at": _at(table["goal"] or field.table["goal"]),
        "moments": _moments(field.names[:_CHOICES]),
        "notes": table["notes"],
        "mark_notes": table["mark_notes"],
        "marked": table["mixed_code"],
        "choices": field.names[:_CHOICES],
        "metrics": {name: title_of("metric", name, varying) for name in board.query.metrics},
        "params": field.params,
        "varying": varying[:_CHOICES],
        "constants": constants,
        "filters": field.filters,
        "matches": field.matches,
        **_coordinates(field, table["groups"]),
        **_leaderboard(board, view.page),
    }


def _at(goal: GoalView | None) -> str:
    return f"{'max' if goal['maximize'] else 'min'}:{goal['metric']}" if goal and goal.get("best") else "last"


def _moments(names: list[str]) -> dict[str, str]:
    """The values of --at, with their words. Nobody wants the step of the highest loss."""
    found, measures = {"last": "at the last step"}, ranking.measures(names)
    for name in (each for each in names if each not in ranking.COUNTERS):
        for maximize in [ranking.goal_for(name).maximize] if name in measures else [True, False]:
            found[f"{'max' if maximize else 'min'}:{name}"] = f"at the {'highest' if maximize else 'lowest'} {name}"
    return found


def _leaderboard(board: Board, page: int) -> dict[str, Any]:
    field, table = board.field, board.table
    size, total = _MATCHES if field.filters else _BEST, len(table["groups"] or table["jobs"])
    number = max(1, min(page, math.ceil(total / size)))
    start = (number - 1) * size
    shown: TableView = {**table, "jobs": table["jobs"][start : start + size]}
    columns, groups = sheet_of(shown).columns, table["groups"][start : start + size]
    for column in columns if groups else ():  # A mean's digits, and which is best, depend on all the rows.
        column.cells = column.cells[start : start + size]
    ranked = table["jobs"] if board.query.best_over else field.table["jobs"]
    return {
        "rows": shown["jobs"],
        "groups": [(group_key(row["params"]), row) for row in groups],
        "columns": [each for each in columns if groups or each.is_numeric or each.heading == "AT"],
        "cells": [cells(shown["jobs"], "param", field.params)],
        "ranks": {job["id"]: place for place, job in enumerate(ranked, 1)} if table["order"] else {},
        "paging": {"number": number, "size": size, "shown": len(groups or shown["jobs"]), "total": total},
    }


def _coordinates(field: Field, groups: list[GroupRow]) -> dict[str, Any]:
    ranked, params = field.table["jobs"], field.params
    titles = {f"param:{name}": name for name in params}
    titles |= {f"metric:{name}": title_of("metric", name, params) for name in field.names[:1] if params}
    passing = {job["id"] for job in field.matches}
    drawn = _lines(field.matches) + _lines([job for job in ranked if job["id"] not in passing])
    short = names_apart(titles.values(), 24)
    axes = [
        coordinates.axis(key, short[title], [value_of(job, key) for job in ranked]) for key, title in titles.items()
    ]
    for axis in axes:
        axis.draw([value_of(job, axis.key) for job in drawn])
    return {
        "axes": axes if len(axes) > 1 else [],
        "across": coordinates.lay_out(axes) if axes else [],
        "titles": titles,
        "drawn": drawn,
        "passing": passing,
        "group_of": {job: key for row in groups for key in [group_key(row["params"])] for job in row["jobs"]},
    }


def _lines(ranked: list[JobRow]) -> list[JobRow]:
    """The best, and some spread evenly over the rest. A long queue would crowd out the trials that have run."""
    begun = [job for job in ranked if job["metrics"] or job["state"] != "queued"] or ranked
    rest = begun[_BEST:]
    return begun[:_BEST] + rest[:: math.ceil(len(rest) / (_LINES - _BEST)) or 1]


def group_key(params: Params) -> str:
    """What ties a group's row to its band and its lines, however its jobs change."""
    return "group-" + hashlib.sha256(ascii(sorted(params.items())).encode()).hexdigest()[:12]


def labels(rows: Sequence[JobRow | GroupRow], params: list[str]) -> dict[str, str]:
    """What stands beside each curve: a job's letters, and the row's values or else its name."""
    words = [
        [f"{name}={text_of(row['params'][name])}" for name in params[:_LABELLED] if name in row["params"]]
        or [row["name"] if "id" in row else "mean"]
        for row in rows
    ]
    short = names_apart(word for each in words for word in each)
    found: dict[str, str] = {}
    for row, each in zip(rows, words, strict=True):
        text = " ".join(short[word] for word in each)
        found |= {row["id"]: f"{row['id'][-3:]} {text}"} if "id" in row else {group_key(row["params"]): text}
    return found
