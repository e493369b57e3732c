"""Which job starts where, and why the others wait. No I/O.

Jobs go by priority, then age. One that does not fit keeps a place on the machine that is nearest to having room, and
later jobs may use only what it does not need, so small jobs cannot starve a large one.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from monkey.core.model import Grant, Job, Needs
from monkey.core.queue import Queue
from monkey.providers.contract import Gpu, Machine
from monkey.spec.job import Resources
from monkey.spec.units import format_resources, format_size, plural

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Pool:
    """One provider's machines and limits."""

    machines: list[Machine]
    max_jobs: int | None = None
    max_gpus: int | None = None


@dataclass
class Use:
    jobs: int = 0
    cpus: float = 0
    memory: int = 0
    gpus: list[int] = field(default_factory=list)


class Usage:
    """What launches hold, on each machine and, under the instance None, on each provider."""

    def __init__(self) -> None:
        self._uses: defaultdict[tuple[str, str | None], Use] = defaultdict(Use)

    def of(self, provider: str, instance: str | None = None) -> Use:
        return self._uses[provider, instance]

    def count(self, grant: Grant, sign: int, *, live: bool = True) -> None:
        """A launch that was given up holds its machine still, but no longer counts against its provider's limits."""
        for use in [self.of(grant.provider, grant.instance)] + [self.of(grant.provider)] * live:
            use.jobs += sign
            use.cpus = round(use.cpus + sign * grant.cpus, 6)
            use.memory += sign * grant.memory
            for index in grant.gpus:
                use.gpus.append(index) if sign > 0 else use.gpus.remove(index)


@dataclass
class Decision:
    starts: list[tuple[Job, Grant]] = field(default_factory=list)
    hopeless: list[tuple[Job, str]] = field(default_factory=list)
    reasons: dict[Needs, str] = field(default_factory=dict)


@dataclass
class _Kept:
    """The most that any waiting job needs of a machine or provider."""

    job: str
    cpus: float = 0
    memory: int = 0
    gpus: int = 0


def place(queue: Queue, pools: Mapping[str, Pool], usage: Usage) -> Decision:
    """Takes the jobs that it decides on out of `queue`. `usage` is as it was when this returns."""
    planner, decision = _Planner(pools, usage), Decision()
    turns = [(-job.needs.priority, job.serial, job) for job in queue.fronts()]
    heapq.heapify(turns)
    while turns:
        job = heapq.heappop(turns)[2]
        answer = planner.find(job)
        if isinstance(answer, Grant):
            usage.count(answer, +1)
            decision.starts.append((job, answer))
        elif job.needs.unfit and (why := impossible(job.needs, pools)):
            decision.hopeless.append((job, why))
        else:
            decision.reasons[job.needs] = answer
            continue
        queue.discard(job.id)
        if following := queue.first(job.needs):
            heapq.heappush(turns, (-job.needs.priority, following.serial, following))
    for _, grant in decision.starts:
        usage.count(grant, -1)
    return decision


def impossible(needs: Needs, pools: Mapping[str, Pool]) -> str | None:
    """Why no machine can ever run it; None if one can, or if one has yet to say what it has."""
    lacks = []
    for provider, instance in needs.places:
        machines = _machines(pools, provider, instance)
        if not machines:
            lacks.append(f"{provider} has no machine {instance}" if instance else f"{provider} has no machines")
        for machine in machines:
            if not (lack := _lack(needs, provider, pools[provider], machine)):
                return None
            lacks.append(lack)
    return f"no machine can run a job of {format_resources(**vars(needs.resources))}: {_some(lacks)}"


def could_run(needs: Needs, pools: Mapping[str, Pool]) -> Iterator[tuple[str, Machine]]:
    for provider, instance in needs.places:
        for machine in _machines(pools, provider, instance):
            if machine.cpus and not _lack(needs, provider, pools[provider], machine, trust=False):
                yield provider, machine


def matching_gpus(machine: Machine, gpu_type: str | None) -> list[Gpu]:
    """Each word of a type must be in the name, however spaced: `rtx3090` and `a100-80gb` match; `a10` is no A100."""
    words = [re.findall(r"[a-z]+|\d+", word) for word in re.findall(r"[a-z\d]+", (gpu_type or "").lower())]
    patterns = [r"(?<![a-z\d])" + r"[\s_-]*".join(parts) + r"(?!\d)" for parts in words]
    return [gpu for gpu in machine.gpus if all(re.search(pattern, gpu.name.lower()) for pattern in patterns)]


def _machines(pools: Mapping[str, Pool], provider: str, instance: str | None) -> list[Machine]:
    machines = pools[provider].machines if provider in pools else []
    return [machine for machine in machines if instance in (None, machine.name)]


def _lack(needs: Needs, provider: str, pool: Pool, machine: Machine, *, trust: bool = True) -> str | None:
    """What rules the machine out for good. With `trust`, what it has not yet told is no reason."""
    wanted = needs.resources
    for unfit_provider, instance, why in needs.unfit:
        if (unfit_provider, instance) == (provider, machine.name):
            return f"{machine.name} {why}"
    if pool.max_gpus is not None and wanted.gpus > pool.max_gpus:
        return f"{provider} has max_gpus {pool.max_gpus}"
    if trust and not machine.cpus:
        return None
    if wanted.cpus > machine.cpus:
        return f"{machine.name} has {plural(machine.cpus, 'CPU')}"
    if wanted.memory > machine.memory:
        return f"{machine.name} has {format_size(machine.memory)} of memory"
    if wanted.gpus and (machine.known or not trust):
        count = len(matching_gpus(machine, wanted.gpu_type))
        if count < wanted.gpus:
            others = sorted({gpu.name for gpu in machine.gpus if gpu.name}) if wanted.gpu_type and not count else []
            return f"{machine.name} has {plural(count, _gpu_noun(wanted))}" + (
                f" (only {_some(others)})" * bool(others)
            )
    return None


class _Planner:
    def __init__(self, pools: Mapping[str, Pool], usage: Usage) -> None:
        self.pools = pools
        self.usage = usage
        self.kept: dict[tuple[str, str | None], _Kept] = {}

    def find(self, job: Job) -> Grant | str:
        """Where it can start now, or else why it cannot."""
        needs, wanted = job.needs, job.needs.resources
        obstacles: list[str] = []
        crowded: list[tuple[str, Machine]] = []
        for provider, instance in needs.places:
            if provider not in self.pools:
                obstacles.append(
                    f"provider {provider} is no longer in providers.yml; put it back or `monkey move` the job"
                )
                continue
            if limit := self._limit(provider, job):
                obstacles.append(limit)
                continue
            machines, roomy = _machines(self.pools, provider, instance), []
            for machine in machines:
                if _lack(needs, provider, self.pools[provider], machine):
                    continue
                if machine.trouble or _lack(needs, provider, self.pools[provider], machine, trust=False):
                    obstacles.append(
                        machine.trouble or machine.facts.get("gpu_trouble") or f"{machine.name} is starting"
                    )
                elif obstacle := self._obstacle(provider, machine, wanted):
                    obstacles.append(obstacle)
                    crowded.append((provider, machine))
                else:
                    roomy.append(machine)
            if roomy:
                return self._grant(provider, min(roomy, key=lambda each: self._dislike(provider, each, job)), wanted)
            if any(machine.connecting for machine in machines):
                break  # or the next provider would get it only for having answered first
        if crowded:
            provider, machine = min(crowded, key=lambda each: self._distance(each[0], each[1], wanted))
            self._keep(provider, machine.name, job)
        if not obstacles:
            return f"{impossible(needs, self.pools)}; change providers.yml or `monkey move` the job"
        return f"waiting for {format_resources(**vars(wanted))}: {_some(obstacles)}"

    def _limit(self, provider: str, job: Job) -> str | None:
        pool, use, gpus = self.pools[provider], self.usage.of(provider), job.needs.resources.gpus
        if pool.max_jobs is not None and use.jobs >= pool.max_jobs:
            return f"{provider} is at its max_jobs of {pool.max_jobs}"
        kept = self.kept.get((provider, None), _Kept(job.id))
        if pool.max_gpus is not None and 0 < gpus <= pool.max_gpus < len(use.gpus) + gpus + kept.gpus:
            self._keep(provider, None, job)
            return f"{provider} has {len(use.gpus)} of its max_gpus of {pool.max_gpus} in use" + (
                f", and {kept.job} is ahead" if kept.gpus else ""
            )
        return None

    def _keep(self, provider: str, instance: str | None, job: Job) -> None:
        kept, wanted = self.kept.setdefault((provider, instance), _Kept(job.id)), job.needs.resources
        kept.cpus, kept.memory = max(kept.cpus, wanted.cpus), max(kept.memory, wanted.memory)
        machine = next(iter(_machines(self.pools, provider, instance)), None)
        # Someone else's process may hold a GPU for weeks, and idling the others would not hurry it.
        if not (instance and machine) or sum(not gpu.busy for gpu in machine.gpus) >= wanted.gpus:
            kept.gpus = max(kept.gpus, wanted.gpus)

    def _free_gpus(self, provider: str, machine: Machine, gpu_type: str | None) -> list[int]:
        taken = self.usage.of(provider, machine.name).gpus
        return [gpu.index for gpu in matching_gpus(machine, gpu_type) if not gpu.busy and gpu.index not in taken]

    def _obstacle(self, provider: str, machine: Machine, wanted: Resources) -> str | None:
        use = self.usage.of(provider, machine.name)
        cpus, memory = machine.cpus - use.cpus, machine.memory - use.memory
        gpus = len(self._free_gpus(provider, machine, wanted.gpu_type)) if wanted.gpus else 0
        if gpus < wanted.gpus:
            held = sum(gpu.busy for gpu in machine.gpus)
            others = f" ({held} held by other processes)" if held else ""
            return f"{machine.name} has {gpus} of {plural(len(machine.gpus), 'GPU')} free{others}"
        if cpus + _ROUNDING < wanted.cpus:
            return f"{machine.name} has {max(0, cpus):g} of {plural(machine.cpus, 'CPU')} free"
        if wanted.memory and memory < wanted.memory:
            return f"{machine.name} has {format_size(max(0, memory))} of memory free"
        kept = self.kept.get((provider, machine.name))
        if kept and (
            cpus + _ROUNDING < wanted.cpus + kept.cpus
            or (wanted.memory and memory < wanted.memory + kept.memory)
            or (wanted.gpus and len(self._free_gpus(provider, machine, None)) < wanted.gpus + kept.gpus)
        ):
            return f"{machine.name} is making room for {kept.job}, which is ahead"
        return None

    def _dislike(self, provider: str, machine: Machine, job: Job) -> tuple[bool, int, float]:
        """Not where it was just stopped; GPU jobs packed, so that whole machines stay free; the others spread."""
        last = job.launches[-1] if job.launches else None
        again = bool(last and (last.grant.provider, last.grant.instance) == (provider, machine.name))
        gpus = len(self._free_gpus(provider, machine, None)) if job.needs.resources.gpus else 0
        return again, gpus, self.usage.of(provider, machine.name).cpus / machine.cpus

    def _distance(self, provider: str, machine: Machine, wanted: Resources) -> tuple[int, float, int]:
        use = self.usage.of(provider, machine.name)
        return (
            max(0, wanted.gpus - len(self._free_gpus(provider, machine, wanted.gpu_type))),
            max(0, wanted.cpus + use.cpus - machine.cpus),
            max(0, wanted.memory + use.memory - machine.memory),
        )

    def _grant(self, provider: str, machine: Machine, wanted: Resources) -> Grant:
        gpus = self._free_gpus(provider, machine, wanted.gpu_type)[: wanted.gpus]
        return Grant(provider, machine.name, wanted.cpus, wanted.memory, tuple(gpus))


def _gpu_noun(resources: Resources) -> str:
    return f"{resources.gpu_type} GPU" if resources.gpu_type else "GPU"


def _some(reasons: list[str]) -> str:
    distinct = list(dict.fromkeys(reasons))
    return "; ".join(distinct[:3]) + (f"; and {len(distinct) - 3} more" if len(distinct) > 3 else "")
