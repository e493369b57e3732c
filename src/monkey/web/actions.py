"""The buttons. None takes a command, a path or a secret: a page only steers and labels what was submitted."""

import math
import time
from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter, Depends, Response

from monkey.common.errors import MonkeyError, UsageError
from monkey.core.api import sweeps
from monkey.core.api.common import Calling, Given, answer
from monkey.core.results.job_views import JobViews
from monkey.core.services.control import Control
from monkey.core.services.labels import Labels
from monkey.core.services.reruns import Rerun as RerunRequest
from monkey.core.services.reruns import Reruns
from monkey.core.services.submission import Action
from monkey.core.store.job_store import JobStore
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


@dataclass
class Tagging:
    jobs: list[str]
    tags: list[str]
    remove: bool = False


@dataclass
class Noting:
    job: str
    text: str


@router.post("/actions/tag")
async def tag(labels: Given[Labels], caller: Calling, body: Tagging) -> Response:
    return answer({"jobs": await labels.tag(caller, body.jobs, body.tags, remove=body.remove)})


@router.post("/actions/note")
async def note(labels: Given[Labels], caller: Calling, body: Noting) -> Response:
    return answer({"job": await labels.note(caller, body.job, body.text)})


@router.post("/actions/rerun")
async def rerun(job_views: Given[JobViews], reruns: Given[Reruns], caller: Calling, body: Rerun) -> Response:
    return await sweeps.rerun(job_views, reruns, caller, RerunRequest(body.request, body.job))


@router.post("/actions/{verb}")
async def act(
    store: Given[JobStore],
    control: Given[Control],
    caller: Calling,
    verb: Literal["cancel", "pause", "resume", "retry", "move"],
    body: Order,
) -> Response:
    if verb == "move" and not body.provider:
        raise UsageError("Choose where to move it.")
    jobs = body.jobs
    if body.selection:  # some may have moved on since they were ticked
        jobs = [each for each in jobs if store.state_of(each) in VERBS[verb]]
    action = Action(jobs, providers=(body.provider,) if body.provider else (), instance=body.instance)
    return answer({"jobs": await control.act(caller, verb, action)})
