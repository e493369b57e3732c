"""Submitting jobs, looking at them and changing their course."""

import time
from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from monkey.core import admission, cleanup, control, views
from monkey.core.api.common import LONGEST_WAIT, answer, core_of
from monkey.core.control import Action
from monkey.core.model import State
from monkey.core.vault import Confidential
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
    notify: tuple[str, ...] = field(default=(), repr=False)
    dry_run: bool = False

    def confidential(self) -> Confidential:
        return Confidential(self.secrets, self.shell, self.notify)


@dataclass
class Wait:
    jobs: list[str] | None = None  # None: all
    seconds: float = LONGEST_WAIT


@router.post("/jobs")
async def submit(request: Request, body: Submission) -> Response:
    core = core_of(request)
    if body.dry_run:
        return answer(await admission.dry_run(core, body.name, body.command, body.spec))
    job_id, notes = await admission.submit(core, body.request, body.name, body.command, body.spec, body.confidential())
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
    return answer(control.views_of(core, await control.act(core, verb, body)))


@router.post("/wait")
async def wait(request: Request, body: Wait) -> Response:
    """The jobs, once all have ended or the time is up."""
    core = core_of(request)
    deadline = time.monotonic() + min(body.seconds, LONGEST_WAIT)
    return answer(control.views_of(core, await control.wait(core, body.jobs, deadline)))


@router.post("/remove")
async def remove(request: Request, body: Action) -> Response:
    core = core_of(request)
    ids = control.resolve_all(core, body.jobs)
    job_ids = control.job_ids(core, ids)
    await cleanup.remove(core, job_ids, list(set(ids) - set(job_ids)), force=body.force)
    return answer({"removed": job_ids})
