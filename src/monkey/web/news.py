"""The one request that a page keeps open, to hear that it should look again."""

import hashlib
import time
from typing import Any

from fastapi import APIRouter, Request, Response

from monkey.core.api import results
from monkey.core.api.common import answer
from monkey.core.app import Core
from monkey.core.jobs.model import Job
from monkey.core.results import streams
from monkey.web.assets import BUILD
from monkey.web.hub import hub_of

router = APIRouter()
router.add_api_route("/data/stream", results.read_stream)

_LOG_POLL = 0.1
_BUSY, _IDLE = 2, 10  # seconds after which clocks and metrics, which announce nothing, are worth showing again


async def log_parts(core: Core, job: Job) -> list[dict[str, Any]]:
    """The streams that make up its log, in the order in which they are shown."""
    return [
        {**{key: member[key] for key in ("attempt", "rank", "instance")}, "name": name, "size": member[name]}
        for member in await streams.sizes(core, job)
        for name in ("notes", "log")
    ]


@router.get("/data/news")
async def news(request: Request, unlike: str = "", log: str = "") -> Response:
    """Given the last answer's `tag`, it waits for a job to change, or for the job named by `log` to print."""
    hub, began = hub_of(request), time.monotonic()
    core = hub.core
    while True:
        job = core.engine.job(log) if log and core.engine.knows(log) else None
        parts = await log_parts(core, job) if job else None
        tag = hashlib.sha256(ascii((hub.mark, parts)).encode()).hexdigest()[:16]
        left = began + (_BUSY if core.reconciler.controllers else _IDLE) - time.monotonic()
        if tag != unlike or left <= 0 or hub.closing.is_set() or await request.is_disconnected():
            return answer({"tag": tag, "mark": hub.mark, "build": BUILD, "now": time.time(), "parts": parts})
        await hub.next_change(_LOG_POLL if job and job.live else left)
