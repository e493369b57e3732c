"""Making, listing and deleting GKE clusters. Each is a Kubernetes provider that has a `gke` key."""

import asyncio
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Request, Response

from monkey.common.errors import MonkeyError
from monkey.core.api.clouds import Draft
from monkey.core.api.common import answer, core_of, for_everyone
from monkey.core.app import Core
from monkey.providers import kubernetes
from monkey.providers.contract import Trouble
from monkey.providers.transport.connection import in_thread
from monkey.spec.providers.gke import Layout
from monkey.spec.providers.provider import ProviderSpec

if TYPE_CHECKING:
    from monkey.providers.cloud.gcp.gke import Gke

router = APIRouter(prefix="/v1/gke")


@dataclass
class Wanted(Draft):
    project: str | None = None
    zone: str | None = None
    layout: Layout | None = None  # None: it is only being joined


@router.post("/plan")
async def plan(request: Request, body: Wanted) -> Response:
    """Where the cluster is or would be, and what making it would add. Changes nothing."""
    kubernetes.require_client()
    core = core_of(request)

    def work() -> dict[str, Any]:
        gke = _open(core, body)
        settings = gke.settle(body.project, body.zone, to_make=bool(body.layout))
        adds = gke.quote(body.layout, core.id) if body.layout else []
        return {"settings": settings, "adds": adds, **gke.describe(core.id)}

    return answer(await in_thread(work))


@router.post("/create")
async def create(request: Request, body: Wanted) -> Response:
    """Answers when it is ready, which takes minutes."""
    core = core_of(request)
    return answer(await in_thread(lambda: _open(core, body).create(body.layout or Layout(), core.id)))


@router.post("/delete")
async def delete(request: Request, body: Wanted) -> Response:
    core = core_of(request)
    return answer(await in_thread(lambda: _open(core, body).delete(core.id)))


@router.get("/clusters")
@for_everyone
async def clusters(request: Request) -> Response:
    core = core_of(request)
    core.registry.reload()

    def describe(spec: ProviderSpec) -> dict[str, Any]:
        try:
            found = _open(core, Wanted(spec)).describe(core.id)
        except (MonkeyError, Trouble) as error:
            found = {"state": "unknown", "up": 0, "size": 0, "reason": str(error)}
        named = {"name": spec.name, "type": "gke", "provider": spec.name, "gke": spec.options["gke"]}
        return {**named, **dict.fromkeys(("price", "cost", "creator", "reason")), "jobs": jobs[spec.name], **found}

    specs = [each.spec for each in core.registry.current.values() if "gke" in each.spec.options]
    live = {job.id: job.live.grant.provider for job in core.engine.ledger.jobs.values() if job.live}
    jobs = {spec.name: [job for job, place in live.items() if place == spec.name] for spec in specs}
    return answer(await asyncio.gather(*(in_thread(functools.partial(describe, spec)) for spec in specs)))


def _open(core: Core, wanted: Wanted) -> "Gke":
    return kubernetes.open_gke(core.home, wanted.spec.options, wanted.environ)
