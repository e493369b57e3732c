"""Which machines could run a job if nothing else were running. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from monkey.common.units import format_resources, format_size, plural
from monkey.core.jobs.model import Requirements
from monkey.providers.contract import Capabilities, Gpu, Machine
from monkey.providers.provisioning.market import Market
from monkey.spec.job.config import Resources, is_gpu_of_type
from monkey.spec.job.gpu_rules import VISIBLE, visible_devices


@dataclass(frozen=True)
class Pool:
    """One provider's machines and limits."""

    machines: list[Machine]
    max_jobs: int | None = None
    max_gpus: int | None = None
    capabilities: Capabilities = field(default_factory=Capabilities)
    market: Market | None = None  # of a provider that makes machines to order

    @property
    def has_engine(self) -> bool:
        return any(machine.engine for machine in self.machines)

    def named(self, instance: str | None) -> list[Machine]:
        """With no instance, all of them."""
        return [machine for machine in self.machines if instance in (None, machine.name)]


def impossible(needs: Requirements, pools: Mapping[str, Pool]) -> str | None:
    """Why no machine can ever run it; None if one can, or if one has yet to say what it has."""
    if not (lacks := all_lack(needs, pools)):
        return None
    if all(any(each.endswith(why) for *_, why in needs.unfit) for each in lacks):  # its size is not the cause
        return some(lacks)
    return f"no machine can run a job of {format_resources(**vars(needs.resources))}: {some(lacks)}"


def all_lack(needs: Requirements, pools: Mapping[str, Pool]) -> list[str] | None:
    """What rules each machine out, if all are."""
    if (cluster := needs.terms.cluster) and (cluster.name or not needs.unfit):  # a named one may yet change
        return None
    lacks = []
    for provider, instance in needs.places:
        pool = pools.get(provider, Pool([]))
        if pool.market and not instance:
            if not (unsold := new_machine_lack(needs, provider, pool.market) or unfit_when_new(needs, provider)):
                return None
            lacks.append(unsold)
            continue
        if not pool.named(instance):
            lacks.append(f"{provider} has no machine {instance}" if instance else f"{provider} has no machines")
        for machine in pool.named(instance):
            if not (why := lack(needs, provider, pool, machine)):
                return None
            lacks.append(why)
    return lacks


def could_run(needs: Requirements, pools: Mapping[str, Pool]) -> Iterator[tuple[str, Machine]]:
    for provider, instance in needs.places:
        pool = pools.get(provider, Pool([]))
        for machine in pool.named(instance):
            if has_told(machine, needs.resources) and not lack(needs, provider, pool, machine):
                yield provider, machine


def has_told(machine: Machine, wanted: Resources) -> bool:
    """Whether it has said enough about itself to be given such a job."""
    return bool(machine.engine) or (bool(machine.cpus) and (machine.known or not wanted.gpus))


def lack(needs: Requirements, provider: str, pool: Pool, machine: Machine) -> str | None:
    """What rules the machine out for good. What it has not yet told is no reason."""
    wanted = needs.resources
    for unfit_provider, instance, why in needs.unfit:
        if (unfit_provider, instance) == (provider, machine.name):
            return f"{machine.name} {why}"
    if wanted.gpu_share < 1 and not can_share(pool.capabilities):
        return f"{provider} cannot share a GPU"
    if pool.max_gpus is not None and needs.held_gpus > pool.max_gpus:
        return f"{provider} has max_gpus {pool.max_gpus}"
    if not machine.cpus:
        return None
    if wanted.cpus > machine.cpus:
        return f"{machine.name} has {plural(machine.cpus, 'CPU')}"
    if wanted.memory > machine.memory:
        return f"{machine.name} has {format_size(machine.memory)} of memory"
    if wanted.gpus and machine.known and (count := len(usable_gpus(needs, machine))) < wanted.gpus:
        noun = f"{wanted.gpu_type} GPU" if wanted.gpu_type else "GPU"
        if count < len(matching_gpus(machine, wanted.gpu_type)):
            return f"{machine.name} has {plural(count, noun)} within {bound_in_words(needs, machine)}"
        others = "" if count else some(sorted(gpu.name for gpu in machine.gpus if gpu.name))
        return f"{machine.name} has {plural(count, noun)}" + (f" (only {others})" if others else "")
    return None


def can_share(capabilities: Capabilities) -> bool:
    """An engine gives out whole GPUs, and a cloud's machines are chosen and billed by whole ones."""
    return not (capabilities.engine or capabilities.makes_machines)


def matching_gpus(machine: Machine, gpu_type: str | None) -> list[Gpu]:
    return [gpu for gpu in machine.gpus if not gpu_type or is_gpu_of_type(gpu.name, gpu_type)]


def usable_gpus(needs: Requirements, machine: Machine) -> list[Gpu]:
    """Those of the job's type that its CUDA_VISIBLE_DEVICES allows, in that order."""
    matching = matching_gpus(machine, needs.resources.gpu_type)
    if (bound := _bound(needs, machine)) is None:
        return matching
    devices = visible_devices(bound)
    return list(dict.fromkeys(gpu for device in devices for gpu in matching if _is_device(gpu, device)))


def unfit_when_new(needs: Requirements, provider: str) -> str:
    """What one of the provider's machines was found to lack, the next would lack too."""
    return some([f"a new machine of {provider} {why}" for name, _, why in needs.unfit if name == provider])


def new_machine_lack(needs: Requirements, provider: str, market: Market) -> str | None:
    """One is chosen by the job's count of GPUs, so a bound must allow the first that many."""
    if needs.resources.gpu_share < 1:
        return f"{provider} cannot share a GPU"
    if why := market.lack(needs.terms.request_for(provider), needs.resources):
        return why
    bound, count = needs.gpu_rules.bound(is_home=False), needs.resources.gpus
    if (
        bound is None
        or len({each for each in visible_devices(bound) if isinstance(each, int) and each < count}) == count
    ):
        return None
    return f"a new machine of {provider} numbers its GPUs from 0, and the job's {VISIBLE}={bound} leaves too few"


def bound_in_words(needs: Requirements, machine: Machine) -> str | None:
    whose = "the shell's" if needs.gpu_rules.env_bound is None else "the job's"
    return None if (bound := _bound(needs, machine)) is None else f"{whose} {VISIBLE}={bound or repr('')}"


def _bound(needs: Requirements, machine: Machine) -> str | None:
    return needs.gpu_rules.bound(is_home=machine.facts.get("is_home", False))


def _is_device(gpu: Gpu, device: int | str) -> bool:
    return gpu.index == device if isinstance(device, int) else gpu.uuid.startswith(device)


def some(reasons: list[str]) -> str:
    """A few of them, so that fifty machines do not make a reason fifty clauses long."""
    distinct = list(dict.fromkeys(reasons))
    return "; ".join(distinct[:3]) + (f"; and {len(distinct) - 3} more" if len(distinct) > 3 else "")
