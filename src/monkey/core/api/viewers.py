"""What `monkey web` and `monkey tensorboard` ask of the core."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, Request, Response

from monkey._errors import MonkeyError
from monkey.agent.browse import event_files, survey
from monkey.core import browse, control
from monkey.core.api.common import answer, core_of
from monkey.core.api.results import Offset
from monkey.core.dashboard import dashboard_of
from monkey.core.model import FINAL
from monkey.providers.contract import Trouble

router = APIRouter(prefix="/v1")


@dataclass
class Opening:
    port: int | None = None
    hosts: list[str] | None = None
    new_token: bool = False
    ticket: bool = False  # also give a token that signs in once


@dataclass
class Watched:
    jobs: list[str]
    known: list[str] = field(default_factory=list)  # jobs that the client has whole, unless they run again


@router.post("/web")
async def open_dashboard(request: Request, body: Opening) -> Response:
    dashboard = dashboard_of(core_of(request))
    opened = await dashboard.open(body.port, body.hosts, new_token=body.new_token)
    return answer({**opened, "ticket": dashboard.ticket() if body.ticket else None})


@router.post("/web/stop")
async def stop_dashboard(request: Request) -> Response:
    await dashboard_of(core_of(request)).turn_off()
    return answer({})


@router.post("/event-files")
async def list_event_files(request: Request, body: Watched) -> Response:
    """Of each job that has started, the size of each of its TensorBoard files."""
    core, at_once = core_of(request), asyncio.Semaphore(8)
    known, active = set(body.known), core.engine.ledger.jobs

    async def describe(job_id: str) -> dict[str, Any]:
        async with at_once:
            job, details = core.engine.job(job_id), core.db.details(job_id)
            facts = {"id": job_id, "name": details.name, "point": details.point, "ended": job.state in FINAL}
            try:
                return {**facts, "files": (await browse.look(core, job_id, event_files))[1], "trouble": None}
            except (Trouble, MonkeyError) as error:
                return {**facts, "files": {}, "trouble": str(error)}

    ids = control.job_ids(core, control.resolve_all(core, body.jobs))
    wanted = [each for each in ids if (active[each].attempts if each in active else each not in known)]
    return answer(await asyncio.gather(*map(describe, wanted)))


@router.get("/output-piece")
async def read_output(request: Request, job: str, file: str, start: Offset) -> Response:
    """Up to a few megabytes of one output."""
    core = core_of(request)
    outputs, _ = await browse.look(core, core.engine.resolve(job), survey, path=file)
    piece = await outputs.read(file, start, start + browse.MOST_READ)
    return Response(piece, media_type="application/octet-stream")
