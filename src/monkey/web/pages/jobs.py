"""The list of jobs, and the list of sweeps."""

import re
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from monkey.core.api.common import Given
from monkey.core.jobs.sweep import Sweep
from monkey.core.launches.registry import Registry
from monkey.core.results.job_views import JobViews
from monkey.core.results.sweep_views import SweepViews
from monkey.core.store import search
from monkey.core.store.history import History
from monkey.core.store.job_store import JobStore
from monkey.core.store.search import PAGE, Search
from monkey.core.store.search.words import BadSearch
from monkey.spec.views.jobs import JobView
from monkey.web.columns import cells, title_of, values_of
from monkey.web.compare.reader import Reader
from monkey.web.hub import Hub
from monkey.web.rendering import link, page, query_of

router = APIRouter()

_KINDS = ("metric", "param")
_MOST_COLUMNS = 30  # of each kind, unless they are chosen
_MOST_CHOICES = 300
_SWEEPS_A_PAGE = 30


@router.get("/")
async def job_list(
    request: Request,
    store: Given[JobStore],
    registry: Given[Registry],
    job_views: Given[JobViews],
    sweep_views: Given[SweepViews],
    hub: Given[Hub],
    reader: Given[Reader],
    view: Annotated[Search, Depends()],
    column: Annotated[list[str] | None, Query()] = None,
) -> Response:
    view = replace(view, page=max(1, view.page), sweep=view.sweep and store.resolve(view.sweep, sweeps=True))
    try:
        (ids, counts), mistake = await hub.read(view.find), None
    except BadSearch as error:
        ids, counts, mistake = [], {}, str(error)
    jobs = job_views.of_jobs(ids)
    sorted_by = re.sub("^rank:", "metric:", view.sort.removeprefix("-"))
    choices = {kind: _names(jobs, kind, [*(column or ()), sorted_by]) for kind in _KINDS}
    shown = {
        kind: [name for name in names if f"{kind}:{name}" in column] if column else names[:_MOST_COLUMNS]
        for kind, names in choices.items()
    }
    under_way = list(store.sweeps.values())[::-1][:3]
    return page(
        request,
        "jobs.html",
        view=view,
        jobs=jobs,
        mistake=mistake,
        sorted_by=sorted_by,
        paging={"number": view.page, "size": PAGE, "shown": len(jobs), "total": view.total(counts)},
        counts={"": sum(counts.values()), **search.grouped(counts)},
        projects=await hub.read(search.projects),
        providers=list(registry.current),
        choices=choices,
        columns={(kind, name): title_of(kind, name, choices["param"]) for kind in _KINDS for name in shown[kind]},
        cells=[cells(jobs, kind, shown[kind]) for kind in _KINDS],
        sweeps=await _with_leaders(sweep_views, reader, under_way),
    )


def _names(jobs: list[JobView], kind: str, asked: list[str]) -> list[str]:
    """Those on this page, and any that the address names."""
    named = [each.partition(":")[2] for each in asked if each.startswith(f"{kind}:")]
    found = list(dict.fromkeys(name for job in jobs for name in values_of(job, kind)))[:_MOST_CHOICES]
    return list(dict.fromkeys([*found, *named]))


async def _with_leaders(sweep_views: SweepViews, reader: Reader, found: list[Sweep]) -> list[dict[str, object]]:
    return [{**sweep_views.brief(sweep.id), "leader": await reader.leader(sweep)} for sweep in found]


@router.get("/jobs")
async def jobs_by_name(request: Request) -> Response:
    return RedirectResponse(link(f"{request.scope['root']}/", **query_of(request)))


@router.get("/sweeps")
async def sweep_list(
    request: Request,
    sweep_views: Given[SweepViews],
    hub: Given[Hub],
    reader: Given[Reader],
    before: Annotated[int, Query(ge=0, lt=2**62)] = 0,
    q: str = "",
    tag: str = "",
) -> Response:
    def find(history: History) -> list[Sweep]:
        limit = None if q else _SWEEPS_A_PAGE + 1
        tagged = history.sweeps(tags=[tag] if tag else [], before=before, limit=limit)
        return [sweep for sweep in tagged if _mentions(sweep, q)][: _SWEEPS_A_PAGE + 1]

    found = await hub.read(find)
    older = found[-2].serial if len(found) > _SWEEPS_A_PAGE else None
    shown = await _with_leaders(sweep_views, reader, found[:_SWEEPS_A_PAGE])
    return page(request, "sweeps.html", sweeps=shown, older=older, before=before, q=q, tag=tag)


def _mentions(sweep: Sweep, words: str) -> bool:
    details = sweep.details
    text = "\n".join([sweep.id, details.name, details.project, *details.tags, details.note or ""]).casefold()
    return all(word in text for word in words.casefold().split())
