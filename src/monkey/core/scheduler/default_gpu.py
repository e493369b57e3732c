"""The one GPU of a job that uses a GPU framework and names no `gpus`. It gets it only where that is free of cost.

No I/O.
"""

from collections.abc import Mapping
from dataclasses import replace

from monkey.core.jobs.model import Job, Requirements
from monkey.core.scheduler.fit import Pool, bound_in_words, lack, usable_gpus
from monkey.core.scheduler.usage import Usage
from monkey.providers.contract import Machine
from monkey.spec.views.dry_runs import GpuMachine, GpuOffer


def applied(needs: Requirements, provider: str, instance: str | None, pool: Pool) -> Requirements:
    """What the job needs in that place."""
    if needs.gpu_rules.default == "none":
        return needs
    without = replace(needs, gpu_rules=replace(needs.gpu_rules, default="none"))
    wanted = without.with_one_gpu()
    counts = [len(usable_gpus(wanted, machine)) or 1 for machine in _hosts(wanted, provider, instance, pool)]
    room = sum(counts) if needs.roles else len(counts)  # roles may share a machine
    members = len(needs.members)
    if min(room, room if pool.max_gpus is None else pool.max_gpus) < members:
        return without
    if needs.gpu_rules.count == 1:
        return wanted
    most = sorted(counts)[-members] if len(counts) >= members else 1
    count = min(needs.gpu_rules.count or most, most, most if pool.max_gpus is None else pool.max_gpus // members)
    roles = tuple(replace(each, gpus=count) for each in wanted.roles)
    return replace(wanted, resources=replace(wanted.resources, gpus=count), roles=roles)


def job_at(job: Job, provider: str, instance: str | None, pool: Pool) -> Job:
    needs = applied(job.needs, provider, instance, pool)
    return job if needs is job.needs else replace(job, needs=needs)


def at_first_place(needs: Requirements, pools: Mapping[str, Pool]) -> Requirements:
    provider, instance = needs.places[0]
    return applied(needs, provider, instance, pools.get(provider, Pool([])))


def offer(needs: Requirements, pools: Mapping[str, Pool], usage: Usage) -> GpuOffer:
    """What the client needs to know to decide on the default, or to ask its user."""
    machines, on_request, passed_over, is_early = list[GpuMachine](), [], [], False
    wanted = needs.with_one_gpu()
    for provider, instance in needs.places:
        pool = pools.get(provider, Pool([]))
        if pool.market:
            if not (needs.terms.cluster or (pool.market.is_whole(needs.terms.request_for(provider)) and not instance)):
                on_request.append(provider)
        elif pool.has_engine:
            on_request.append(provider)
        elif applied(needs, provider, instance, pool).resources.gpus:
            for machine in _hosts(wanted, provider, instance, pool):
                gpus, taken = usable_gpus(wanted, machine), usage.of(provider, machine.name).gpus
                free = [gpu for gpu in gpus if gpu.index not in taken and (not gpu.busy or needs.gpu_rules.use_busy)]
                bound, is_home = bound_in_words(wanted, machine), machine.facts.get("is_home", False)
                machines.append(
                    GpuMachine(name=machine.name, gpus=len(gpus) or None, free=len(free), bound=bound, is_home=is_home)
                )
                is_early = is_early or _answers_soon(machine)
        else:
            passed_over += [
                machine.facts.get("gpu_trouble") or lack(wanted, provider, pool, machine) or f"{provider} has too few"
                for machine in pool.named(instance)
                if machine.gpus or machine.facts.get("gpu_trouble")
            ]
            passed_over += [each.trouble for each in pool.named(instance) if each.trouble and not each.cpus]
    return {"machines": machines, "on_request": on_request, "passed_over": passed_over, "is_early": is_early}


def _hosts(wanted: Requirements, provider: str, instance: str | None, pool: Pool) -> list[Machine]:
    """The provider's own machines that have a GPU for the job, or have yet to say whether they do."""
    is_unheard = not any(each.known or each.cpus for each in pool.named(instance))  # so the job waits in any case
    return [
        machine
        for machine in pool.named(instance)
        if not (pool.market or machine.engine or lack(wanted, provider, pool, machine))
        and (usable_gpus(wanted, machine) or is_unheard or _answers_soon(machine))
    ]


def _answers_soon(machine: Machine) -> bool:
    """A slow login counts too, or the job would go to a host without GPUs because that was quicker."""
    facts = machine.facts
    is_being_surveyed = facts.get("has_gpus") and not (machine.known or machine.trouble or facts.get("gpu_trouble"))
    return machine.connecting or bool(facts.get("is_dialling") or is_being_surveyed)
