"""What takes the disk."""

from fastapi import APIRouter, Request, Response

from monkey.core.api.common import answer, core_of
from monkey.core.services import disk_use

router = APIRouter(prefix="/v1")


@router.get("/storage")
async def storage(request: Request) -> Response:
    core = core_of(request)
    return answer({"sites": await disk_use.of_sites(core), "jobs": disk_use.of_largest_jobs(core)})
