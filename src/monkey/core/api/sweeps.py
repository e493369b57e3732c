"""Sweeps, and what is read across jobs: results, curves and what each ran with."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from monkey.agent.metrics.names import stand_in_for
from monkey.agent.site.layout import Site
from monkey.core import curves
from monkey.core.api.common import Calling, Given, NamedJob, answer, for_everyone
from monkey.core.auth.team import Caller
from monkey.core.results import tables
from monkey.core.results.job_views import JobViews
from monkey.core.results.sweep_views import SweepViews
from monkey.core.services.admission import Admission
from monkey.core.services.extending import Extender, ExtendRequest
from monkey.core.services.reruns import Rerun, Reruns
from monkey.core.services.submission import SweepSubmission
from monkey.core.store.job_store import JobStore
from monkey.providers.transport.connection import in_thread
from monkey.spec.results.query import Query as TableQuery
from monkey.spec.sweeps.plan import is_sweep
from monkey.spec.views.jobs import JobView
from monkey.spec.views.results import ResultView

router = APIRouter(prefix="/v1")

Count = Annotated[int, Query(ge=0, le=10**9)]


@dataclass
class Compared:
    jobs: list[str] = field(default_factory=list)
    project: str | None = None  # with no jobs: one's own newest in this project, and all of their sweeps
    limit: Annotated[int, Field(ge=0, le=10**9)] = 20
    whole: bool = False  # each as `list jobs` gives it, which is far slower
    query: TableQuery = field(default_factory=TableQuery)


@dataclass
class Plotted(Compared):
    metric: str = ""
    by: str | None = None


@router.post("/sweeps")
@for_everyone
async def submit_sweep(
    store: Given[JobStore],
    sweep_views: Given[SweepViews],
    admission: Given[Admission],
    caller: Calling,
    body: SweepSubmission,
) -> Response:
    sweep_id, notes = await admission.submit_sweep(caller, body)
    sweep = {**sweep_views.brief(sweep_id), "jobs": store.history.trials(sweep_id)}
    return answer({"sweep": sweep, "notes": notes})


@router.post("/sweeps/extend")
@for_everyone
async def extend_sweep(
    sweep_views: Given[SweepViews], extender: Given[Extender], caller: Calling, body: ExtendRequest
) -> Response:
    result = await extender.extend(caller, body)
    sweep = {**sweep_views.brief(result.sweep), "added": result.added, "commands": result.commands}
    return answer({"sweep": sweep, "notes": result.notes})


@router.get("/sweeps")
@for_everyone
async def list_sweeps(
    store: Given[JobStore],
    sweep_views: Given[SweepViews],
    caller: Calling,
    limit: Count = 0,
    mine: bool = False,
    tag: Annotated[list[str] | None, Query()] = None,
) -> Response:
    found = store.history.sweeps(owner=caller.name if mine else None, tags=tag or (), limit=limit or None)
    return answer([sweep_views.brief(sweep.id) for sweep in found])


@router.get("/thing")
@for_everyone
async def get_job_or_sweep(
    store: Given[JobStore], job_views: Given[JobViews], sweep_views: Given[SweepViews], caller: Calling, id: str
) -> Response:
    found = store.resolve(id, sweeps=True)
    view = await sweep_views.full(found) if is_sweep(found) else job_views.full(found)
    return answer({**view, "mine": view["owner"] == caller.name})


def _chosen(store: JobStore, caller: Caller, body: Compared) -> tuple[list[ResultView], int]:
    """The jobs, and how many older ones the project has."""
    references = store.resolve_all(body.jobs)
    if not references:
        return store.history.newest_results(body.project, caller.name, body.limit)
    if len(references) == 1 and is_sweep(references[0]):
        return store.history.results_of_sweep(references[0]), 0
    return store.history.results_of(store.history.with_trials(references)), 0


@router.post("/results")
@for_everyone
async def results(store: Given[JobStore], job_views: Given[JobViews], caller: Calling, body: Compared) -> Response:
    """In their own order, with their last values."""
    found, _ = _chosen(store, caller, body)
    whole = _whole_views(job_views, found, body)
    return answer({"jobs": [{**each, **whole.get(each["id"], {})} for each in found]})


def _whole_views(job_views: JobViews, found: list[ResultView], body: Compared) -> dict[str, JobView]:
    return {each["id"]: each for each in job_views.of_jobs([each["id"] for each in found])} if body.whole else {}


@router.post("/table")
@for_everyone
async def get_table(
    store: Given[JobStore], site: Given[Site], job_views: Given[JobViews], caller: Calling, body: Compared
) -> Response:
    found, left_out = _chosen(store, caller, body)
    runs = tables.gather(store.history, site, found)
    whole = _whole_views(job_views, found, body)

    def read() -> Response:
        table = tables.tabulate(runs, body.query)
        jobs = [{**row, **whole.get(row["id"], {}), "metrics": row["metrics"]} for row in table["jobs"]]
        return answer({**table, "jobs": jobs, "left_out": left_out})

    return await in_thread(read)


@router.post("/bands")
@for_everyone
async def get_bands(store: Given[JobStore], site: Given[Site], caller: Calling, body: Plotted) -> Response:
    runs = tables.gather(store.history, site, _chosen(store, caller, body)[0])
    return await in_thread(lambda: answer(tables.bands(runs, body.query, body.metric, body.by)))


@router.post("/histories")
@for_everyone
async def get_histories(store: Given[JobStore], site: Given[Site], caller: Calling, body: Compared) -> Response:
    runs = tables.gather(store.history, site, _chosen(store, caller, body)[0])
    return await in_thread(lambda: answer(tables.histories(runs, body.query)))


@router.get("/curves")
@for_everyone
async def get_curves(
    job: NamedJob,
    store: Given[JobStore],
    site: Given[Site],
    name: Annotated[list[str] | None, Query()] = None,
    points: Count = 0,
) -> Response:
    """Thinned to about `points` each, if that is given."""
    paths, known = curves.paths_of(site, job), store.details(job.id).metrics if name else {}
    asked = {each: stand_in_for(each, known) for each in name or ()}

    def read() -> Response:
        shown = {key: curves.view(curve, points) for key, curve in curves.read_curves(paths, {*asked.values()}).items()}
        return answer({each: shown[metric] for each, metric in asked.items() if metric in shown} if asked else shown)

    return await in_thread(read)


@router.get("/difference")
@for_everyone
async def difference(
    store: Given[JobStore], site: Given[Site], job_views: Given[JobViews], first: str, second: str
) -> Response:
    from monkey.core.results.difference import between

    ids = [store.resolve(each) for each in (first, second)]
    jobs, specs = list(map(job_views.full, ids)), list(map(job_views.as_it_ran, ids))
    return await in_thread(lambda: answer(between(site.store, jobs, specs)))


@router.post("/reruns")
@for_everyone
async def rerun(job_views: Given[JobViews], reruns: Given[Reruns], caller: Calling, body: Rerun) -> Response:
    job_id, notes = await reruns.submit(caller, body)
    return answer({"job": job_views.of_job(job_id), "notes": notes})
