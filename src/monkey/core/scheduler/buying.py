"""Placement on a provider whose machines are made to order: one that it has, or else a new one. No I/O."""

from collections.abc import Mapping
from dataclasses import replace

from monkey.core.jobs.model import Allocation, Job, Requirements
from monkey.core.scheduler import clusters
from monkey.core.scheduler.fit import Pool, lack, new_machine_lack, unfit_when_new, usable_gpus
from monkey.core.scheduler.room import Quota, Room
from monkey.core.scheduler.usage import Usage
from monkey.providers.contract import Machine
from monkey.spec.job.config import Resources


def free_before(needs: Requirements, provider: str, pools: Mapping[str, Pool]) -> list[str]:
    """The free providers that the job prefers to this one. To go from those to here is to spill."""
    names = [name for name, _ in needs.places]
    return [name for name in names[: names.index(provider)] if name in pools and not pools[name].market]


def find(
    job: Job, provider: str, instance: str | None, pools: Mapping[str, Pool], rooms: dict[str, Room], usage: Usage
) -> Allocation | str:
    """Where it can start, or why it cannot. A machine that it plans joins `rooms`, for later jobs to share."""
    pool, needs, terms = pools[provider], job.needs, job.needs.terms
    market, request = pool.market, terms.request_for(provider)
    assert market
    if why := terms.spent or market.closed or market.withheld.get(job.sweep or "") or market.withheld.get(job.id):
        return why
    if not (instance or terms.cluster) and (why := new_machine_lack(needs, provider, market)):
        return why
    if not terms.may_spill and free_before(needs, provider, pools):
        offer = f"{provider} has {market.quote(request, needs.resources)}"
        return f"{offer}, which `monkey resume --yes {job.sweep or job.id}` allows"
    quota = next(iter(rooms.values())).quota if rooms else Quota(provider, pool, usage)
    if why := quota.obstacle(needs):
        return why

    if terms.cluster:
        return clusters.find(job, provider, pool, rooms, quota, usage)

    def wanted(machine: Machine) -> Requirements:
        if instance or not market.is_whole(request):
            return needs
        return replace(needs, resources=Resources(machine.cpus, machine.memory, len(usable_gpus(needs, machine))))

    suitable = [
        room
        for name, room in rooms.items()
        if (name == instance and market.takes_jobs(name) if instance else market.suits(name, request, needs.resources))
        and not lack(needs, provider, pool, room.machine)
    ]
    rivals = [] if instance else [Machine("a new one")]
    roomy = [room for room in suitable if not (room.disk_obstacle(job, rivals) or room.obstacle(wanted(room.machine)))]
    if not roomy and instance:
        gone = f"{instance} is gone or cannot run it; `monkey move` the job"
        return (suitable and (suitable[0].disk_obstacle(job, []) or suitable[0].obstacle(needs))) or gone
    if not roomy:
        if why := unfit_when_new(needs, provider):
            return why
        idle = [name for name, room in rooms.items() if room.is_spare and market.takes_jobs(name)]
        if isinstance(planned := market.plan(request, needs.resources, idle), str):
            if suitable:
                min(suitable, key=lambda room: room.shortfall(wanted(room.machine))).keep(job)
            return planned
        rooms[planned.name] = Room(quota, planned.machine(), usage)
        roomy = [rooms[planned.name]]
    # The fullest, so that the others fall idle and end.
    room = min(roomy, key=lambda each: (bool(each.machine.trouble), -each.use.cpus, len(each.machine.gpus)))
    return replace(room.allocate(wanted(room.machine)), unready=bool(room.machine.trouble))
