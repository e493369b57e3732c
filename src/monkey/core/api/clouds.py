"""Setting providers up and taking clouds down, their prices, and machines made by hand."""

import asyncio
from dataclasses import dataclass, field

from fastapi import APIRouter, Response

from monkey.common.errors import MonkeyError, UsageError
from monkey.core.api.common import LONGEST_WAIT, Given, answer
from monkey.core.launches.registry import Registry
from monkey.core.results.machine_views import MachineViews
from monkey.core.store.job_store import JobStore
from monkey.providers import loading
from monkey.providers.contract import Draft
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources
from monkey.spec.views.machines import MachineTypeView

router = APIRouter(prefix="/v1")


@dataclass
class Removal:
    results: bool = False  # delete those that only the bucket has


@dataclass
class Purchase:
    request: str  # chosen by the client, so that it can safely send this again
    provider: str | None = None
    machine: MachineRequest = field(default_factory=MachineRequest)
    resources: Resources = field(default_factory=Resources)
    idle_timeout: float = 3600
    dry_run: bool = False


@dataclass
class Deletion:
    instances: list[str]
    force: bool = False


@router.post("/set-up/{action}")
async def set_up(registry: Given[Registry], action: str, body: Draft) -> Response:
    """Take one of the steps that the provider's type offers. It may take minutes."""
    if not (perform := loading.action_of(body.spec, action)):
        raise UsageError(f"The core knows no step `{action}` for the type {body.spec.type}. Try `monkey core stop`.")
    if loading.capabilities_of(body.spec).makes_machines:
        registry.refuse_to_move_sites([body.spec])
    result = await perform(body, registry.context)
    if body.spec.name in registry.provisioners():  # what it was refused may have been mended
        await registry.get(body.spec.name).refresh(log_in=True)
    return answer(result)


@router.get("/clouds/{name}/offers")
async def offers(registry: Given[Registry], name: str) -> Response:
    """Each type with its lowest prices, the cheapest first."""
    types: dict[str, MachineTypeView] = {}
    for offer in reversed(sold := await registry.chosen_provisioner(name)[1].offers()):
        known = types.get(offer.machine_type)
        types[offer.machine_type] = {
            "machine_type": offer.machine_type,
            "cpus": offer.cpus,
            "memory": offer.memory,
            "gpus": offer.gpus,
            "gpu_name": offer.gpu_name,
            "arm": offer.arm,
            "spot_price": offer.price if offer.spot else known["spot_price"] if known else None,
            "on_demand_price": offer.price if not offer.spot else known["on_demand_price"] if known else None,
            "priced_on": offer.priced_on or (known["priced_on"] if known else ""),
        }
    return answer([types[name] for name in dict.fromkeys(offer.machine_type for offer in sold)])


@router.get("/clouds/{name}/results")
async def results(store: Given[JobStore], name: str) -> Response:
    """The jobs whose outputs or logs only the bucket has."""
    return answer(store.history.jobs_with_results_at(name))


@router.post("/clouds/{name}/take-down")
async def take_down(registry: Given[Registry], name: str, body: Removal) -> Response:
    return answer(await registry.chosen_provisioner(name)[1].take_down(results=body.results))


@router.post("/instances")
async def create(registry: Given[Registry], machine_views: Given[MachineViews], body: Purchase) -> Response:
    """Answers when the machine is up, or else after a while with what it waits for. Then ask again."""
    name, provisioner = registry.chosen_provisioner(body.provider)
    await provisioner.offers()
    if why := provisioner.market().lack(body.machine, body.resources):
        raise UsageError(f"{why}.")
    if body.dry_run:
        return answer({"provider": name, "offer": provisioner.market().quote(body.machine, body.resources)})
    machine = await provisioner.create_instance(body.request, body.machine, body.resources, body.idle_timeout)
    return answer(machine_views.instance(name, machine))


@router.post("/instances/delete")
async def delete(registry: Given[Registry], body: Deletion) -> Response:
    """Answers with those that are not gone yet."""
    registry.reload()
    provisioners = registry.provisioners()
    owners = {instance: name for name, each in provisioners.items() for instance in each.market().rentals}
    for name in body.instances:
        if name not in owners:
            raise UsageError(f"Monkey has made no machine {name!r} that still exists. See `monkey list instances`.")
        if (launches := registry.context.launches_on(owners[name], name)) and not body.force:
            job = launches[0].rpartition(".")[0]
            raise MonkeyError(f"{name} runs {job}. With --force its jobs are stopped, and resume on another machine.")
    deletions = (
        each.delete_instances([name for name in body.instances if owners[name] == provider], LONGEST_WAIT * 3)
        for provider, each in provisioners.items()
    )
    return answer({name: why for left in await asyncio.gather(*deletions) for name, why in left.items()})
