"""Which job starts where, and why the others wait. No I/O.

`turns` puts jobs in order. One that does not fit keeps a place on the machine that is nearest to having room, and
later jobs may use only what it does not need, so small jobs cannot starve a large one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from monkey.common.units import format_resources
from monkey.core.jobs.model import Allocation, Job, Requirements
from monkey.core.scheduler import buying, default_gpu, fit, gang_placement
from monkey.core.scheduler.fair_share import FairShare
from monkey.core.scheduler.fit import Pool, could_run, has_told, lack, some
from monkey.core.scheduler.queue import Queue
from monkey.core.scheduler.room import Quota, Room
from monkey.core.scheduler.usage import Usage

__all__ = ["Decision", "Pool", "Usage", "could_run", "impossible", "place"]

_LOOKS_TO_A_ROUND = 50_000  # at a machine, for a job. The core does nothing else meanwhile.


@dataclass
class Decision:
    starts: list[tuple[Job, Allocation]] = field(default_factory=list)
    hopeless: list[tuple[Job, str]] = field(default_factory=list)
    reasons: dict[Requirements, str] = field(default_factory=dict)
    cut_short: bool = False  # another round must follow


def place(queue: Queue, pools: Mapping[str, Pool], usage: Usage) -> Decision:
    """Takes the jobs that it decides on out of `queue`. `usage` is as it was when this returns."""
    rooms, decision = {name: _rooms(name, pool, usage) for name, pool in pools.items()}, Decision()
    turns = FairShare(queue, pools, usage)
    most_starts = _LOOKS_TO_A_ROUND / max(1, sum(map(len, rooms.values())))
    while job := turns.next():
        if len(decision.starts) >= most_starts:
            decision.cut_short = True
            break
        if job.needs.is_gang:
            answer = gang_placement.find(job, pools, rooms, usage, _find)
        else:
            answer = _find(job, job.needs.places, pools, rooms, usage)
        if isinstance(answer, Allocation):
            answer = _given_to(job.needs.owner, answer)
            usage.count_all(answer, +1)
            usage.note_start(answer)
            decision.starts.append((job, answer))
        elif job.needs.unfit and (why := impossible(job.needs, pools)):
            decision.hopeless.append((job, why))
        else:
            decision.reasons[job.needs] = answer
            continue
        queue.discard(job.id)
        if following := queue.first(job.needs):
            turns.add(following)
    for _, grant in decision.starts:
        usage.count_all(grant, -1)
    return decision


def impossible(needs: Requirements, pools: Mapping[str, Pool]) -> str | None:
    return gang_placement.impossible(needs, pools) if needs.is_gang else fit.impossible(needs, pools)


def _given_to(owner: str, grant: Allocation) -> Allocation:
    return replace(grant, owner=owner, peers=tuple(replace(peer, owner=owner) for peer in grant.peers))


def _rooms(provider: str, pool: Pool, usage: Usage) -> dict[str, Room]:
    quota = Quota(provider, pool, usage)
    return {machine.name: Room(quota, machine, usage) for machine in pool.machines}


def _find(
    asked: Job,
    places: gang_placement.Places,
    pools: Mapping[str, Pool],
    rooms: Mapping[str, dict[str, Room]],
    usage: Usage,
) -> Allocation | str:
    """Where it can start now, or else why it cannot."""
    obstacles: list[str] = []
    crowded: list[tuple[Room, Job]] = []
    wanted = None  # what it asked of the first place that had too little of it
    for provider, instance in places:
        if not (pool := pools.get(provider)):
            obstacles.append(f"provider {provider} is no longer in providers.yml; put it back or `monkey move` the job")
            continue
        job = default_gpu.job_at(asked, provider, instance, pool)
        needs = job.needs
        if pool.provisioner:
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
            return min(roomy, key=lambda room: room.dislike(job)).grant(needs)
        if any(machine.connecting for machine in machines):
            break  # or the next provider would get it only for having answered first
    if crowded:
        room, job = min(crowded, key=lambda each: each[0].shortfall(each[1].needs))
        room.keep(job)
    if not obstacles:
        return f"{impossible(asked.needs, pools)}; change providers.yml or `monkey move` the job"
    return f"waiting for {format_resources(**vars(wanted))}: {some(obstacles)}" if wanted else some(obstacles)
