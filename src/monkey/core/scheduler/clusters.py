"""Jobs on a cluster: which one is meant, where on it they go, and what their user should know. No I/O."""

from collections.abc import Mapping
from dataclasses import replace

from monkey.common.errors import UsageError
from monkey.common.units import format_money, format_resources, plural
from monkey.core.jobs.model import Allocation, Job, Requirements
from monkey.core.scheduler.fit import Pool, lack, some
from monkey.core.scheduler.room import Quota, Room
from monkey.core.scheduler.usage import Usage
from monkey.providers.provisioning.offers import holds
from monkey.spec.job.cloud import Cluster, Role
from monkey.spec.job.submission import JobSpec
from monkey.spec.yaml.value import suggest


def chosen(spec: JobSpec, pools: Mapping[str, Pool], owner: str) -> Cluster | None:
    """The job's cluster, with its provider. None also if -p or -i sends the job elsewhere."""
    if not (cluster := spec.cluster) or spec.instance:
        return None
    markets = {name: pool.market for name, pool in pools.items() if pool.market}
    if spec.only_providers and not set(spec.only_providers) & set(markets):
        return None
    if cluster.name:
        named = {key: name for name, market in markets.items() for key, each in market.clusters.items() if not each.job}
        if cluster.name not in named:
            advice = suggest(cluster.name, named) if named else "`monkey create cluster` makes one"
            raise UsageError(f"There is no cluster {cluster.name!r}; {advice}")
        provider = named[cluster.name]
    else:
        cluster = replace(cluster, roles=tuple(_installing(role, spec.install) for role in cluster.roles))
        preferred = spec.only_providers or [*(choice.name for choice in spec.providers), *markets]
        provider = cluster.provider or next((name for name in preferred if name in markets), "")
        if provider not in markets:
            raise UsageError(f"A job's own cluster needs {provider or 'a cloud'}. See `monkey provider add`.")
    is_allowed = not spec.only_providers or provider in spec.only_providers
    return replace(cluster, provider=provider, creator="" if cluster.name else owner) if is_allowed else None


def _installing(role: Role, names: tuple[str, ...]) -> Role:
    return replace(role, wish=replace(role.wish, install=tuple(dict.fromkeys([*role.wish.install, *names]))))


def notes_on(needs: Requirements, pool: Pool) -> list[str]:
    """Raises UsageError if a cluster of the job's own could never run it. A named one may yet grow."""
    own, market, members = needs.terms.cluster, pool.market, needs.members
    assert own and market
    cluster = market.clusters.get(own.name, own)
    if unsold := some([why for role in cluster.roles if (why := market.lack(role.wish, role.resources))]):
        raise UsageError(f"{unsold}.")
    if why := shortage(needs, pool):
        if not own.name:
            raise UsageError(f"I{why[1:]}. Ask for less, or change the cluster's file.")
        return [f"I{why[1:]}. It waits until `monkey create cluster {own.name}` has added what it lacks."]
    if len(machines := market.whole(cluster)) < cluster.size:  # the cloud has not answered
        return []
    size, price = f"{plural(cluster.size, 'machine')} on {own.provider}", sum(price for _, price in machines)
    notes = [f"{own.name or 'Its own cluster'} is {size}, at {format_money(price)} an hour."]
    unless = ", unless other jobs use them" if own.name else ""
    if (idle := cluster.size - len(members)) > 0:
        notes.append(f"It leaves {idle} of them idle{unless}. --nodes says how many it gets.")
    if spare := sum(offer.gpus for offer, _ in machines) - sum(each.gpus for each in members):
        notes.append(f"It leaves {plural(spare, 'GPU')} idle{unless}. --gpus says how many it gets on each machine.")
    if absent := [name for name in needs.terms.wish.install if any(name not in r.wish.install for r in cluster.roles)]:
        notes.append(f"job.yml's `install` does nothing on {own.name}, which was made without {', '.join(absent)}.")
    return notes


def shortage(needs: Requirements, pool: Pool) -> str | None:
    """Why its cluster could not run it even if whole and idle."""
    own, market, members = needs.terms.cluster, pool.market, needs.members
    if not (own and market):
        return None
    cluster, called = market.clusters.get(own.name, own), own.name or "its cluster"
    if not 0 < cluster.size <= len(offers := [offer for offer, _ in market.whole(cluster)]):
        return None
    if (gpus := sum(each.gpus for each in members)) > (there := sum(offer.gpus for offer in offers)):
        return f"it wants {plural(gpus, 'GPU')}, and {called} has {there}"
    count = 1 if needs.roles else len(members)  # roles may share a machine
    for wanted in members:
        if (able := sum(holds(offer, wanted) for offer in offers)) < count:
            return (
                f"it needs {plural(count, 'machine')} with {format_resources(**vars(wanted))}, and {called} has {able}"
            )
    return None


def find(job: Job, provider: str, pool: Pool, rooms: dict[str, Room], quota: Quota, usage: Usage) -> Allocation | str:
    """If the cluster has no room and is not whole, its missing machines are planned and added to `rooms`."""
    own, market, wanted = job.needs.terms.cluster, pool.market, job.needs.resources
    assert own and market
    cluster = market.clusters.get(own.name) if own.name else replace(own, name=f"job-{job.serial}", job=job.id)
    if not cluster:
        return f"there is no cluster {own.name} now; create it again, or `monkey move` the job"

    def suitable() -> list[Room]:
        members = (rooms[each.name] for each in market.members(cluster.name) if each.name in rooms)
        return [room for room in members if not lack(job.needs, provider, pool, room.machine)]

    obstacles = [room.obstacle(job.needs) for room in suitable()]
    offers = (market.offer_for(role) for role, _ in market.vacancies(cluster))
    if all(obstacles) and any(not offer or holds(offer, wanted) for offer in offers):
        if why := next((why for name, _, why in job.needs.unfit if name == provider), None):
            return f"a machine of {cluster.name} {why}"
        for planned in market.plan_cluster(cluster):
            if isinstance(planned, str):
                obstacles.append(planned)
            else:
                rooms[planned.name] = Room(quota, planned.machine(), usage)
    if roomy := [room for room in suitable() if not room.obstacle(job.needs)]:  # the head first
        room = min(roomy, key=lambda each: (bool(each.machine.trouble), bool(each.machine.gpus) and not wanted.gpus))
        return replace(room.allocate(job.needs), unready=bool(room.machine.trouble))
    if crowded := suitable():
        min(crowded, key=lambda room: room.shortfall(job.needs)).keep(job)
    unfit = [f"{name} {why}" for _, name, why in job.needs.unfit]
    reasons = [shortage(job.needs, pool), *obstacles, *unfit]
    return some(list(filter(None, reasons))) or f"{cluster.name} has too few machines that can run it"
