"""Room for all members of a gang, or for none. Since none holds a part while it waits, no two can deadlock. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from monkey.common.units import plural
from monkey.core.jobs.model import Allocation, Job, Requirements
from monkey.core.scheduler import clusters, default_gpu, fit
from monkey.core.scheduler.fit import Pool
from monkey.core.scheduler.room import Quota, Room
from monkey.core.scheduler.usage import Usage
from monkey.providers.contract import Machine
from monkey.spec.job.config import Resources

Rooms = Mapping[str, dict[str, Room]]
Places = Sequence[tuple[str, str | None]]
FindOne = Callable[[Job, Places, Mapping[str, Pool], Rooms, Usage], Allocation | str]


def find(asked: Job, pools: Mapping[str, Pool], rooms: Rooms, usage: Usage, find_one: FindOne) -> Allocation | str:
    """Rank 0's allocation, with the others' as its peers. They are all on one provider."""
    obstacles = []
    for provider, instance in asked.needs.places:
        pool = pools.get(provider, Pool([]))
        job = default_gpu.job_at(asked, provider, instance, pool)
        if why := _lack(job.needs, provider, instance, pool) or clusters.shortage(job.needs, pool):
            obstacles.append(why)
        elif why := _out_of_reach(job.needs, instance, pool):
            obstacles.append(why)
            if any(machine.connecting for machine in pool.machines):
                break
        elif ahead := next((other for other, where in usage.forming.items() if where == provider), None):
            obstacles.append(f"{provider} is finding room for the members of {ahead}")
        elif isinstance(found := _find_on(job, provider, instance, pools, rooms, usage, find_one), Allocation):
            if pool.capabilities.engine and not pool.capabilities.chaining:
                usage.forming[job.id] = provider
            return found
        else:
            obstacles.append(found)
            if any(machine.connecting for machine in pool.machines):
                break
    return f"waiting for all {len(asked.needs.members)} members at once: {fit.some(obstacles)}"


def _find_on(
    job: Job, provider: str, instance: str | None, pools: Mapping[str, Pool], rooms: Rooms, usage: Usage, find: FindOne
) -> Allocation | str:
    members, pool, here = job.needs.members, pools[provider], rooms[provider]
    apart = not (job.needs.roles or pool.has_engine)
    found: dict[int, Allocation] = {}
    answer: Allocation | str = ""
    for rank in sorted(range(len(members)), key=lambda r: (-members[r].gpus, -members[r].cpus, -members[r].memory)):
        taken = {allocation.instance for allocation in found.values()} if apart else set()
        others = replace(pool, machines=[machine for machine in pool.machines if machine.name not in taken])
        left = {name: room for name, room in here.items() if name not in taken}
        answer = find(
            _alone(job, members[rank]), [(provider, instance)], {**pools, provider: others}, {provider: left}, usage
        )
        here.update(left)  # a cloud may have planned one, which is ordered only if a job starts on it
        if not isinstance(answer, Allocation):
            break
        found[rank] = replace(answer, rank=1)  # so that it is no job yet, for max_jobs
        usage.count(found[rank], +1)
    for allocation in found.values():
        usage.count(allocation, -1)
    if isinstance(answer, Allocation):
        lead, *peers = (replace(found[rank], rank=rank) for rank in range(len(members)))
        return replace(lead, peers=tuple(peers))
    for rank, allocation in found.items():
        if allocation.instance in here:
            here[allocation.instance].keep(_alone(job, members[rank]))
    return f"{provider} has room for {len(found)} ({answer})"


def _alone(job: Job, member: Resources) -> Job:
    return replace(job, needs=replace(job.needs, resources=member, roles=()))


def impossible(needs: Requirements, pools: Mapping[str, Pool]) -> str | None:
    lacks = [_lack(needs, provider, instance, pools.get(provider, Pool([]))) for provider, instance in needs.places]
    if not all(lacks):
        return None
    return f"no provider can run all {len(needs.members)} members: {fit.some(list(filter(None, lacks)))}"


def _lack(needs: Requirements, provider: str, instance: str | None, pool: Pool) -> str | None:
    """What rules the provider out for good."""
    members = needs.members
    for wanted in set(members):
        one = replace(needs, places=((provider, instance),), resources=wanted, roles=())
        if ruled_out := fit.all_lack(one, {provider: pool}):
            return fit.some(ruled_out)
    if pool.max_gpus is not None and sum(each.gpus for each in members) > pool.max_gpus:
        return f"{provider} has max_gpus {pool.max_gpus}"
    if pool.market and not instance:
        is_few = not (needs.roles or needs.terms.cluster) and len(members) > pool.market.max_instances
        return f"{provider} has max_instances {pool.market.max_instances}" if is_few else None
    machines = pool.named(instance)
    if pool.has_engine:
        return None
    if not needs.roles:
        lacks = [fit.lack(replace(needs, resources=members[0]), provider, pool, each) for each in machines]
        others = f" ({fit.some(list(filter(None, lacks)))})" if any(lacks) else ""
        able = lacks.count(None)
        return f"{provider} has only {plural(able, 'machine')} for it{others}" if able < len(members) else None
    if all(machine.cpus and machine.known for machine in machines) and not _fits_when_idle(needs, machines):
        return f"the machines of {provider} are too small for all of its roles together"
    return None


def _out_of_reach(needs: Requirements, instance: str | None, pool: Pool) -> str | None:
    """A host may be down, or a GPU someone else's, for weeks. Idling the other machines would not hurry that."""
    machines = pool.named(instance)
    if pool.market or pool.has_engine:
        return None
    if _fits(needs, [machine for machine in machines if not machine.trouble]):
        return None
    return fit.some([each.trouble for each in machines if each.trouble]) or "other processes hold too many of the GPUs"


def _fits_when_idle(needs: Requirements, machines: list[Machine]) -> bool:
    return _fits(needs, [replace(m, gpus=tuple(replace(gpu, busy=False) for gpu in m.gpus)) for m in machines])


def _fits(needs: Requirements, machines: list[Machine]) -> bool:
    """If none of Monkey's own jobs were running."""
    usage, pool = Usage(), Pool(machines)
    rooms = [Room(Quota("", pool, usage), machine, usage) for machine in pool.machines]
    for wanted in sorted(needs.members, key=lambda each: (-each.gpus, -each.cpus, -each.memory)):
        one = replace(needs, resources=wanted, roles=())
        if not (room := next((room for room in rooms if not room.obstacle(one)), None)):
            return False
        usage.count(room.allocate(one), +1)
        if not needs.roles:
            rooms.remove(room)
    return True
