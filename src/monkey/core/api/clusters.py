"""Clusters of a cloud's machines, and providers that are clusters themselves."""

import asyncio
from dataclasses import dataclass, replace

from fastapi import APIRouter, Response

from monkey.common.errors import MonkeyError, UsageError
from monkey.common.units import format_money, plural
from monkey.core.api.common import LONGEST_WAIT, Calling, Given, answer, for_everyone
from monkey.core.jobs.model import FINAL
from monkey.core.launches.registry import Registry
from monkey.core.results.machine_views import MachineViews
from monkey.core.store.job_store import JobStore
from monkey.providers import loading
from monkey.providers.contract import Draft
from monkey.providers.provisioning.market import Market
from monkey.spec.job.cloud import Cluster
from monkey.spec.views.machines import ClusterView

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
    return answer([_view(store, registry, machine_views, *each) for each in _all(registry).values()])


@router.get("/provider-clusters")
@for_everyone
async def provider_clusters(store: Given[JobStore], registry: Given[Registry]) -> Response:
    """The clusters that Monkey can make and delete as whole providers."""
    registry.reload()
    live = {job.id: job.live.allocation.provider for job in store.active.values() if job.live}
    rows = [
        describe(Draft(each.spec, arguments={"jobs": [job for job in live if live[job] == name]}), registry.context)
        for name, each in registry.current.items()
        if (describe := loading.action_of(each.spec, "describe-cluster"))
    ]
    return answer(list(filter(None, await asyncio.gather(*rows))))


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
    provider, provisioner = registry.chosen_provisioner(body.cluster.provider or (owner.spec.name if owner else None))
    if owner and owner.spec.name != provider:
        raise UsageError(f"{name} is on {owner.spec.name}. Delete it first, or choose another name.")
    if any(name in (key, *(each.name for each in one.machines())) for key, one in registry.current.items()):
        raise UsageError(f"{name} is the name of a provider or a machine. Choose another.")
    cluster = replace(body.cluster, provider=provider, creator=earlier.creator if earlier else caller.name)
    await provisioner.offers()
    for role in cluster.roles:
        if why := provisioner.market().lack(role.wish, role.resources):
            raise UsageError(f"For the role `{role.name}`, {why}.")
    if body.dry_run:
        await provisioner.clusters.check(name)
        return answer({"provider": provider, "plan": _plan(provisioner.market(), cluster)})
    is_whole = await provisioner.clusters.create(body.request, cluster, roll_back=body.roll_back)
    view = _view(store, registry, machine_views, provisioner.market(), cluster)
    return answer(view if is_whole else {**view, "state": "starting"})


@router.post("/clusters/delete")
async def delete(store: Given[JobStore], registry: Given[Registry], body: Deletion) -> Response:
    """Answers with its machines that are not gone yet."""
    if body.name not in (known := _all(registry)):
        raise UsageError(f"There is no cluster {body.name!r}. See `monkey list clusters`.")
    market, cluster = known[body.name]
    if cluster.job:
        raise UsageError(f"{cluster.name} is the own cluster of {cluster.job}. Pause or cancel that, and it goes.")
    if (jobs := _jobs(store, _launches(registry, market, cluster), cluster)) and not body.force:
        raise MonkeyError(
            f"{cluster.name} has {plural(len(jobs), 'unfinished job')}, such as {jobs[0]}. With --force they "
            "checkpoint, and wait until you create it again or `monkey move` them."
        )
    provisioner = registry.provisioners()[market.spec.name]
    return answer(await provisioner.clusters.delete(cluster.name, LONGEST_WAIT * 3))


def _all(registry: Registry) -> dict[str, tuple[Market, Cluster]]:
    registry.reload()
    markets = [each.market() for each in registry.provisioners().values()]
    return {name: (market, cluster) for market in markets for name, cluster in market.clusters.items()}


def _launches(registry: Registry, market: Market, cluster: Cluster) -> list[str]:
    members = (each for each in market.rentals.values() if each.member and each.member.cluster == cluster.name)
    return [launch for each in members for launch in registry.context.launches_on(market.spec.name, each.name)]


def _jobs(store: JobStore, launches: list[str], cluster: Cluster) -> list[str]:
    """Those that are on it, or are meant for it."""
    unfinished = (job for job in store.active.values() if job.state not in FINAL)
    named = [job.id for job in unfinished if job.needs.terms.cluster and job.needs.terms.cluster.name == cluster.name]
    return list(dict.fromkeys([*(launch.rpartition(".")[0] for launch in launches), *named]))


def _plan(market: Market, cluster: Cluster) -> list[str]:
    lines, missing = [], [role for role, _ in market.vacancies(cluster)]
    for role in cluster.roles:
        offer, to_make = market.quote(role.wish, role.resources), missing.count(role)
        lines.append(f"{role.name}: {role.count - to_make} found, {to_make} to make, as {offer}")
    roles = {role.name: (market.completed(role.wish), role.setup) for role in cluster.roles}
    extra = market.surplus(cluster)
    for each in market.members(cluster.name):
        if each in extra:
            lines.append(f"{each.name} is one too many, and goes once its jobs have ended")
        elif each.member and roles[each.member.role] != (each.request, each.member.setup):
            lines.append(f"{each.name} was made to other settings; to replace it, `monkey delete instance` it first")
    price = sum(price for _, price in market.whole(cluster)) - sum(each.price for each in extra)
    return [*lines, f"In all: {format_money(price)} an hour on {market.spec.name}"]


def _view(store: JobStore, registry: Registry, views: MachineViews, market: Market, cluster: Cluster) -> ClusterView:
    provider, members = market.spec.name, market.members(cluster.name)
    machines = {machine.name: machine for machine in registry.get(provider).machines()}
    late = [each for each in members if machines[each.name].trouble]
    launches = _launches(registry, market, cluster)
    state, reason = "busy" if launches else "idle", None
    if not members:
        state = "ending" if cluster.job else "asleep"
    elif missing := market.vacancies(cluster):
        state, reason = "partial", f"it lacks {', '.join(f'{role.name} {index}' for role, index in missing[:5])}"
    elif late:
        state, reason = "partial" if late[0].ready else "starting", machines[late[0].name].trouble
    elif len(zones := sorted({each.offer.zone for each in members})) > 1:
        reason = f"it spans {' and '.join(zones)}, and traffic between zones is billed besides; `zone` prevents that"
    return {
        "name": cluster.name,
        "type": "dedicated" if cluster.job else "named",
        "provider": provider,
        "state": state,
        "reason": reason,
        "size": cluster.size,
        "up": len(members) - len(late),
        "jobs": _jobs(store, launches, cluster),
        "price": sum(each.price for each in members),
        "cost": sum(each.cost for each in members),
        "idle_timeout": market.idle_timeout(cluster),
        "creator": cluster.creator,
        "tags": dict(cluster.tags),
        "instances": [views.instance(provider, machines[each.name]) for each in members],
    }
