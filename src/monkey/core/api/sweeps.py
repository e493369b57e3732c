"""Sweeps, and what is read across jobs: results, curves and what each ran with."""

from dataclasses import dataclass, field, replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from monkey.agent.metrics.names import stand_in_for
from monkey.core.api.common import answer, caller_of, core_of, for_everyone
from monkey.core.api.submission import Submission
from monkey.core.results import comparison, curves, views
from monkey.core.services import admission, bounds, control, reruns
from monkey.core.store.db.schema import jobs, sweeps
from monkey.core.sweeps.views import full_sweep_view, sweep_view
from monkey.providers.transport.connection import in_thread
from monkey.spec.sweeps.plan import Plan, Point, is_sweep

router = APIRouter(prefix="/v1")

Count = Annotated[int, Query(ge=0, le=10**9)]


@dataclass
class SweepSubmission(Submission):
    plan: Plan = field(default_factory=lambda: Plan(0))
    points: list[Point] = field(default_factory=list)


@dataclass
class Rerun:
    request: str
    job: str
    name: str | None = None
    command: list[str] | None = None
    providers: tuple[str, ...] = ()
    instance: str | None = None
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    unpinned: bool = False


@dataclass
class Compared:
    jobs: list[str] = field(default_factory=list)
    project: str | None = None  # with no jobs: one's own newest in this project, and all of their sweeps
    limit: Annotated[int, Field(ge=0, le=10**9)] = 20
    whole: bool = False  # each as `list jobs` gives it, which is far slower


@router.post("/sweeps")
@for_everyone
async def submit_sweep(request: Request, body: SweepSubmission) -> Response:
    bounds.check_sweep(body.plan, body.points)
    core, caller = core_of(request), caller_of(request)
    confidential = body.confidential(caller)
    spec, needs, notes = await admission.check(core, caller, body.spec, confidential)
    needs = replace(needs, terms=replace(needs.terms, sweep_budget=body.plan.budget))
    details = admission.details_of(core, caller, body.request, body.name, body.command, spec, confidential)
    sweep = await core.sweeps.accept(details, body.plan, body.points, needs, notifies=bool(body.notify))
    trials = core.db.ids(jobs.c.sweep == sweep.id)[::-1]
    return answer({"sweep": {**sweep_view(core, sweep), "jobs": trials}, "notes": notes})


@router.get("/sweeps")
@for_everyone
async def list_sweeps(request: Request, limit: Count = 0, mine: bool = False) -> Response:
    core, only = core_of(request), [sweeps.c.owner == caller_of(request).name] * mine
    return answer([sweep_view(core, sweep) for sweep in core.sweeps.find(*only, limit=limit or None)])


@router.get("/thing")
@for_everyone
async def get_job_or_sweep(request: Request, id: str) -> Response:
    core = core_of(request)
    found = core.engine.resolve(id, sweeps=True)
    view = full_sweep_view(core, core.sweeps.get(found)) if is_sweep(found) else views.full_job_view(core, found)
    return answer({**view, "mine": view["owner"] == caller_of(request).name})


@router.post("/results")
@for_everyone
async def results(request: Request, body: Compared) -> Response:
    core = core_of(request)
    references, left_out = control.resolve_all(core, body.jobs), 0
    if not references:
        found, left_out = comparison.newest(core.db, body.project, caller_of(request).name, body.limit)
    elif len(references) == 1 and is_sweep(references[0]):
        found = core.db.results(jobs.c.sweep == references[0])
    else:
        found = core.db.results_of(control.job_ids(core, references))
    compared = comparison.compare(core.db, found)
    if body.whole:
        whole = views.of_jobs(core, [each["id"] for each in found])
        compared.jobs = [{**brief, **view} for brief, view in zip(found, whole, strict=True)]
    return answer({**vars(compared), "left_out": left_out})


@router.get("/curves")
@for_everyone
async def get_curves(
    request: Request, job: str, name: Annotated[list[str] | None, Query()] = None, points: Count = 0
) -> Response:
    """Thinned to about `points` each, if that is given."""
    core = core_of(request)
    found = core.engine.job(core.engine.resolve(job))
    paths, known = curves.paths_of(core.site, found), core.db.details(found.id).metrics if name else {}
    asked = {each: stand_in_for(each, known) for each in name or ()}

    def read() -> Response:
        shown = {}
        for metric, curve in curves.read_curves(paths, {*asked.values()}).items():
            kept = curves.thinned(curve, points)
            steps = [int(step) if step.is_integer() else step for step in map(curve.steps.__getitem__, kept)]
            values = curves.in_json([curve.values[index] for index in kept])
            shown[metric] = {"count": len(curve.values), "unit": curve.unit, "steps": steps, "values": values}
            shown[metric] |= {"source": curve.source, "file": curve.origin or None, "line": curve.line or None}
        return answer({each: shown[metric] for each, metric in asked.items() if metric in shown} if asked else shown)

    return await in_thread(read)


@router.get("/difference")
@for_everyone
async def difference(request: Request, first: str, second: str) -> Response:
    from monkey.core.results.difference import between

    core = core_of(request)
    a, b = (reruns.inputs_of(core, core.engine.resolve(each)) for each in (first, second))
    return await in_thread(lambda: answer(between(core.site.store, a, b)))


@router.post("/reruns")
@for_everyone
async def rerun(request: Request, body: Rerun) -> Response:
    core, caller = core_of(request), caller_of(request)
    original = core.engine.resolve(body.job)
    async with core.keeping_store():
        spec, confidential, notes = await reruns.again(
            core,
            caller,
            original,
            providers=body.providers,
            instance=body.instance,
            secrets=body.secrets,
            unpinned=body.unpinned,
        )
        old = core.db.details(original)
        job_id, more = await admission.submit(
            core, caller, body.request, body.name or old.name, body.command or old.command, spec, confidential,
            params=None if body.command else old.params,
        )  # fmt: skip
    return answer({"job": views.of_jobs(core, [job_id])[0], "notes": notes + more})
