"""The one request that a page keeps open, to hear that it should look again."""

import hashlib
import time
from typing import TypedDict

from fastapi import APIRouter, Request, Response

from monkey.agent.site.layout import Site
from monkey.core.api import results
from monkey.core.api.common import Given, answer
from monkey.core.jobs.model import Job
from monkey.core.launches.reconciler import Reconciler
from monkey.core.launches.registry import Registry
from monkey.core.results import streams
from monkey.core.store.job_store import JobStore
from monkey.web.assets import BUILD
from monkey.web.hub import Hub

router = APIRouter()
router.add_api_route("/data/stream", results.read_stream)

_LOG_POLL = 0.1
_BUSY, _IDLE = 2, 10  # seconds after which clocks and metrics, which announce nothing, are worth showing again


class LogPart(TypedDict):
    attempt: int
    rank: int
    instance: str
    name: str
    size: int


async def log_parts(registry: Registry, site: Site, job: Job) -> list[LogPart]:
    """The streams that make up its log, in the order in which they are shown."""
    return [
        {
            "attempt": member["attempt"],
            "rank": member["rank"],
            "instance": member["instance"],
            "name": name,
            "size": size,
        }
        for member in await streams.sizes(registry, site, job)
        for name, size in (("notes", member["notes"]), ("log", member["log"]))
    ]


@router.get("/data/news")
async def news(
    request: Request,
    store: Given[JobStore],
    registry: Given[Registry],
    site: Given[Site],
    reconciler: Given[Reconciler],
    hub: Given[Hub],
    unlike: str = "",
    log: str = "",
) -> Response:
    """Given the last answer's `tag`, it waits for a job to change, or for the job named by `log` to print."""
    began = time.monotonic()
    while True:
        job = store.job(log) if log and store.knows(log) else None
        parts = await log_parts(registry, site, job) if job else None
        tag = hashlib.sha256(ascii((hub.mark, parts)).encode()).hexdigest()[:16]
        left = began + (_BUSY if reconciler.open_launches() else _IDLE) - time.monotonic()
        if tag != unlike or left <= 0 or hub.closing.is_set() or await request.is_disconnected():
            return answer({"tag": tag, "mark": hub.mark, "build": BUILD, "now": time.time(), "parts": parts})
        await hub.next_change(_LOG_POLL if job and job.live else left)
