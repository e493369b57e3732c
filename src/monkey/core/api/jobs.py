"""Submitting jobs, looking at them and changing their course."""

import time
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from monkey.core.api.common import LONGEST_WAIT, Calling, Given, answer, for_everyone
from monkey.core.auth.rights import Rights
from monkey.core.jobs.model import State
from monkey.core.launches.registry import Registry
from monkey.core.results.job_views import JobViews
from monkey.core.results.sweep_views import SweepViews
from monkey.core.services import dry_run, waiting
from monkey.core.services.admission import Admission
from monkey.core.services.control import Control
from monkey.core.services.disk.cleanup import Cleanup
from monkey.core.services.labels import Labels
from monkey.core.services.submission import Action, Submission
from monkey.core.shutdown import Shutdown
from monkey.core.store import search
from monkey.core.store.job_store import JobStore
from monkey.core.sweeps.manager import Sweeps
from monkey.spec.sweeps.plan import is_sweep
from monkey.spec.views.sweeps import JobOrSweep

router = APIRouter(prefix="/v1")


@dataclass
class Wait:
    jobs: list[str] | None = None  # None: all
    seconds: float = LONGEST_WAIT


@dataclass
class Tagging:
    jobs: list[str]
    tags: list[str]
    remove: bool = False


@dataclass
class Note:
    job: str
    text: str


@router.post("/jobs")
@for_everyone
async def submit(
    job_views: Given[JobViews],
    store: Given[JobStore],
    registry: Given[Registry],
    admission: Given[Admission],
    caller: Calling,
    body: Submission,
) -> Response:
    if body.dry_run:
        spec, needs, notes = await admission.check(caller, body.spec, None)
        return answer({**await dry_run.describe(store, registry, body.name, body.command, spec, needs), "notes": notes})
    job_id, notes = await admission.submit(caller, body)
    return answer({"job": job_views.of_job(job_id), "notes": notes})


@router.get("/jobs")
@for_everyone
async def list_jobs(
    store: Given[JobStore],
    job_views: Given[JobViews],
    caller: Calling,
    state: Annotated[list[State] | None, Query()] = None,
    provider: Annotated[list[str] | None, Query()] = None,
    project: str | None = None,
    owner: str | None = None,
    mine: bool = False,
    limit: Annotated[int, Query(ge=0, le=10**9)] = 0,
    q: str = "",
    tag: Annotated[list[str] | None, Query()] = None,
    since: float | None = None,
) -> Response:
    owner, also = caller.name if mine else owner, search.matching(store.history, q, tag or (), since)
    found = store.history.newest(limit or None, state or (), provider or (), project, owner, also)
    return answer(job_views.of_stored(found))


@router.get("/job")
@for_everyone
async def get_job(store: Given[JobStore], job_views: Given[JobViews], caller: Calling, job: str) -> Response:
    view = job_views.full(store.resolve(job))
    return answer({**view, "mine": view["owner"] == caller.name})


@router.post("/actions/{verb}")
@for_everyone
async def act(
    job_views: Given[JobViews],
    sweep_views: Given[SweepViews],
    control: Given[Control],
    caller: Calling,
    verb: Literal["cancel", "pause", "resume", "retry", "move", "preempt"],
    body: Action,
) -> Response:
    notes = dict[str, list[str]]()
    changed = _views_of(job_views, sweep_views, await control.act(caller, verb, body, notes.__setitem__))
    return answer([{**view, "notes": notes[view["id"]]} if view["id"] in notes else view for view in changed])


@router.post("/tags")
@for_everyone
async def tag(
    job_views: Given[JobViews], sweep_views: Given[SweepViews], labels: Given[Labels], caller: Calling, body: Tagging
) -> Response:
    ids = await labels.tag(caller, body.jobs, body.tags, remove=body.remove)
    return answer(_views_of(job_views, sweep_views, ids))


@router.post("/note")
@for_everyone
async def note(
    job_views: Given[JobViews], sweep_views: Given[SweepViews], labels: Given[Labels], caller: Calling, body: Note
) -> Response:
    return answer(_views_of(job_views, sweep_views, [await labels.note(caller, body.job, body.text)])[0])


@router.post("/wait")
@for_everyone
async def wait(
    store: Given[JobStore],
    shutdown: Given[Shutdown],
    sweeps: Given[Sweeps],
    job_views: Given[JobViews],
    sweep_views: Given[SweepViews],
    caller: Calling,
    body: Wait,
) -> Response:
    """The jobs, once all have ended or the time is up."""
    deadline = time.monotonic() + min(body.seconds, LONGEST_WAIT)
    ids = await waiting.wait(store, shutdown, sweeps, caller.name, body.jobs, deadline)
    return answer(_views_of(job_views, sweep_views, ids))


@router.post("/remove")
@for_everyone
async def remove(
    store: Given[JobStore], rights: Given[Rights], cleanup: Given[Cleanup], caller: Calling, body: Action
) -> Response:
    ids = store.resolve_all(body.jobs)
    rights.require_control(caller, ids)
    job_ids = store.history.with_trials(ids)
    await cleanup.remove(job_ids, list(set(ids) - set(job_ids)), force=body.force)
    return answer({"removed": job_ids})


def _views_of(job_views: JobViews, sweep_views: SweepViews, ids: list[str]) -> list[JobOrSweep]:
    found: dict[str, JobOrSweep] = {view["id"]: view for view in job_views.of_jobs(ids)}
    found |= {each: sweep_views.brief(each) for each in ids if is_sweep(each)}
    return [found[each] for each in ids if each in found]
