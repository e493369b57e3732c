"""Sweeps, and what is read across jobs: results, curves and what each ran with."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from monkey.agent.metrics.names import stand_in_for
from monkey.agent.site.layout import Site
from monkey.core import curves
from monkey.core.api.common import Calling, Given, NamedJob, answer, for_everyone
from monkey.core.results import comparison
from monkey.core.results.job_views import JobViews
from monkey.core.results.sweep_views import SweepViews
from monkey.core.services.admission import Admission
from monkey.core.services.reruns import Rerun, Reruns
from monkey.core.services.submission import SweepSubmission
from monkey.core.store.job_store import JobStore
from monkey.providers.transport.connection import in_thread
from monkey.spec.sweeps.plan import is_sweep

router = APIRouter(prefix="/v1")

Count = Annotated[int, Query(ge=0, le=10**9)]


@dataclass
class Compared:
    jobs: list[str] = field(default_factory=list)
    project: str | None = None  # with no jobs: one's own newest in this project, and all of their sweeps
    limit: Annotated[int, Field(ge=0, le=10**9)] = 20
    whole: bool = False  # each as `list jobs` gives it, which is far slower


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
    view = sweep_views.full(found) if is_sweep(found) else job_views.full(found)
    return answer({**view, "mine": view["owner"] == caller.name})


@router.post("/results")
@for_everyone
async def results(store: Given[JobStore], job_views: Given[JobViews], caller: Calling, body: Compared) -> Response:
    references, left_out = store.resolve_all(body.jobs), 0
    if not references:
        found, left_out = store.history.newest_results(body.project, caller.name, body.limit)
    elif len(references) == 1 and is_sweep(references[0]):
        found = store.history.results_of_sweep(references[0])
    else:
        found = store.history.results_of(store.history.with_trials(references))
    compared = comparison.compare(store.history, found)
    whole = job_views.of_jobs([each["id"] for each in found]) if body.whole else None
    jobs = [{**brief, **view} for brief, view in zip(found, whole, strict=True)] if whole else found
    return answer({**vars(compared), "jobs": jobs, "left_out": left_out})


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
