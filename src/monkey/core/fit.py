"""Which machines could run a job if nothing else were running. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from monkey.core.model import Needs
from monkey.providers.contract import Gpu, Machine
from monkey.spec.job import Resources, is_gpu_of_type
from monkey.spec.units import format_resources, format_size, plural

if TYPE_CHECKING:
    from monkey.providers.cloud.shop import Shop


@dataclass(frozen=True)
class Pool:
    """One provider's machines and limits."""

    machines: list[Machine]
    max_jobs: int | None = None
    max_gpus: int | None = None
    shop: "Shop | None" = None  # of a provider that makes machines to order

    def named(self, instance: str | None) -> list[Machine]:
        """With no instance, all of them."""
        return [machine for machine in self.machines if instance in (None, machine.name)]


def impossible(needs: Needs, pools: Mapping[str, Pool]) -> str | None:
    """Why no machine can ever run it; None if one can, or if one has yet to say what it has."""
    if (cluster := needs.terms.cluster) and (cluster.name or not needs.unfit):  # a named one may yet change
        return None
    lacks = []
    for provider, instance in needs.places:
        pool = pools.get(provider, Pool([]))
        if pool.shop and not instance:
            unfit = [f"a new machine of {provider} {why}" for name, _, why in needs.unfit if name == provider]
            if not (unsold := pool.shop.lack(needs.terms.wish_for(provider), needs.resources) or some(unfit)):
                return None
            lacks.append(unsold)
            continue
        if not pool.named(instance):
            lacks.append(f"{provider} has no machine {instance}" if instance else f"{provider} has no machines")
        for machine in pool.named(instance):
            if not (why := lack(needs, provider, pool, machine)):
                return None
            lacks.append(why)
    return f"no machine can run a job of {format_resources(**vars(needs.resources))}: {some(lacks)}"


def could_run(needs: Needs, pools: Mapping[str, Pool]) -> Iterator[tuple[str, Machine]]:
    for provider, instance in needs.places:
        pool = pools.get(provider, Pool([]))
        for machine in pool.named(instance):
            if has_told(machine, needs.resources) and not lack(needs, provider, pool, machine):
                yield provider, machine


def has_told(machine: Machine, wanted: Resources) -> bool:
    """Whether it has said enough about itself to be given such a job."""
    return bool(machine.engine) or (bool(machine.cpus) and (machine.known or not wanted.gpus))


def lack(needs: Needs, provider: str, pool: Pool, machine: Machine) -> str | None:
    """What rules the machine out for good. What it has not yet told is no reason."""
    wanted = needs.resources
    for unfit_provider, instance, why in needs.unfit:
        if (unfit_provider, instance) == (provider, machine.name):
            return f"{machine.name} {why}"
    if pool.max_gpus is not None and wanted.gpus > pool.max_gpus:
        return f"{provider} has max_gpus {pool.max_gpus}"
    if not machine.cpus:
        return None
    if wanted.cpus > machine.cpus:
        return f"{machine.name} has {plural(machine.cpus, 'CPU')}"
    if wanted.memory > machine.memory:
        return f"{machine.name} has {format_size(machine.memory)} of memory"
    if wanted.gpus and machine.known and (count := len(matching_gpus(machine, wanted.gpu_type))) < wanted.gpus:
        noun = f"{wanted.gpu_type} GPU" if wanted.gpu_type else "GPU"
        others = "" if count else some(sorted(gpu.name for gpu in machine.gpus if gpu.name))
        return f"{machine.name} has {plural(count, noun)}" + (f" (only {others})" if others else "")
    return None


def matching_gpus(machine: Machine, gpu_type: str | None) -> list[Gpu]:
    return [gpu for gpu in machine.gpus if not gpu_type or is_gpu_of_type(gpu.name, gpu_type)]


def some(reasons: list[str]) -> str:
    """A few of them, so that fifty machines do not make a reason fifty clauses long."""
    distinct = list(dict.fromkeys(reasons))
    return "; ".join(distinct[:3]) + (f"; and {len(distinct) - 3} more" if len(distinct) > 3 else "")
