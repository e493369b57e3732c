"""The one request that a page keeps open, to hear that it should look again."""

import hashlib
import time

from fastapi import APIRouter, Request, Response

from monkey.core.api import results
from monkey.core.api.common import Given, answer
from monkey.core.jobs.model import Job
from monkey.core.launches.reconciler import Reconciler
from monkey.core.results.streams import Logs
from monkey.core.store.job_store import JobStore
from monkey.web.assets import BUILD
from monkey.web.hub import Hub

router = APIRouter()
router.add_api_route("/data/stream", results.read_stream)

_LOG_POLL = 0.1
_BUSY, _IDLE = 2, 10  # seconds after which clocks and metrics, which announce nothing, are worth showing again


async def _log_parts(logs: Logs, job: Job) -> list[dict[str, object]]:
    """The streams that make up its log, in the order in which they are shown."""
    return [
        {"attempt": each["attempt"], "rank": each["rank"], "instance": each["instance"], "name": name, "size": size}
        for each in await logs.sizes(job)
        for name, size in (("notes", each["notes"]), ("log", each["log"]))
    ]


@router.get("/data/news")
async def news(
    logs: Given[Logs],
    request: Request,
    store: Given[JobStore],
    reconciler: Given[Reconciler],
    hub: Given[Hub],
    unlike: str = "",
    log: str = "",
) -> Response:
    """Given the last answer's `tag`, it waits for a job to change, or for the job named by `log` to print."""
    began = time.monotonic()
    while True:
        job = store.job(log) if log and store.knows(log) else None
        parts = await _log_parts(logs, job) if job else None
        tag = hashlib.sha256(ascii((hub.mark, parts)).encode()).hexdigest()[:16]
        left = began + (_BUSY if reconciler.open_launches() else _IDLE) - time.monotonic()
        if tag != unlike or left <= 0 or hub.closing.is_set() or await request.is_disconnected():
            return answer({"tag": tag, "mark": hub.mark, "build": BUILD, "now": time.time(), "parts": parts})
        await hub.next_change(_LOG_POLL if job and job.live else left)
