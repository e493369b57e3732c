"""Named clusters."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Response

from monkey.common.errors import MonkeyError, UsageError
from monkey.common.units import format_money, plural
from monkey.core.api.clouds import cloud_named
from monkey.core.api.common import LONGEST_WAIT, Calling, Given, answer, for_everyone
from monkey.core.jobs.model import FINAL
from monkey.core.launches.registry import Registry
from monkey.core.results.machine_views import MachineViews
from monkey.core.store.job_store import JobStore
from monkey.spec.job.cloud import Cluster

if TYPE_CHECKING:
    from monkey.providers.cloud.provider import CloudProvider

router = APIRouter(prefix="/v1")


@dataclass
class Creation:
    request: str  # chosen by the client, which sends this again until the cluster is whole
    cluster: Cluster
    roll_back: bool = True
    dry_run: bool = False


@dataclass
class Deletion:
    name: str
    force: bool = False


@router.get("/clusters")
@for_everyone
async def listing(store: Given[JobStore], registry: Given[Registry], machine_views: Given[MachineViews]) -> Response:
    return answer([_view(store, machine_views, cloud, cluster) for cloud, cluster in _all(registry).values()])


@router.get("/clusters/{name}")
@for_everyone
async def definition(registry: Given[Registry], name: str) -> Response:
    """As it was last created, or null."""
    return answer(_all(registry).get(name, (None, None))[1])


@router.post("/clusters")
async def create(
    store: Given[JobStore],
    registry: Given[Registry],
    machine_views: Given[MachineViews],
    caller: Calling,
    body: Creation,
) -> Response:
    """Answers when it is whole, or else after a while with how far it has got."""
    name = body.cluster.name
    owner, earlier = _all(registry).get(name, (None, None))
    cloud = cloud_named(registry, body.cluster.provider or (owner.spec.name if owner else None))
    if owner and owner is not cloud:
        raise UsageError(f"{name} is on {owner.spec.name}. Delete it first, or choose another name.")
    if any(name in (key, *(each.name for each in one.machines())) for key, one in registry.current.items()):
        raise UsageError(f"{name} is the name of a provider or a machine. Choose another.")
    cluster = replace(body.cluster, provider=cloud.spec.name, creator=earlier.creator if earlier else caller.name)
    await cloud.catalog.loaded()
    for role in cluster.roles:
        if why := cloud.provisioner.lack(role.wish, role.resources):
            raise UsageError(f"For the role `{role.name}`, {why}.")
    if body.dry_run:
        await cloud.clusters.call_the_roll(name)
        return answer({"provider": cloud.spec.name, "plan": _plan(cloud, cluster)})
    is_whole = await cloud.clusters.create(body.request, cluster, roll_back=body.roll_back)
    return answer({**_view(store, machine_views, cloud, cluster), **({} if is_whole else {"state": "starting"})})


@router.post("/clusters/delete")
async def delete(store: Given[JobStore], registry: Given[Registry], body: Deletion) -> Response:
    """Answers with its machines that are not gone yet."""
    if body.name not in (known := _all(registry)):
        raise UsageError(f"There is no cluster {body.name!r}. See `monkey list clusters`.")
    cloud, cluster = known[body.name]
    if cluster.job:
        raise UsageError(f"{cluster.name} is the own cluster of {cluster.job}. Pause or cancel that, and it goes.")
    if (jobs := _jobs(store, cloud, cluster)) and not body.force:
        raise MonkeyError(
            f"{cluster.name} has {plural(len(jobs), 'unfinished job')}, such as {jobs[0]}. With --force they "
            "checkpoint, and wait until you create it again or `monkey move` them."
        )
    return answer(await cloud.clusters.delete(cluster.name, LONGEST_WAIT * 3))


def _all(registry: Registry) -> dict[str, tuple["CloudProvider", Cluster]]:
    registry.reload()
    return {name: (cloud, each) for cloud in registry.clouds() for name, each in cloud.clusters.all().items()}


def _jobs(store: JobStore, cloud: "CloudProvider", cluster: Cluster) -> list[str]:
    """Those that are on it, or are meant for it."""
    there = [launch.rpartition(".")[0] for launch in cloud.clusters.launches(cluster.name)]
    unfinished = (job for job in store.active.values() if job.state not in FINAL)
    named = [job.id for job in unfinished if job.needs.terms.cluster and job.needs.terms.cluster.name == cluster.name]
    return list(dict.fromkeys([*there, *named]))


def _plan(cloud: "CloudProvider", cluster: Cluster) -> list[str]:
    from monkey.providers.cloud import seats

    lines, missing = [], [role for role, _ in seats.vacancies(cloud.book, cluster)]
    for role in cluster.roles:
        offer = cloud.provisioner.quote(role.wish, role.resources)
        lines.append(
            f"{role.name}: {role.count - missing.count(role)} found, {missing.count(role)} to make, as {offer}"
        )
    roles = {role.name: (role.wish.over(cloud.spec.options), role.setup) for role in cluster.roles}
    extra = seats.surplus(cloud.book, cluster)
    for entry in seats.members(cloud.book, cluster.name):
        if entry in extra:
            lines.append(f"{entry.name} is one too many, and goes once its jobs have ended")
        elif entry.seat and roles[entry.seat.role] != (entry.wish, entry.seat.setup):
            lines.append(f"{entry.name} was made to other settings; to replace it, `monkey delete instance` it first")
    price = sum(price for _, price in seats.whole(cloud.provisioner, cluster)) - sum(entry.price for entry in extra)
    return [*lines, f"In all: {format_money(price)} an hour on {cloud.spec.name}"]


def _view(store: JobStore, machine_views: MachineViews, cloud: "CloudProvider", cluster: Cluster) -> dict[str, Any]:
    from monkey.providers.cloud import seats

    keepers = cloud.clusters.keepers(cluster.name)
    up, missing = [each for each in keepers if each.is_up], seats.vacancies(cloud.book, cluster)
    jobs = _jobs(store, cloud, cluster)
    state, reason = "busy" if cloud.clusters.launches(cluster.name) else "idle", None
    if not keepers:
        state = "ending" if cluster.job else "asleep"
    elif missing:
        state, reason = "partial", f"it lacks {', '.join(f'{role.name} {index}' for role, index in missing[:5])}"
    elif late := [each for each in keepers if each not in up]:
        state, reason = "partial" if late[0].entry.ready else "starting", late[0].doing
    elif len(zones := sorted({each.entry.offer.zone for each in keepers})) > 1:
        reason = f"it spans {' and '.join(zones)}, and traffic between zones is billed besides; `zone` prevents that"
    return {
        "name": cluster.name,
        "type": "dedicated" if cluster.job else "named",
        "provider": cloud.spec.name,
        "state": state,
        "reason": reason,
        "size": cluster.size,
        "up": len(up),
        "jobs": jobs,
        "price": sum(each.entry.price for each in keepers),
        "cost": sum(each.entry.cost for each in keepers),
        "idle_timeout": seats.idle_timeout(cloud.provisioner, cluster),
        "creator": cluster.creator,
        "tags": dict(cluster.tags),
        "instances": [machine_views.instance(cloud.spec.name, cloud.machine(each.entry.name)) for each in keepers],
    }
