"""What `monkey web` and `monkey tensorboard` ask of the core."""

import asyncio
import os
from dataclasses import dataclass, field
from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import select

from monkey.agent.server.browse import event_files, survey
from monkey.common.errors import Forbidden, MonkeyError
from monkey.core.api.common import Port, answer, caller_of, core_of, for_everyone
from monkey.core.api.results import Offset
from monkey.core.daemon.dashboard import dashboard_of
from monkey.core.results import browse, curves
from monkey.core.services import control
from monkey.core.store.db.schema import jobs
from monkey.providers.contract import Trouble

router = APIRouter(prefix="/v1")


@dataclass
class Opening:
    port: Port | None = None
    hosts: list[str] | None = None
    new_token: bool = False
    ticket: bool = False  # also give a token that signs in once


@dataclass
class Watched:
    jobs: list[str]  # whole ids; those that have been removed are passed over
    known: dict[str, float] = field(default_factory=dict)  # jobs that the client has whole, and when they had ended


@router.post("/web")
@for_everyone
async def open_dashboard(request: Request, body: Opening) -> Response:
    dashboard, caller = dashboard_of(core_of(request)), caller_of(request)
    if not caller.admin and (body.port is not None or body.hosts is not None or body.new_token):
        raise Forbidden("Only an admin of this core can change the dashboard's settings.")
    if not caller.admin and dashboard.was_turned_off:
        raise Forbidden("An admin has turned the dashboard off. Ask one to run `monkey web`.")
    port = await dashboard.open(body.port, body.hosts, new_token=body.new_token)
    access = dashboard.access_for(caller)
    ticket = access.ticket() if body.ticket else None
    return answer({"port": port, "token": access.token, "token_file": dashboard.token_file, "ticket": ticket})


@router.post("/web/stop")
async def stop_dashboard(request: Request) -> Response:
    await dashboard_of(core_of(request)).turn_off()
    return answer({})


@router.post("/event-files")
@for_everyone
async def list_event_files(request: Request, body: Watched) -> Response:
    """Of each job that has started, the size of each of its TensorBoard files."""
    core, at_once = core_of(request), asyncio.Semaphore(8)
    active = core.engine.ledger.jobs

    async def describe(job_id: str) -> dict[str, Any]:
        async with at_once:
            job, details = core.engine.job(job_id), core.db.details(job_id)
            facts = {"id": job_id, "name": details.name, "point": details.point, "ended_at": job.ended_at}
            facts["attempts"] = sum(map(os.path.exists, curves.paths_of(core.site, job)))  # that have metrics
            try:
                return {**facts, "files": (await browse.look(core, job_id, event_files))[1], "trouble": None}
            except (Trouble, MonkeyError) as error:
                return {**facts, "files": {}, "trouble": str(error)}

    ids = control.job_ids(core, list(filter(core.engine.knows, body.jobs)))
    wanted = [
        job_id
        for start in range(0, len(ids), 5000)
        for job_id, ended_at in core.db.read(
            select(jobs.c.id, jobs.c.ended_at).where(jobs.c.id.in_(ids[start : start + 5000]))
        )
        if (active[job_id].attempts if job_id in active else body.known.get(job_id) != ended_at)
    ]
    return answer(await asyncio.gather(*map(describe, wanted)))


@router.get("/output-piece")
@for_everyone
async def read_output(request: Request, job: str, file: str, start: Offset) -> Response:
    """Up to a few megabytes of one output."""
    core = core_of(request)
    outputs, _ = await browse.look(core, core.engine.resolve(job), survey, path=file)
    piece = await outputs.read(file, start, start + browse.MOST_READ)
    return Response(piece, media_type="application/octet-stream")
