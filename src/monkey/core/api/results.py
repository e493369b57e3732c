"""Logs, outputs, and what jobs use of their machines."""

import hashlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from monkey.agent.site.layout import Site
from monkey.common.errors import UsageError
from monkey.core.api.common import LONGEST_WAIT, Calling, Given, NamedJob, answer, for_everyone
from monkey.core.auth.rights import Rights
from monkey.core.launches.store_lock import StoreLock
from monkey.core.results import top
from monkey.core.results.outputs import Choice, Lost, Outputs
from monkey.core.results.streams import Logs
from monkey.core.shutdown import Shutdown
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble

router = APIRouter(prefix="/v1")

Offset = Annotated[int, Query(ge=0, lt=2**62)]


@dataclass
class Selection:
    job: str
    include: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    attempt: int | None = None
    checkpoint: int | None = None


@router.get("/streams")
@for_everyone
async def list_streams(
    logs: Given[Logs], store: Given[JobStore], shutdown: Given[Shutdown], job: str, unlike: str | None = None
) -> Response:
    """The job's state and the length of its logs. Given the last answer's `tag`, it waits for a different one."""
    began = time.monotonic()
    job_id = store.resolve(job)
    while True:
        current = await store.stored(job_id) or store.job(job_id)
        status = {
            "id": job_id,
            "state": current.state.value,
            "reason": store.reason(current),
            "exit_code": current.exit_code,
            "ended": {attempt.number: attempt.reason for attempt in current.attempts if attempt.outcome},
            "ranks": len(current.needs.members),
            "members": await logs.sizes(current),
        }
        tag = hashlib.sha256(ascii(status).encode()).hexdigest()[:16]
        waited = time.monotonic() - began
        if tag != unlike or waited > LONGEST_WAIT or shutdown.is_set():
            return answer({**status, "tag": tag})
        if store.active.get(job_id, current) is current:
            await store.next_change(job_id, min(0.2, 0.02 + waited / 10))


@router.get("/stream")
@for_everyone
async def read_stream(
    logs: Given[Logs],
    rights: Given[Rights],
    caller: Calling,
    job: NamedJob,
    attempt: int,
    rank: int,
    name: Literal["log", "notes"],
    start: Offset,
    end: Offset,
) -> Response:
    if name == "log":
        rights.require_log(caller, job.id)
    if not (found := job.attempt(attempt)):
        raise UsageError(f"{job.id} has no attempt {attempt}.")
    pieces = logs.read(job.launch_of(found, rank), (attempt, rank, name), start, end)
    first = await anext(pieces, b"")  # before the headers, so that trouble can still be told as an error
    if len(first) >= end - start:
        return Response(first, media_type="application/octet-stream")

    async def body() -> AsyncIterator[bytes]:
        yield first
        try:
            async for piece in pieces:
                yield piece
        except Trouble:
            return  # the client asks for the rest, and hears why then

    return StreamingResponse(body(), media_type="application/octet-stream")


@router.get("/top")
@for_everyone
async def get_top(
    store: Given[JobStore], logs: Given[Logs], site: Given[Site], job: Annotated[list[str] | None, Query()] = None
) -> Response:
    return answer(await top.rows(store, logs, site, job or ()))


@router.post("/output")
@for_everyone
async def get_output(
    store: Given[JobStore], lock: Given[StoreLock], outputs: Given[Outputs], body: Selection
) -> Response:
    job_id = store.resolve(body.job)
    async with lock.held():
        choice = Choice(body.attempt, body.checkpoint)
        try:
            snapshot, earlier = await outputs.fetch(job_id, body.include, body.exclude, choice)
        except Lost as lost:
            return answer({"snapshot": lost.rest, "earlier": {}, "lost": str(lost)})
        return answer({"snapshot": snapshot, "earlier": earlier})
