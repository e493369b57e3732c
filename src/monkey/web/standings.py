"""What the page of a sweep or a selection shows of its jobs: their order, those that pass the filters, and the axes."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from monkey.common.abbreviate import names_apart
from monkey.core.results.comparison import Comparison
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Goal
from monkey.spec.views.results import ResultView
from monkey.web import coordinates
from monkey.web.columns import cells, title_of
from monkey.web.filters import Filter, value_of

_BEST = 100
_MATCHES = 1000  # on a page, once there is a filter
_LINES = 400
_COLUMNS = 12  # of parameters, and of metrics


@dataclass
class View:
    metric: str = ""
    best: Literal["highest", "lowest", ""] = ""
    page: int = 1

    def goal(self, compared: Comparison) -> Goal | None:
        goal = compared.goal
        if self.metric and not (goal and goal.metric == self.metric):
            goal = ranking.goal_for(self.metric) if self.metric in compared.metrics else None
        return Goal(goal.metric, self.best == "highest") if goal and self.best else goal


def standings(compared: Comparison, view: View, query: dict[str, list[str]]) -> dict[str, Any]:
    goal, everyone = view.goal(compared), compared.jobs
    ranked = ranking.ranked(everyone, goal) if goal else everyone
    first = goal.metric if goal else next(iter(ranking.measures(compared.metrics)), None)
    metrics = sorted(compared.metrics, key=lambda name: (name != first, name in ranking.COUNTERS))
    varying, constants = ranking.parameters(everyone)
    params = varying[:_COLUMNS]

    titles = {f"param:{name}": name for name in params}
    titles |= {f"metric:{name}": title_of("metric", name, varying) for name in metrics[:1] if params}
    filters = {key: Filter.parse(key, query[key]) for key in titles if key in query}
    matches = [job for job in ranked if all(each.passes(value_of(job, key)) for key, each in filters.items())]
    passing = {job["id"] for job in matches}
    drawn = _lines(matches) + _lines([job for job in ranked if job["id"] not in passing])
    short = names_apart(titles.values(), 24)
    axes = [
        coordinates.axis(key, short[title], [value_of(job, key) for job in ranked]) for key, title in titles.items()
    ]
    for axis in axes:
        axis.draw([value_of(job, axis.key) for job in drawn])

    size = _MATCHES if filters else _BEST
    pages = math.ceil(len(matches) / size)
    number = max(1, min(view.page, pages))
    rows = matches[(number - 1) * size : number * size]
    return {
        "count": len(everyone),
        "counts": Counter(job["state"] for job in everyone),
        "goal": goal,
        "notes": [*compared.warnings, *filter(None, [_goal_note(compared, view), compared.code_note])],
        "marked": bool(compared.code_note),
        "choices": compared.metrics[:300],
        "metrics": {name: title_of("metric", name, varying) for name in metrics[:_COLUMNS]},
        "params": params,
        "unshown": len(varying) - len(params),
        "constants": constants,
        "axes": axes if len(axes) > 1 else [],
        "across": coordinates.lay_out(axes) if axes else [],
        "titles": titles,
        "filters": filters,
        "drawn": drawn,
        "passing": passing,
        "matches": matches,
        "ranks": {job["id"]: place for place, job in enumerate(ranked, 1)} if goal else {},
        "rows": rows,
        "cells": [cells(rows, "metric", metrics[:_COLUMNS]), cells(rows, "param", params)],
        "paging": {"number": number, "size": size, "shown": len(rows), "total": len(matches)},
    }


def _goal_note(compared: Comparison, view: View) -> str | None:
    if not view.metric:
        return compared.goal_note
    return None if view.metric in compared.metrics else f"none of these jobs reported `{view.metric}`"


def _lines(ranked: list[ResultView]) -> list[ResultView]:
    """The best, and some spread evenly over the rest. A long queue would crowd out the trials that have run."""
    begun = [job for job in ranked if job["metrics"] or job["state"] != "queued"] or ranked
    rest = begun[_BEST:]
    return begun[:_BEST] + rest[:: math.ceil(len(rest) / (_LINES - _BEST)) or 1]
