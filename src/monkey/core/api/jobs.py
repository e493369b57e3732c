"""Submitting jobs, looking at them and changing their course."""

import time
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from monkey.core.api.common import LONGEST_WAIT, answer, caller_of, core_of, for_everyone
from monkey.core.api.submission import Submission, accept
from monkey.core.auth import rights
from monkey.core.jobs.model import State
from monkey.core.results import views
from monkey.core.services import cleanup, control, waiting
from monkey.core.services.control import Action

router = APIRouter(prefix="/v1")


@dataclass
class Wait:
    jobs: list[str] | None = None  # None: all
    seconds: float = LONGEST_WAIT


@router.post("/jobs")
@for_everyone
async def submit(request: Request, body: Submission) -> Response:
    return answer(await accept(core_of(request), caller_of(request), body))


@router.get("/jobs")
@for_everyone
async def list_jobs(
    request: Request,
    state: Annotated[list[State] | None, Query()] = None,
    provider: Annotated[list[str] | None, Query()] = None,
    project: str | None = None,
    owner: str | None = None,
    mine: bool = False,
    limit: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    states, owner = [each.value for each in state or ()], caller_of(request).name if mine else owner
    return answer(
        views.job_list(
            core_of(request), limit=limit or None, states=states, providers=provider or [], project=project, owner=owner
        )
    )


@router.get("/job")
@for_everyone
async def get_job(request: Request, job: str) -> Response:
    core = core_of(request)
    view = views.full_job_view(core, core.engine.resolve(job))
    return answer({**view, "mine": view["owner"] == caller_of(request).name})


@router.post("/actions/{verb}")
@for_everyone
async def act(
    request: Request, verb: Literal["cancel", "pause", "resume", "retry", "move", "preempt"], body: Action
) -> Response:
    core, notes = core_of(request), dict[str, list[str]]()
    changed = control.views_of(core, await control.act(core, caller_of(request), verb, body, notes.__setitem__))
    return answer([{**view, "notes": notes[view["id"]]} if view["id"] in notes else view for view in changed])


@router.post("/wait")
@for_everyone
async def wait(request: Request, body: Wait) -> Response:
    """The jobs, once all have ended or the time is up."""
    core = core_of(request)
    deadline = time.monotonic() + min(body.seconds, LONGEST_WAIT)
    return answer(control.views_of(core, await waiting.wait(core, caller_of(request).name, body.jobs, deadline)))


@router.post("/remove")
@for_everyone
async def remove(request: Request, body: Action) -> Response:
    core = core_of(request)
    ids = control.resolve_all(core, body.jobs)
    rights.require_control(core, caller_of(request), ids)
    job_ids = control.job_ids(core, ids)
    await cleanup.remove(core, job_ids, list(set(ids) - set(job_ids)), force=body.force)
    return answer({"removed": job_ids})
