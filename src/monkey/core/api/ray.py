"""The dashboards of Ray jobs."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from monkey.core.api.common import Calling, Given, Port, answer, for_everyone
from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Caller
from monkey.core.jobs.model import Job
from monkey.core.services.tunnels import Tunnels
from monkey.core.store.job_store import JobStore

router = APIRouter(prefix="/v1")


@dataclass
class Wanted:
    job: str
    port: Port | None = None


def own_job(store: JobStore, rights: Rights, caller: Caller, reference: str) -> Job:
    """Ray's dashboard runs commands in the job."""
    rights.require_control(caller, [job_id := store.resolve(reference)])
    return store.job(job_id)


@router.post("/ray")
@for_everyone
async def open_tunnel(
    store: Given[JobStore], rights: Given[Rights], tunnels: Given[Tunnels], caller: Calling, body: Wanted
) -> Response:
    return answer(await tunnels.open(own_job(store, rights, caller, body.job), body.port if caller.admin else None))


@router.post("/ray/stop")
@for_everyone
async def close_tunnel(
    store: Given[JobStore], rights: Given[Rights], tunnels: Given[Tunnels], caller: Calling, body: Wanted
) -> Response:
    tunnels.close(own_job(store, rights, caller, body.job))
    return answer({})
