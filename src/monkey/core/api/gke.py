"""Making, listing and deleting GKE clusters. Each is a Kubernetes provider that has a `gke` key."""

import asyncio
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Response

from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core.api.clouds import Draft
from monkey.core.api.common import Given, answer, for_everyone
from monkey.core.launches.registry import Registry
from monkey.core.store.job_store import JobStore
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
async def plan(registry: Given[Registry], home: Given[Home], body: Wanted) -> Response:
    """Where the cluster is or would be, and what making it would add. Changes nothing."""
    kubernetes.require_client()

    def work() -> dict[str, Any]:
        gke = _open(home, body)
        settings = gke.settle(body.project, body.zone, to_make=bool(body.layout))
        adds = gke.quote(body.layout, registry.context.core_id) if body.layout else []
        return {"settings": settings, "adds": adds, **gke.describe(registry.context.core_id)}

    return answer(await in_thread(work))


@router.post("/create")
async def create(registry: Given[Registry], home: Given[Home], body: Wanted) -> Response:
    """Answers when it is ready, which takes minutes."""
    return answer(await in_thread(lambda: _open(home, body).create(body.layout or Layout(), registry.context.core_id)))


@router.post("/delete")
async def delete(registry: Given[Registry], home: Given[Home], body: Wanted) -> Response:
    return answer(await in_thread(lambda: _open(home, body).delete(registry.context.core_id)))


@router.get("/clusters")
@for_everyone
async def clusters(store: Given[JobStore], registry: Given[Registry], home: Given[Home]) -> Response:
    registry.reload()

    def describe(spec: ProviderSpec) -> dict[str, Any]:
        try:
            found = _open(home, Wanted(spec)).describe(registry.context.core_id)
        except (MonkeyError, Trouble) as error:
            found = {"state": "unknown", "up": 0, "size": 0, "reason": str(error)}
        named = {"name": spec.name, "type": "gke", "provider": spec.name, "gke": spec.options["gke"]}
        return {**named, **dict.fromkeys(("price", "cost", "creator", "reason")), "jobs": jobs[spec.name], **found}

    specs = [each.spec for each in registry.current.values() if "gke" in each.spec.options]
    live = {job.id: job.live.grant.provider for job in store.active.values() if job.live}
    jobs = {spec.name: [job for job, place in live.items() if place == spec.name] for spec in specs}
    return answer(await asyncio.gather(*(in_thread(functools.partial(describe, spec)) for spec in specs)))


def _open(home: Home, wanted: Wanted) -> "Gke":
    return kubernetes.open_gke(home, wanted.spec.options, wanted.environ)
