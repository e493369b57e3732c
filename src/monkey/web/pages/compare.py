"""Many jobs side by side, be they a sweep or a selection; and two in full."""

import math
from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from monkey._errors import UsageError
from monkey.core import control, reruns
from monkey.core.api.common import core_of
from monkey.core.db.rows import Row
from monkey.core.db.schema import jobs
from monkey.core.difference import between
from monkey.core.sweeps.views import sweep_view
from monkey.providers.connection import in_thread
from monkey.spec import ranking
from monkey.spec.sweep import Goal
from monkey.web import charts, coordinates
from monkey.web.hub import hub_of
from monkey.web.pages.job import places
from monkey.web.rendering import link, page, text_of

router = APIRouter()

Best = Literal["highest", "lowest", ""]

_RANKED = 100
_LINES = 400
_COLUMNS = 12  # of parameters, and of metrics
_OTHER_CHARTS = 6
_DIFF_LINES = 5000


@router.get("/sweeps/{sweep}")
async def sweep_page(request: Request, sweep: str, metric: str = "", best: Best = "") -> Response:
    hub = hub_of(request)
    found = hub.core.sweeps.get(hub.core.engine.resolve(sweep, sweeps=True))
    shown = await hub.read(lambda db: _standings(db.results(jobs.c.sweep == found.id), found.plan.goal, metric, best))
    return _page(request, shown, sweep=sweep_view(hub.core, found), places=places(hub.core))


@router.get("/compare")
async def selection(
    request: Request, job: Annotated[list[str] | None, Query()] = None, metric: str = "", best: Best = ""
) -> Response:
    hub = hub_of(request)
    if not job:
        raise UsageError("No jobs are chosen. Tick some in the list of jobs, then choose Compare.")
    ids = control.job_ids(hub.core, control.resolve_all(hub.core, job))
    return _page(request, await hub.read(lambda db: _standings(db.results_of(ids), None, metric, best)))


def _page(request: Request, shown: dict[str, Any], **values: Any) -> Response:
    core = core_of(request)
    overlaid = [each for each in shown["ranked"] if each["metrics"]][: charts.MOST_OVERLAID]
    ids = [each["id"] for each in overlaid]
    stamp = hash(tuple((charts.metric_streams(core, job), job.state) for job in charts.load(core, ids)))
    first, *others = charts.worth_drawing(shown["metrics"], shown["goal"] and shown["goal"].metric) or [""]
    return page(
        request,
        "compare.html",
        labels={each["id"]: _label(each, shown["params"]) for each in overlaid},
        curves=link("/data/curves", job=ids, name=first),
        other_curves=others and link("/data/curves", job=ids, name=others[:_OTHER_CHARTS]),
        stamp=stamp,
        most_overlaid=charts.MOST_OVERLAID,
        **shown,
        **values,
    )


def _label(job: Row, params: list[str]) -> str:
    values = [f"{name}={text_of(job['params'][name])[:20]}" for name in params[:4] if name in job["params"]]
    return " ".join([job["id"][-3:], *(values or [job["name"][:40]])])


def _standings(results: list[Row], planned: Goal | None, metric: str, best: Best) -> dict[str, Any]:
    names = list(dict.fromkeys(name for each in results for name in each["metrics"]))
    goal = planned.among(names) if planned else ranking.guess_goal(names)
    if not (goal and goal.metric in names) or (metric in names and metric != goal.metric):
        goal = ranking.goal_for(metric if metric in names else names[0]) if names else None
    if goal and best:
        goal = Goal(goal.metric, best == "highest")
    ranked = ranking.ranked(results, goal) if goal else results
    params, constants = _parameters(results)
    scored = [each for each in ranked if goal and goal.metric in each["metrics"]] or ranked
    rest = scored[_RANKED:]
    drawn = scored[:_RANKED] + rest[:: math.ceil(len(rest) / (_LINES - _RANKED)) or 1]
    axes = [coordinates.axis(name, [each["params"].get(name) for each in drawn]) for name in params[:_COLUMNS]]
    if goal and axes:
        axes.append(coordinates.axis(goal.metric, [each["metrics"].get(goal.metric) for each in drawn], is_result=True))
    return {
        "count": len(results),
        "counts": Counter(each["state"] for each in results),
        "goal": goal,
        "choices": names[:300],
        "metrics": sorted(names, key=lambda name: not goal or name != goal.metric)[:_COLUMNS],
        "params": params[:_COLUMNS],
        "constants": constants,
        "ranked": ranked[:_RANKED],
        "axes": axes if len(axes) > 1 else [],
        "drawn": drawn,
    }


def _parameters(results: list[Row]) -> tuple[list[str], dict[str, Any]]:
    """The names of those that differ, and the values of those that all share."""
    first = results[0]["params"] if results else {}
    names = dict.fromkeys(name for each in results for name in each["params"])
    varying = [name for name in names if any(each["params"].get(name) != first.get(name) for each in results)]
    return varying, {name: value for name, value in first.items() if name not in varying}


@router.get("/diff")
async def diff(request: Request, job: Annotated[list[str], Query(min_length=2, max_length=2)]) -> Response:
    core = core_of(request)
    ids = [core.engine.resolve(each) for each in job]
    a, b = (reruns.inputs_of(core, each) for each in ids)
    found = await in_thread(lambda: between(core.site.store, a, b))
    names = {**a["metrics"], **b["metrics"]}
    results = {name: [a["metrics"].get(name), b["metrics"].get(name)] for name in names}
    lines = found["code"].split("\n")[:-1]
    cut = len(lines) > _DIFF_LINES
    return page(request, "diff.html", a=a, b=b, found=found, results=results, lines=lines[:_DIFF_LINES], cut=cut)
