"""What is free on a machine, or under a provider's limits, and how much of that is kept for jobs that wait."""

from monkey.core.fit import Pool, matching_gpus
from monkey.core.model import ANY_GPU, Grant, Job
from monkey.core.usage import Usage
from monkey.providers.contract import Machine
from monkey.spec.job import Resources
from monkey.spec.units import format_size, plural

_ROUNDING = 1e-6


class Quota:
    """One provider's limits, for one round of placement."""

    def __init__(self, provider: str, pool: Pool, usage: Usage) -> None:
        self.provider = provider
        self.pool = pool
        self.use = usage.of(provider)
        self._ahead: str | None = None
        self._kept_gpus = 0

    def obstacle(self, wanted: Resources) -> str | None:
        pool, gpus = self.pool, len(self.use.gpus)
        if pool.max_jobs is not None and self.use.jobs >= pool.max_jobs:
            return f"{self.provider} is at its max_jobs of {pool.max_jobs}"
        if wanted.gpus and pool.max_gpus is not None and gpus + wanted.gpus + self._kept_gpus > pool.max_gpus:
            ahead = f", and {self._ahead} is ahead" if self._ahead else ""
            return f"{self.provider} has {gpus} of its max_gpus of {pool.max_gpus} in use{ahead}"
        return None

    def keep(self, job: Job) -> None:
        if gpus := job.needs.resources.gpus:
            self._ahead, self._kept_gpus = self._ahead or job.id, max(self._kept_gpus, gpus)


class Room:
    """One machine, for one round of placement."""

    def __init__(self, quota: Quota, machine: Machine, usage: Usage) -> None:
        self.quota = quota
        self.machine = machine
        self.use = usage.of(quota.provider, machine.name)
        self._ahead: str | None = None
        self._kept_cpus: float = 0
        self._kept_memory = 0
        self._kept_gpus: set[int] = set()

    def obstacle(self, wanted: Resources) -> str | None:
        machine = self.machine
        if (limit := self.quota.obstacle(wanted)) or machine.engine:
            return limit
        cpus, memory, gpus = machine.cpus - self.use.cpus, machine.memory - self.use.memory, self._free_gpus(wanted)
        if len(gpus) < wanted.gpus:
            usable = matching_gpus(machine, wanted.gpu_type)
            held = sum(gpu.busy for gpu in usable)
            others = f" ({held} held by other processes)" if held else ""
            return f"{machine.name} has {len(gpus)} of {plural(len(usable), 'GPU')} free{others}"
        if cpus + _ROUNDING < wanted.cpus:
            return f"{machine.name} has {max(0, cpus):g} of {plural(machine.cpus, 'CPU')} free"
        if wanted.memory and memory < wanted.memory:
            return f"{machine.name} has {format_size(max(0, memory))} of memory free"
        if (
            cpus + _ROUNDING < wanted.cpus + self._kept_cpus
            or (wanted.memory and memory < wanted.memory + self._kept_memory)
            or len(set(gpus) - self._kept_gpus) < wanted.gpus
        ):
            return f"{machine.name} is making room for {self._ahead}, which is ahead"
        return None

    def grant(self, wanted: Resources) -> Grant:
        gpus = [index for index in self._free_gpus(wanted) if index not in self._kept_gpus][: wanted.gpus]
        if self.machine.engine:
            gpus = [ANY_GPU] * wanted.gpus
        instance = "" if self.machine.site_per_launch else self.machine.name
        return Grant(self.quota.provider, instance, wanted.cpus, wanted.memory, tuple(gpus), self.machine.site)

    def keep(self, job: Job) -> None:
        """Only the most that any one job needs: the first in line gets its turn, and the rest idle nothing more."""
        wanted = job.needs.resources
        self._ahead = self._ahead or job.id
        self._kept_cpus = max(self._kept_cpus, wanted.cpus)
        self._kept_memory = max(self._kept_memory, wanted.memory)
        self._kept_gpus.update(self._free_gpus(wanted)[: wanted.gpus])
        self.quota.keep(job)

    def will_clear(self, wanted: Resources) -> bool:
        """Someone else's process may hold a GPU for weeks, and idling the rest of the machine would not hurry it."""
        idle = sum(not gpu.busy for gpu in matching_gpus(self.machine, wanted.gpu_type))
        return bool(self.machine.engine) or idle >= wanted.gpus

    def shortfall(self, wanted: Resources) -> tuple[int, float, int]:
        return (
            max(0, wanted.gpus - len(self._free_gpus(wanted))),
            max(0, wanted.cpus + self.use.cpus - self.machine.cpus),
            max(0, wanted.memory + self.use.memory - self.machine.memory),
        )

    def dislike(self, job: Job) -> tuple[bool, int, float]:
        """Not where it was just stopped; GPU jobs packed, so that whole machines stay free; the others spread."""
        last = job.launches[-1].grant if job.launches else None
        again = bool(last and (last.provider, last.instance) == (self.quota.provider, self.machine.name))
        return again, len(self._free_gpus(job.needs.resources)), self.use.cpus / (self.machine.cpus or 1)

    def _free_gpus(self, wanted: Resources) -> list[int]:
        usable = matching_gpus(self.machine, wanted.gpu_type) if wanted.gpus else []
        return [gpu.index for gpu in usable if not gpu.busy and gpu.index not in self.use.gpus]
