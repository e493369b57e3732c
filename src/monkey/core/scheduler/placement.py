"""Which job starts where, which machines are to be made for that, and why the other jobs wait. No I/O.

`FairShare` puts jobs in order. One that does not fit keeps a place on the machine that is nearest to having room, and
later jobs may use only what it does not need, so small jobs cannot starve a large one.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from monkey.common.units import format_resources
from monkey.core.jobs.model import Allocation, Job, Requirements
from monkey.core.scheduler import buying, default_gpu, fit, gang_placement, shells
from monkey.core.scheduler.fair_share import FairShare
from monkey.core.scheduler.fit import Pool, could_run, has_told, lack, some
from monkey.core.scheduler.queue import Queue
from monkey.core.scheduler.room import Quota, Room
from monkey.core.scheduler.usage import Usage
from monkey.providers.provisioning.market import MachineOrders

__all__ = ["Decision", "Pool", "Usage", "could_run", "impossible", "place"]

_LOOKS_TO_A_ROUND = 50_000  # at a machine, for a job. The core does nothing else meanwhile.


@dataclass
class Decision:
    starts: list[tuple[Job, Allocation]] = field(default_factory=list)
    machines: dict[str, MachineOrders] = field(default_factory=dict)  # by provider; the starts need these
    hopeless: list[tuple[Job, str]] = field(default_factory=list)
    reasons: dict[Requirements, str] = field(default_factory=dict)
    faults: dict[Requirements, Exception] = field(default_factory=dict)  # of placement itself
    forming: dict[str, str] = field(default_factory=dict)  # as in `Usage`
    cut_short: bool = False  # another round must follow


def place(queue: Queue, pools: Mapping[str, Pool], usage: Usage) -> Decision:
    """Its arguments are as they were when it returns or raises. A fault over one job keeps no other from starting."""
    pools = {name: replace(pool, market=pool.market.draft()) if pool.market else pool for name, pool in pools.items()}
    decision, usage = Decision(), usage.draft()
    try:
        _decide(decision, queue, pools, usage)
    finally:
        for job, _ in (*decision.starts, *decision.hopeless):
            queue.add(job)
    taken = [each for _, lead in decision.starts for each in (lead, *lead.peers)]
    for name, pool in pools.items():
        if orders := pool.market and pool.market.orders(each.instance for each in taken if each.provider == name):
            decision.machines[name] = orders
    decision.forming = usage.forming
    return decision


def _decide(decision: Decision, queue: Queue, pools: Mapping[str, Pool], usage: Usage) -> None:
    """Each job that is decided on is taken out of the queue, to uncover the one behind it."""
    rooms = {name: _rooms(name, pool, usage) for name, pool in pools.items()}
    order = FairShare(queue, pools, usage)
    most_starts = _LOOKS_TO_A_ROUND / max(1, sum(map(len, rooms.values())))
    while job := order.next():
        if len(decision.starts) >= most_starts:
            decision.cut_short = True
            break
        try:
            if job.needs.is_gang:
                answer = gang_placement.find(job, pools, rooms, usage, functools.partial(_find, is_member=True))
            else:
                answer = shells.find(job, usage.shells, pools) or _find(job, job.needs.places, pools, rooms, usage)
            hopeless = isinstance(answer, str) and job.needs.unfit and impossible(job.needs, pools)
        except Exception as fault:
            decision.faults[job.needs] = fault
            answer, hopeless = f"the core failed to place it ({fault!r}); monkey.log has the details", None
        if isinstance(answer, Allocation):
            answer = _given_to(job.needs.owner, answer)
            usage.count_all(answer, +1)
            usage.note_start(answer)
            decision.starts.append((job, answer))
        elif hopeless:
            decision.hopeless.append((job, hopeless))
        else:
            decision.reasons[job.needs] = answer
            continue
        queue.discard(job.id)
        if following := queue.first(job.needs):
            order.add(following)


def impossible(needs: Requirements, pools: Mapping[str, Pool]) -> str | None:
    return gang_placement.impossible(needs, pools) if needs.is_gang else fit.impossible(needs, pools)


def _given_to(owner: str, allocation: Allocation) -> Allocation:
    return replace(allocation, owner=owner, peers=tuple(replace(peer, owner=owner) for peer in allocation.peers))


def _rooms(provider: str, pool: Pool, usage: Usage) -> dict[str, Room]:
    quota = Quota(provider, pool, usage)
    return {machine.name: Room(quota, machine, usage) for machine in pool.machines}


def _find(
    asked: Job,
    places: gang_placement.Places,
    pools: Mapping[str, Pool],
    rooms: Mapping[str, dict[str, Room]],
    usage: Usage,
    *,
    is_member: bool = False,
) -> Allocation | str:
    """Where it can start now, or else why it cannot. For a member of a gang, the gang says what it waits for."""
    obstacles: list[str] = []
    crowded: list[tuple[Room, Job]] = []
    wanted = None  # what it asked of the first place that had too little of it
    for provider, instance in places:
        if not (pool := pools.get(provider)):
            obstacles.append(f"provider {provider} is no longer in providers.yml; put it back or `monkey move` the job")
            continue
        job = default_gpu.job_at(asked, provider, instance, pool)
        needs = job.needs
        if pool.market:
            if isinstance(found := buying.find(job, provider, instance, pools, rooms[provider], usage), Allocation):
                return found
            obstacles.append(found)
            wanted = wanted or needs.resources
            continue
        machines = [machine for machine in pool.named(instance) if not lack(needs, provider, pool, machine)]
        ready = [machine for machine in machines if not machine.trouble and has_told(machine, needs.resources)]
        roomy = []
        for machine in machines:
            room = rooms[provider][machine.name]
            if machine.trouble or not (has_told(machine, needs.resources) or machine.facts.get("gpu_trouble")):
                obstacles.append(machine.trouble or f"{machine.name} is starting")
            elif obstacle := room.disk_obstacle(job, ready):
                obstacles.append(obstacle)
            elif obstacle := room.obstacle(needs):
                obstacles.append(obstacle)
                wanted = wanted or needs.resources
                if room.will_clear(needs):
                    crowded.append((room, job))
            else:
                roomy.append(room)
        if roomy:
            return min(roomy, key=lambda room: room.dislike(job)).allocate(needs)
        if any(machine.connecting for machine in machines):
            break  # or the next provider would get it only for having answered first
    if crowded:
        room, job = min(crowded, key=lambda each: each[0].shortfall(each[1].needs))
        room.keep(job)
    if not obstacles:
        return f"{impossible(asked.needs, pools)}; change providers.yml or `monkey move` the job"
    if is_member or not wanted:
        return some(obstacles)
    return f"waiting for {format_resources(**vars(wanted))}: {some(obstacles)}"
