"""Many jobs side by side, be they a sweep or a selection; and two in full."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from monkey.common.abbreviate import names_apart, numbers_apart
from monkey.common.errors import UsageError
from monkey.core.api.common import core_of
from monkey.core.results.comparison import compare
from monkey.core.results.difference import between
from monkey.core.services import control, reruns
from monkey.core.store.db.database import Database
from monkey.core.store.db.rows import Row
from monkey.core.store.db.schema import jobs
from monkey.core.sweeps.views import sweep_view
from monkey.providers.transport.connection import in_thread
from monkey.web import charts
from monkey.web.hub import hub_of
from monkey.web.pages.job import places
from monkey.web.rendering import link, page, query_of, text_of
from monkey.web.search import grouped
from monkey.web.standings import View, standings

router = APIRouter()

_OTHER_CHARTS = 6
_DIFF_LINES = 5000


@router.get("/sweeps/{sweep}")
async def sweep_page(request: Request, sweep: str, view: Annotated[View, Depends()]) -> Response:
    core = core_of(request)
    found = core.sweeps.get(core.engine.resolve(sweep, sweeps=True))
    about = {"sweep": sweep_view(core, found), "places": places(core)}
    return await _page(request, view, lambda db: db.results(jobs.c.sweep == found.id), **about)


@router.get("/compare")
async def selection(
    request: Request, view: Annotated[View, Depends()], job: Annotated[list[str] | None, Query()] = None
) -> Response:
    core = core_of(request)
    if not job:
        raise UsageError("No jobs are chosen. Tick some in the list of jobs, then choose Compare.")
    found, gone = [], []
    for reference in job:
        try:
            found.append(core.engine.resolve(reference, sweeps=True))
        except UsageError:
            gone.append(reference)
            if len(gone) == len(job):
                raise
    ids = control.job_ids(core, found)
    return await _page(request, view, lambda db: db.results_of(ids), gone=gone)


async def _page(request: Request, view: View, results: Callable[[Database], list[Row]], **values: Any) -> Response:
    core, query = core_of(request), query_of(request)
    shown = await hub_of(request).read(lambda db: standings(compare(db, results(db)), view, query))
    overlaid = [each for each in shown["matches"] if each["metrics"]][: charts.MOST_OVERLAID]
    ids = [each["id"] for each in overlaid]
    stamp = hash(tuple((charts.metric_streams(core, job), job.state) for job in charts.load(core, ids)))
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


def _labels(overlaid: list[Row], params: list[str]) -> dict[str, str]:
    """What stands beside each curve: its job's letters, and its values or else its name."""
    words = {
        job["id"]: [f"{name}={text_of(job['params'][name])}" for name in params if name in job["params"]]
        or [job["name"]]
        for job in overlaid
    }
    short = names_apart(word for each in words.values() for word in each)
    return {job_id: " ".join([job_id[-3:], *(short[word] for word in each)]) for job_id, each in words.items()}


@router.get("/diff")
async def diff(request: Request, job: Annotated[list[str], Query(min_length=2, max_length=2)]) -> Response:
    core = core_of(request)
    ids = [core.engine.resolve(each) for each in job]
    a, b = (reruns.inputs_of(core, each) for each in ids)
    found = await in_thread(lambda: between(core.site.store, a, b))
    names = {**a["metrics"], **b["metrics"]}
    pairs = {name: [a["metrics"].get(name), b["metrics"].get(name)] for name in names}
    results = {name: list(map(numbers_apart(pair).get, pair)) for name, pair in pairs.items()}
    lines = found["code"].split("\n")[:-1]
    cut = len(lines) > _DIFF_LINES
    return page(request, "diff.html", a=a, b=b, found=found, results=results, lines=lines[:_DIFF_LINES], cut=cut)
