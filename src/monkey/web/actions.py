"""The buttons. None takes a command, a path or a secret: a page can only steer what was submitted elsewhere."""

import math
import time
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Depends, Request, Response

from monkey.common.errors import MonkeyError, UsageError
from monkey.core.api import sweeps
from monkey.core.api.common import answer, caller_of, core_of
from monkey.core.services import control
from monkey.web.rendering import VERBS


async def _refuse_if_late(by: float = math.inf) -> None:
    """A click may lie in a buffer while the core or the network is stalled, and its page has said that it failed."""
    if time.time() > by:
        raise MonkeyError("That reached the core too late, so nothing was done. Try again.")


router = APIRouter(dependencies=[Depends(_refuse_if_late)])


@dataclass
class Order:
    jobs: list[str]
    selection: bool = False  # pass over those that it cannot be done to
    provider: str | None = None  # for a move
    instance: str | None = None


@dataclass
class Rerun:
    job: str
    request: str


@router.post("/actions/rerun")
async def rerun(request: Request, body: Rerun) -> Response:
    return await sweeps.rerun(request, sweeps.Rerun(body.request, body.job))


@router.post("/actions/{verb}")
async def act(request: Request, verb: Literal["cancel", "pause", "resume", "retry", "move"], body: Order) -> Response:
    if verb == "move" and not body.provider:
        raise UsageError("Choose where to move it.")
    core, jobs = core_of(request), body.jobs
    if body.selection:  # some may have moved on since they were ticked
        jobs = [each for each in jobs if core.db.state_of(each) in VERBS[verb]]
    action = control.Action(jobs, providers=(body.provider,) if body.provider else (), instance=body.instance)
    return answer({"jobs": await control.act(core, caller_of(request), verb, action)})
