"""Many jobs side by side, be they a sweep or a selection; and two in full."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from monkey.agent.site.layout import Site
from monkey.common.abbreviate import names_apart, numbers_apart
from monkey.common.errors import UsageError
from monkey.core.api.common import Given
from monkey.core.results.comparison import compare
from monkey.core.results.difference import between
from monkey.core.results.job_views import JobViews
from monkey.core.results.machine_views import MachineViews
from monkey.core.results.sweep_views import SweepViews
from monkey.core.store.errors import NotFound
from monkey.core.store.history import History
from monkey.core.store.job_store import JobStore
from monkey.core.store.search import grouped
from monkey.providers.transport.connection import in_thread
from monkey.spec.views.results import ResultView
from monkey.web import charts
from monkey.web.hub import Hub
from monkey.web.rendering import link, page, query_of, text_of
from monkey.web.standings import View, standings

router = APIRouter()

_OTHER_CHARTS = 6
_DIFF_LINES = 5000


@router.get("/sweeps/{sweep}")
async def sweep_page(
    request: Request,
    store: Given[JobStore],
    site: Given[Site],
    sweep_views: Given[SweepViews],
    machine_views: Given[MachineViews],
    hub: Given[Hub],
    sweep: str,
    view: Annotated[View, Depends()],
) -> Response:
    found = store.sweep(store.resolve(sweep, sweeps=True)).id
    about = {"sweep": sweep_views.brief(found), "places": machine_views.places()}
    return await _page(store, site, hub, request, view, lambda history: history.results_of_sweep(found), **about)


@router.get("/compare")
async def selection(
    request: Request,
    store: Given[JobStore],
    site: Given[Site],
    hub: Given[Hub],
    view: Annotated[View, Depends()],
    job: Annotated[list[str] | None, Query()] = None,
) -> Response:
    if not job:
        raise UsageError("No jobs are chosen. Tick some in the list of jobs, then choose Compare.")
    found, gone = [], []
    for reference in job:
        try:
            found.append(store.resolve(reference, sweeps=True))
        except NotFound:
            gone.append(reference)
            if len(gone) == len(job):
                raise
    ids = store.history.with_trials(found)
    return await _page(store, site, hub, request, view, lambda history: history.results_of(ids), gone=gone)


async def _page(
    store: JobStore,
    site: Site,
    hub: Hub,
    request: Request,
    view: View,
    results: Callable[[History], list[ResultView]],
    **values: Any,
) -> Response:
    query = query_of(request)
    shown = await hub.read(lambda history: standings(compare(history, results(history)), view, query))
    overlaid = [each for each in shown["matches"] if each["metrics"]][: charts.MOST_OVERLAID]
    ids = [each["id"] for each in overlaid]
    stamp = hash(tuple((charts.metric_streams(site, job), job.state) for job, _ in store.history.jobs(ids)))
    first, *others = charts.worth_drawing(shown["metrics"], next(iter(shown["metrics"]), None)) or [""]
    return page(
        request,
        "compare.html",
        labels=_labels(overlaid, shown["params"][:4]),
        curves=ids and link("/data/curves", job=ids, name=first),
        other_curves=ids and others and link("/data/curves", job=ids, name=others[:_OTHER_CHARTS]),
        stamp=stamp,
        most_overlaid=charts.MOST_OVERLAID,
        tally=grouped(shown["counts"]),
        **shown,
        **values,
    )


def _labels(overlaid: list[ResultView], params: list[str]) -> dict[str, str]:
    """What stands beside each curve: its job's letters, and its values or else its name."""
    words = {
        job["id"]: [f"{name}={text_of(job['params'][name])}" for name in params if name in job["params"]]
        or [job["name"]]
        for job in overlaid
    }
    short = names_apart(word for each in words.values() for word in each)
    return {job_id: " ".join([job_id[-3:], *(short[word] for word in each)]) for job_id, each in words.items()}


@router.get("/diff")
async def diff(
    request: Request,
    store: Given[JobStore],
    site: Given[Site],
    job_views: Given[JobViews],
    job: Annotated[list[str], Query(min_length=2, max_length=2)],
) -> Response:
    ids = [store.resolve(each) for each in job]
    (a, b), specs = map(job_views.full, ids), list(map(job_views.as_it_ran, ids))
    found = await in_thread(lambda: between(site.store, [a, b], specs))
    names = {**a["metrics"], **b["metrics"]}
    pairs = {name: [a["metrics"].get(name), b["metrics"].get(name)] for name in names}
    results = {name: list(map(numbers_apart(pair).get, pair)) for name, pair in pairs.items()}
    lines = found["code"].split("\n")[:-1]
    cut = len(lines) > _DIFF_LINES
    return page(request, "diff.html", a=a, b=b, found=found, results=results, lines=lines[:_DIFF_LINES], cut=cut)
