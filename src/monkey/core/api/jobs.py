"""Submitting jobs, looking at them and changing their course."""

import time
from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from monkey.agent.order import Private
from monkey.core import admission, cleanup, control, views
from monkey.core.api.common import LONGEST_WAIT, answer, core_of
from monkey.core.model import State
from monkey.spec.submission import JobSpec

router = APIRouter(prefix="/v1")


@dataclass
class Submission:
    request: str  # chosen by the client, so that it can safely send this again
    name: str
    command: list[str]
    spec: JobSpec
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    shell: dict[str, str] | None = field(default=None, repr=False)
    dry_run: bool = False


@dataclass
class Action:
    jobs: list[str]
    force: bool = False
    hard: bool = False
    providers: tuple[str, ...] = ()
    instance: str | None = None


@dataclass
class Wait:
    jobs: list[str] | None = None  # None: all
    seconds: float = LONGEST_WAIT


@router.post("/jobs")
async def submit(request: Request, body: Submission) -> Response:
    core, private = core_of(request), Private(body.secrets, body.shell)
    if body.dry_run:
        return answer(await admission.dry_run(core, body.name, body.command, body.spec, private))
    job_id, notes = await admission.submit(core, body.request, body.name, body.command, body.spec, private)
    return answer({"job": views.job_view(core, core.engine.job(job_id), core.db.details(job_id)), "notes": notes})


@router.get("/jobs")
async def list_jobs(
    request: Request,
    state: Annotated[list[State] | None, Query()] = None,
    provider: Annotated[list[str] | None, Query()] = None,
    project: str | None = None,
    limit: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    states = [each.value for each in state or ()]
    return answer(
        views.job_list(core_of(request), limit=limit or None, states=states, providers=provider or [], project=project)
    )


@router.get("/job")
async def get_job(request: Request, job: str) -> Response:
    core = core_of(request)
    return answer(views.full_job_view(core, core.engine.resolve(job)))


@router.post("/actions/{verb}")
async def act(
    request: Request, verb: Literal["cancel", "pause", "resume", "retry", "move", "preempt"], body: Action
) -> Response:
    core = core_of(request)
    job_ids = await control.act(
        core, verb, body.jobs, force=body.force, hard=body.hard, providers=body.providers, instance=body.instance
    )
    return answer(views.of_jobs(core, job_ids))


@router.post("/wait")
async def wait(request: Request, body: Wait) -> Response:
    """The jobs, once all have ended or the time is up."""
    core = core_of(request)
    deadline = time.monotonic() + min(body.seconds, LONGEST_WAIT)
    return answer(views.of_jobs(core, await control.wait(core, body.jobs, deadline)))


@router.post("/remove")
async def remove(request: Request, body: Action) -> Response:
    core = core_of(request)
    job_ids = control.resolve_all(core, body.jobs)
    await cleanup.remove(core, job_ids, force=body.force)
    return answer({"removed": job_ids})
