"""What `monkey web` and `monkey tensorboard` ask of the core."""

import asyncio
import os
from dataclasses import dataclass, field

from fastapi import APIRouter, Response

from monkey.agent.site.layout import Site
from monkey.common.errors import Forbidden, MonkeyError
from monkey.core import curves
from monkey.core.api.common import Calling, Given, NamedJob, Port, answer, for_everyone
from monkey.core.api.results import Offset
from monkey.core.results import browse
from monkey.core.results.browse import Browser
from monkey.core.services.dashboard import Dashboard
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble
from monkey.spec.views.results import EventFilesView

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
async def open_dashboard(dashboard: Given[Dashboard], caller: Calling, body: Opening) -> Response:
    if not caller.admin and (body.port is not None or body.hosts is not None or body.new_token):
        raise Forbidden("Only an admin of this core can change the dashboard's settings.")
    if not caller.admin and dashboard.was_turned_off:
        raise Forbidden("An admin has turned the dashboard off. Ask one to run `monkey web`.")
    port = await dashboard.open(body.port, body.hosts, new_token=body.new_token)
    access = dashboard.access_for(caller)
    ticket = access.ticket() if body.ticket else None
    return answer({"port": port, "token": access.token, "token_file": dashboard.token_file, "ticket": ticket})


@router.post("/web/stop")
async def stop_dashboard(dashboard: Given[Dashboard]) -> Response:
    await dashboard.turn_off()
    return answer({})


@router.post("/event-files")
@for_everyone
async def list_event_files(
    store: Given[JobStore], site: Given[Site], browser: Given[Browser], body: Watched
) -> Response:
    """Of each job that has started, the size of each of its TensorBoard files."""
    at_once = asyncio.Semaphore(8)
    active = store.active

    async def describe(job_id: str) -> EventFilesView:
        async with at_once:
            job, details, trouble = store.job(job_id), store.details(job_id), None
            try:
                _, found = await browser.look(job_id, browse.Folder.event_files)
            except (Trouble, MonkeyError) as error:
                found, trouble = {}, str(error)
            return {
                "id": job_id,
                "name": details.name,
                "point": details.point,
                "ended_at": job.ended_at,
                "attempts": sum(map(os.path.exists, curves.paths_of(site, job))),
                "files": found,
                "trouble": trouble,
            }

    ids = store.history.with_trials(list(filter(store.knows, body.jobs)))
    wanted = [
        job_id
        for job_id, ended_at in store.history.end_times(ids).items()
        if (active[job_id].attempts if job_id in active else body.known.get(job_id) != ended_at)
    ]
    return answer(await asyncio.gather(*map(describe, wanted)))


@router.get("/output-piece")
@for_everyone
async def read_output(job: NamedJob, browser: Given[Browser], file: str, start: Offset) -> Response:
    """Up to a few megabytes of one output."""
    folder, _ = await browser.look(job.id, lambda folder: folder.listing(file))
    piece = await folder.read(file, start, start + browse.MOST_READ)
    return Response(piece, media_type="application/octet-stream")
