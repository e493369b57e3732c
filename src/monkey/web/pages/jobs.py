"""The list of jobs, and the list of sweeps."""

import math
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from monkey.core import views
from monkey.core.db.schema import sweeps
from monkey.core.sweeps.model import Sweep
from monkey.core.sweeps.views import sweep_view
from monkey.web import search
from monkey.web.hub import Hub, hub_of
from monkey.web.rendering import brief, link, page, query_of
from monkey.web.search import GROUPS, PAGE, Search

router = APIRouter()

_KINDS = ("metric", "param")
_MOST_COLUMNS = 30  # of each kind, unless they are chosen
_MOST_CHOICES = 300
_SWEEPS_A_PAGE = 30


@router.get("/")
async def job_list(
    request: Request, view: Annotated[Search, Depends()], column: Annotated[list[str] | None, Query()] = None
) -> Response:
    hub, view = hub_of(request), replace(view, page=max(1, view.page))
    (ids, counts), projects = await hub.read(lambda db: (view.find(db), search.projects(db)))
    jobs = views.of_jobs(hub.core, ids)
    choices = {kind: _names(jobs, kind, [*(column or ()), view.sort.removeprefix("-")]) for kind in _KINDS}
    columns = [
        (kind, name)
        for kind, names in choices.items()
        for index, name in enumerate(names)
        if (f"{kind}:{name}" in column if column else index < _MOST_COLUMNS)
    ]
    under_way = [pilot.sweep for pilot in hub.core.sweeps.pilots.values()][::-1][:3]
    return page(
        request,
        "jobs.html",
        view=view,
        jobs=jobs,
        total=view.total(counts),
        first=(view.page - 1) * PAGE,
        pages=math.ceil(view.total(counts) / PAGE),
        counts={"": sum(counts.values()), **{name: replace(view, state=name).total(counts) for name in GROUPS}},
        projects=projects,
        providers=list(hub.core.registry.current),
        choices=choices,
        columns=columns,
        cells=[_cells(job, columns) for job in jobs],
        sweeps=await _with_leaders(hub, under_way),
    )


def _names(jobs: list[views.View], kind: str, asked: list[str]) -> list[str]:
    """Those on this page, and any that the address names."""
    named = [each.partition(":")[2] for each in asked if each.startswith(f"{kind}:")]
    found = list(dict.fromkeys(name for job in jobs for name in job[f"{kind}s"]))[:_MOST_CHOICES]
    return list(dict.fromkeys([*found, *named]))


def _cells(job: views.View, columns: list[tuple[str, str]]) -> list[list[str]]:
    """Its metrics, then its parameters. The template would take several times as long over so many."""
    return [[brief(job[f"{kind}s"].get(name)) for of, name in columns if of == kind] for kind in _KINDS]


async def _with_leaders(hub: Hub, found: list[Sweep]) -> list[dict[str, Any]]:
    if not found:
        return []
    leaders = await hub.read(lambda db: [search.leader(db, sweep.id, sweep.plan.goal) for sweep in found])
    return [{**sweep_view(hub.core, sweep), "leader": leader} for sweep, leader in zip(found, leaders, strict=True)]


@router.get("/jobs")
async def jobs_by_name(request: Request) -> Response:
    return RedirectResponse(link("/", **query_of(request)))


@router.get("/sweeps")
async def sweep_list(request: Request, before: Annotated[int, Query(ge=0, lt=2**62)] = 0) -> Response:
    hub = hub_of(request)
    found = hub.core.sweeps.find(*([sweeps.c.serial < before] if before else []), limit=_SWEEPS_A_PAGE + 1)
    older = found[-2].serial if len(found) > _SWEEPS_A_PAGE else None
    shown = await _with_leaders(hub, found[:_SWEEPS_A_PAGE])
    return page(request, "sweeps.html", sweeps=shown, older=older, before=before)
