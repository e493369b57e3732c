"""What is free on a machine, or under a provider's limits, and how much of that is kept for jobs that wait."""

import math
from fractions import Fraction

from monkey.common.units import format_size, plural
from monkey.core.jobs.model import ANY_GPU, Allocation, Job, Requirements
from monkey.core.scheduler.fit import Pool, bound_in_words, some, usable_gpus
from monkey.core.scheduler.usage import Usage, exactly
from monkey.providers.contract import Gpu, Machine

_ROUNDING = 1e-6
_LITTLE_DISK = 1 << 30  # a machine with less takes a job only if no other that could run it has much more
_NO_DISK = 16 << 20  # too little for a job's folder and its log


class Quota:
    """One provider's limits, for one round of placement."""

    def __init__(self, provider: str, pool: Pool, usage: Usage) -> None:
        self.provider = provider
        self.pool = pool
        self.use = usage.of(provider)
        self._ahead: str | None = None
        self._kept_gpus = 0

    def obstacle(self, needs: Requirements, *, joins: bool = False) -> str | None:
        """With `joins`, it takes a share of a GPU that is counted already."""
        pool, gpus, wanted = self.pool, len(self.use.gpus), needs.held_gpus
        if pool.max_jobs is not None and self.use.jobs >= pool.max_jobs:
            return f"{self.provider} is at its max_jobs of {pool.max_jobs}"
        if wanted and pool.max_gpus is not None and gpus + wanted - joins + self._kept_gpus > pool.max_gpus:
            ahead = f", and {self._ahead} is ahead" if self._ahead else ""
            return f"{self.provider} has {gpus} of its max_gpus of {pool.max_gpus} in use{ahead}"
        return None

    def keep(self, job: Job) -> None:
        if gpus := job.needs.held_gpus:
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

    @property
    def is_spare(self) -> bool:
        """Whether it has no job, and is kept for none."""
        return not (self.use.jobs or self._ahead)

    def disk_obstacle(self, job: Job, rivals: list[Machine]) -> str | None:
        """`rivals` are the machines that could also run the job, now or once they have room.

        Too little for its inputs is no obstacle until it has been tried: they may be there, or caches may make way.
        """
        if self.machine.engine:
            return None
        free, name = _disk_free(self.machine), self.machine.name
        if tries := job.times_without_room(self.quota.provider, name):
            untried = (each for each in rivals if not job.times_without_room(self.quota.provider, each.name))
            if any(_disk_free(each) > max(free, job.needs.disk) for each in untried):
                return f"{name} had too little disk for it"
            if tries > 1 and self.use.jobs:
                return f"{name} has too little disk for it while other jobs run there"
        if free >= _LITTLE_DISK:
            return None
        enough = min(_LITTLE_DISK, max(map(_disk_free, rivals), default=0) / 2)
        if free >= max(_NO_DISK, enough):
            return None
        return f"{name} has only {format_size(int(free))} of disk free (`monkey gc` may free some)"

    def obstacle(self, needs: Requirements) -> str | None:
        machine, wanted = self.machine, needs.resources
        joins = wanted.gpu_share < 1 and any(map(self._taken_of, self._chosen(needs)))
        if (limit := self.quota.obstacle(needs, joins=joins)) or machine.engine:
            return limit
        if wanted.gpus and (trouble := machine.facts.get("gpu_trouble")):
            return str(trouble)
        cpus, memory, gpus = machine.cpus - self.use.cpus, machine.memory - self.use.memory, self._free_gpus(needs)
        if len(gpus) < wanted.gpus:
            return self._too_few_gpus(needs, len(gpus))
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

    def _too_few_gpus(self, needs: Requirements, free: int) -> str:
        usable, bound = usable_gpus(needs, self.machine), bound_in_words(needs, self.machine)
        said = f"{self.machine.name} has {free} of {plural(len(usable), 'GPU')} free" + f" within {bound}" * bool(bound)
        if spare := [1 - taken for gpu in usable if 0 < (taken := self._taken_of(gpu.index)) < 1]:
            said += f", and {float(max(spare)):.3g} of a shared one"
        if not (held := [gpu for gpu in usable if _is_held(gpu, needs)]):
            return said
        holders = some([f"GPU {gpu.index} by {gpu.holder}" for gpu in held if gpu.holder])
        return f"{said} ({len(held)} held by other processes){holders and ': '}{holders}; --use-busy-gpus would share"

    def allocate(self, needs: Requirements) -> Allocation:
        wanted = needs.resources
        gpus = (ANY_GPU,) * needs.held_gpus if self.machine.engine else self._chosen(needs)
        instance = "" if self.quota.pool.capabilities.site_per_launch else self.machine.name
        return Allocation(
            self.quota.provider,
            instance,
            wanted.cpus,
            wanted.memory,
            gpus,
            self.machine.site,
            gpu_share=wanted.gpu_share,
        )

    def keep(self, job: Job) -> None:
        """Only the most that any one job needs: the first in line gets its turn, and the rest idle nothing more."""
        needs, wanted = job.needs, job.needs.resources
        self._ahead = self._ahead or job.id
        self._kept_cpus = max(self._kept_cpus, wanted.cpus)
        self._kept_memory = max(self._kept_memory, wanted.memory)
        self._kept_gpus.update(self._awaited(needs))
        self.quota.keep(job)

    def will_clear(self, needs: Requirements) -> bool:
        """Someone else's process may hold a GPU for weeks, and idling the rest of the machine would not hurry it."""
        idle = sum(not _is_held(gpu, needs) for gpu in usable_gpus(needs, self.machine)) * self.machine.known
        return bool(self.machine.engine) or idle >= needs.resources.gpus

    def shortfall(self, needs: Requirements) -> tuple[Fraction | int, float, int]:
        wanted, free, awaited = needs.resources, self._free_gpus(needs), self._awaited(needs)
        to_drain = sum(self._taken_of(index) for index in awaited if index not in free)
        return (
            wanted.devices - len(awaited) + to_drain,
            max(0, wanted.cpus + self.use.cpus - self.machine.cpus),
            max(0, wanted.memory + self.use.memory - self.machine.memory),
        )

    def dislike(self, job: Job) -> tuple[float, bool, bool, Fraction | int, int, float]:
        """Where its files fit, and not where it was just stopped.

        GPU jobs are packed, so that whole GPUs and machines stay free, and the others are spread.
        """
        saved = job.current_checkpoint
        lacking = max(0, job.needs.disk + (2 * saved.size if saved else 0) - _disk_free(self.machine))
        last = job.launches[-1].allocation if job.launches else None
        again = bool(last and (last.provider, last.instance) == (self.quota.provider, self.machine.name))
        free, busy = self._free_gpus(job.needs), {gpu.index for gpu in self.machine.gpus if gpu.busy}
        shares = bool(busy.intersection(free[: job.needs.resources.devices]))
        taken = sum(map(self._taken_of, self._chosen(job.needs))) if self.use.parts else 0
        return lacking, shares, again, -taken, len(free), self.use.cpus / (self.machine.cpus or 1)

    def _free_gpus(self, needs: Requirements) -> list[int]:
        """Those with room for it, the fullest first. A job that may use busy ones still gets the idle ones first."""
        usable = usable_gpus(needs, self.machine) if needs.resources.gpus else []
        free = [gpu for gpu in usable if not _is_held(gpu, needs) and gpu.index not in self.use.gpus]
        if (share := needs.resources.gpu_share) < 1:
            shared = [gpu for gpu in self._shared_gpus(needs) if self._taken_of(gpu.index) + exactly(share) <= 1]
            free = sorted(shared, key=lambda gpu: -self._taken_of(gpu.index)) + free
        return [gpu.index for gpu in sorted(free, key=lambda gpu: gpu.busy)]

    def _chosen(self, needs: Requirements) -> tuple[int, ...]:
        return tuple(index for index in self._free_gpus(needs) if index not in self._kept_gpus)[
            : needs.resources.devices
        ]

    def _awaited(self, needs: Requirements) -> list[int]:
        """Those to keep for a job that waits. A shared one would never clear if further sharers could join it."""
        emptiest = sorted((gpu.index for gpu in self._shared_gpus(needs)), key=self._taken_of)
        return list(dict.fromkeys([*self._free_gpus(needs), *emptiest]))[: needs.resources.devices]

    def _shared_gpus(self, needs: Requirements) -> list[Gpu]:
        usable = usable_gpus(needs, self.machine) if self.use.parts else []
        return [gpu for gpu in usable if self._taken_of(gpu.index) and not _is_held(gpu, needs)]

    def _taken_of(self, index: int) -> Fraction | int:
        """By jobs that share it."""
        return self.use.parts.get((self.machine.name, index), 0)


def _is_held(gpu: Gpu, needs: Requirements) -> bool:
    return gpu.busy and not needs.gpu_rules.use_busy


def _disk_free(machine: Machine) -> float:
    free: float | None = machine.facts.get("disk_free")
    return math.inf if free is None else free
