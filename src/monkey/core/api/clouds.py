"""Setting clouds up and taking them down, their prices, and machines made by hand."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Request, Response

from monkey.common.errors import MonkeyError, UsageError
from monkey.core.api.common import LONGEST_WAIT, Given, answer
from monkey.core.launches.registry import Registry
from monkey.core.results.machine_views import MachineViews
from monkey.core.store.job_store import JobStore
from monkey.providers.transport.connection import in_thread
from monkey.spec.job.cloud import TYPES, MachineRequest
from monkey.spec.job.config import Resources
from monkey.spec.providers.provider import ProviderSpec
from monkey.spec.yaml.value import suggest

if TYPE_CHECKING:
    from monkey.providers.cloud.access import Access
    from monkey.providers.cloud.provider import CloudProvider

router = APIRouter(prefix="/v1")


@dataclass
class Draft:
    """A provider that may not be in providers.yml yet."""

    spec: ProviderSpec
    environ: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass
class Removal:
    results: bool = False  # delete those that only the bucket has


@dataclass
class Purchase:
    request: str  # chosen by the client, so that it can safely send this again
    provider: str | None = None
    wish: MachineRequest = field(default_factory=MachineRequest)
    resources: Resources = field(default_factory=Resources)
    idle_timeout: float = 3600
    dry_run: bool = False


@dataclass
class Deletion:
    instances: list[str]
    force: bool = False


@router.post("/clouds/defaults")
async def defaults(registry: Given[Registry], body: Draft) -> Response:
    access = _access(registry, body)
    return answer(await in_thread(lambda: access.backend().defaults()))


@router.post("/clouds/set-up")
async def set_up(registry: Given[Registry], body: Draft) -> Response:
    said = list[str]()
    registry.refuse_to_move_sites([body.spec])
    await in_thread(lambda: _access(registry, body).set_up(said.append))
    if cloud := registry.cloud(body.spec.name):
        await cloud.refresh(log_in=True)
    return answer(said)


@router.get("/clouds/{name}/offers")
async def offers(registry: Given[Registry], name: str) -> Response:
    """Each type with its lowest prices, the cheapest first."""
    types: dict[str, dict[str, Any]] = {}
    for offer in await cloud_named(registry, name).catalog.loaded():
        shown = {key: getattr(offer, key) for key in ("machine_type", "cpus", "memory", "gpus", "gpu_name", "arm")}
        row = types.setdefault(offer.machine_type, {**shown, "spot_price": None, "on_demand_price": None})
        if row[key := "spot_price" if offer.spot else "on_demand_price"] is None:
            row |= {key: offer.price, "priced_on": row.get("priced_on") or offer.priced_on}
    return answer(list(types.values()))


@router.get("/clouds/{name}/results")
async def results(store: Given[JobStore], name: str) -> Response:
    """The jobs whose outputs or logs only the bucket has."""
    return answer(store.history.jobs_with_results_at(name))


@router.post("/clouds/{name}/take-down")
async def take_down(registry: Given[Registry], name: str, body: Removal) -> Response:
    from monkey.providers.cloud import maintenance

    return answer(await maintenance.take_down(cloud_named(registry, name), bucket=body.results))


@router.post("/instances")
async def create(registry: Given[Registry], machine_views: Given[MachineViews], body: Purchase) -> Response:
    """Answers when the machine is up, or else after a while with what it waits for. Then ask again."""
    from monkey.providers.cloud.instances import by_hand

    cloud = cloud_named(registry, body.provider)
    await cloud.catalog.loaded()
    if why := cloud.provisioner.lack(body.wish, body.resources):
        raise UsageError(f"{why}.")
    if body.dry_run:
        return answer({"provider": cloud.spec.name, "offer": cloud.provisioner.quote(body.wish, body.resources)})
    machine = await by_hand.create(cloud, body.request, body.wish, body.resources, body.idle_timeout)
    return answer(machine_views.instance(cloud.spec.name, machine))


@router.post("/instances/delete")
async def delete(request: Request, registry: Given[Registry], body: Deletion) -> Response:
    """Answers with those that are not gone yet."""
    from monkey.providers.cloud.instances import by_hand

    registry.reload()
    owners = {name: cloud for cloud in registry.clouds() for name in cloud.keepers}
    for name in body.instances:
        if name not in owners:
            raise UsageError(f"Monkey has made no machine {name!r} that still exists. See `monkey list instances`.")
        if (launches := owners[name].launches_on(name)) and not body.force:
            job = launches[0].rpartition(".")[0]
            raise MonkeyError(f"{name} runs {job}. With --force its jobs are stopped, and resume on another machine.")
    keepers = [owners[name].keepers[name] for name in body.instances]
    return answer(await by_hand.delete(keepers, "was deleted on request", LONGEST_WAIT * 3))


def _access(registry: Registry, draft: Draft) -> "Access":
    from monkey.providers.cloud.access import Access

    if draft.spec.type not in TYPES:
        raise UsageError(f"{draft.spec.type} is not a cloud.")
    return Access(draft.spec, registry.context, draft.environ)


def cloud_named(registry: Registry, name: str | None) -> "CloudProvider":
    """With no name, the first."""
    registry.reload_or_refuse()
    clouds = {cloud.spec.name: cloud for cloud in registry.clouds()}
    if not clouds:
        raise UsageError("No provider makes machines. Add one with `monkey provider add aws` or `gcp`.")
    if name and name not in clouds:
        raise UsageError(f"There is no cloud provider {name!r}; {suggest(name, clouds)}")
    return clouds[name or next(iter(clouds))]
