"""The buttons. None takes a command, a path or a secret: a page can only steer what was submitted elsewhere."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Request, Response

from monkey._errors import UsageError
from monkey.core import control
from monkey.core.api import sweeps
from monkey.core.api.common import answer, core_of

router = APIRouter()


@dataclass
class Order:
    jobs: list[str]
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
    action = control.Action(body.jobs, providers=(body.provider,) if body.provider else (), instance=body.instance)
    return answer({"jobs": await control.act(core_of(request), verb, action)})
