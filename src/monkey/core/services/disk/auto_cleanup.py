"""Frees disk unasked: a site's copy of what is whole at home, and caches beyond their bounds."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from monkey.agent.caches import cache
from monkey.agent.messages import Limits
from monkey.agent.site.layout import Site
from monkey.common.errors import MonkeyError
from monkey.core import tasks
from monkey.core.jobs.model import FINAL, Allocation, Job, Standing
from monkey.core.launches.registry import Registry
from monkey.core.scheduler import footprint
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Provider, Trouble
from monkey.providers.transport.connection import in_thread
from monkey.providers.transport.link import Link

log = logging.getLogger(__name__)

_LOOK_EVERY = 1.0
_AFTER_A_JOB, _AFTER_A_JOB_AT_HOME = 1.0, 5.0  # several that end together are cleared up after at once
_FIRST, _SELDOM = 60.0, 3600.0
_REST = 20  # times as long as the last round took
_REST_A_LAUNCH = 0.2  # a round reads the files of each, and a shared file system feels that
_LITTLE_DISK = 1 << 30
_START_WAITS = 5.0
_START_WAITS_FOR_ROOM = 300.0
_ROUNDS_FOR_ROOM = 4  # one round's removals show the next what else is loose
_ALL_THERE_IS = 1 << 60
_AT_ONCE = 4


@dataclass
class _Schedule:
    due: float
    rests_until: float = 0
    in_vain: int = 0  # rounds in a row that freed nothing, with more to do
    disk_free: int | None = None
    task: asyncio.Task[None] | None = None


@dataclass(frozen=True)
class _Incoming:
    """An order to make room for."""

    snapshots: list[str] = field(default_factory=list)
    size: int = 0  # of what the site lacks


def jobs_that_may_go_on(store: JobStore) -> list[str]:
    return [job.id for job in store.active.values() if job.launches and job.state not in FINAL]


class AutoCleanup:
    """Tidies each site after its jobs, and before a start that needs room. A round that fails is only logged."""

    def __init__(self, store: JobStore, registry: Registry, site: Site) -> None:
        self._store = store
        self._registry = registry
        self._site = site
        self._sites: dict[tuple[str, str], _Schedule] = {}
        self._ended: set[tuple[str, str]] = set()
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._task: asyncio.Task[None] | None = None
        store.job_changed.subscribe(self._on_change)

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        await tasks.end([self._task, *(each.task for each in self._sites.values())])

    def _on_change(self, stored: Job | None, job: Job) -> None:
        """Both when a launch is released and when its outputs come later."""
        if stored and (stored.launches, stored.output) != (job.launches, job.output):
            closed = (each.allocation for each in job.launches if each.standing is Standing.CLOSED)
            self._ended.update((allocation.provider, allocation.instance) for allocation in closed)

    async def make_room(self, job: Job, allocation: Allocation) -> None:
        """Before a start, free what the jobs before it have left, and as many idle caches as its files need."""
        place, provider = (allocation.provider, allocation.instance), self._registry.current.get(allocation.provider)
        if not provider or self._registry.capabilities(allocation.provider).site_per_launch:
            return
        link = provider.site(allocation.instance)
        saved = 2 * job.current_checkpoint.size if job.current_checkpoint else 0
        has_failed = job.times_without_room(*place)
        fits = link.facts.get("disk_free", _ALL_THERE_IS) >= _LITTLE_DISK + job.needs.disk + saved
        if link.trouble or (fits and not has_failed):
            return
        inputs = footprint.inputs_of(self._store.spec_of(job.id))
        # Nothing tells how large an environment or a download is, or what is left of a quota.
        incoming = _Incoming(inputs, _ALL_THERE_IS if has_failed else saved + await self._lacking(link, inputs))
        timeout = _START_WAITS_FOR_ROOM if has_failed or job.needs.disk else _START_WAITS
        schedule = self._sites.setdefault(place, _Schedule(time.monotonic()))
        if schedule.task and not schedule.task.done():
            await asyncio.wait([schedule.task], timeout=timeout)
        if not schedule.task or schedule.task.done():
            schedule.task = asyncio.create_task(self._round(schedule, provider, link, incoming))
        await asyncio.wait([schedule.task], timeout=timeout)

    async def _lacking(self, link: Link, inputs: list[str]) -> int:
        try:
            cached = await link.cached()
        except Trouble:
            return 0
        copies = [cached["laid_out"], inputs if link.is_home else cached["stored"]]
        return await in_thread(lambda: sum(footprint.beyond(self._site.store, inputs, held) for held in copies))

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            try:
                self._look()
            except Exception:
                log.exception("could not look at the sites' disks")

    def _look(self) -> None:
        now, known, self._sites = time.monotonic(), self._sites, {}
        ended, self._ended = self._ended, set()
        for name, provider in self._registry.current.items():
            for machine in () if self._registry.capabilities(name).site_per_launch else provider.machines():
                place, link = (name, machine.name), provider.site(machine.name)
                schedule = self._sites[place] = known.get(place) or _Schedule(now + _FIRST)
                self._watch_disk(schedule, link.facts.get("disk_free"), now)
                if place in ended:
                    wait = _AFTER_A_JOB_AT_HOME if link.is_home else _AFTER_A_JOB
                    schedule.due = min(schedule.due, now + wait - _LOOK_EVERY)
                is_free = not (link.trouble or (schedule.task and not schedule.task.done()))
                if is_free and now >= max(schedule.due, schedule.rests_until):
                    schedule.due = now + _SELDOM
                    schedule.task = asyncio.create_task(self._round(schedule, provider, link))

    def _watch_disk(self, schedule: _Schedule, free: int | None, now: float) -> None:
        """Placement goes by the figure once it is low, and a job may be waiting for room."""
        before, schedule.disk_free = schedule.disk_free, free
        if free is None or free == before or min(free, free if before is None else before) >= _LITTLE_DISK:
            return
        if self._store.has_queue:
            self._store.replan()
        if before is None or free < before:
            schedule.due = min(schedule.due, now + _pause(schedule))

    async def _round(
        self, schedule: _Schedule, provider: Provider, link: Link, incoming: _Incoming | None = None
    ) -> None:
        async with self._slots:
            began, freed, again = time.monotonic(), 0, True
            try:
                for _ in range(_ROUNDS_FOR_ROOM if incoming else 1):
                    more, again = await self._tidy(
                        link, provider.spec.options.get("cache_limit"), incoming or _Incoming()
                    )
                    freed += more
                    if not again:
                        break
            except (Trouble, MonkeyError):
                pass
            except Exception:
                log.exception("could not free disk on %s", link.name)
        now = time.monotonic()
        schedule.in_vain = 0 if freed else schedule.in_vain + 1
        if not again and (schedule.disk_free or 0) >= _LITTLE_DISK:
            launches = self._registry.context.launches_on(provider.spec.name, link.name)
            schedule.rests_until = now + min(_FIRST, _REST * (now - began) + _REST_A_LAUNCH * len(launches))
        if again:
            schedule.due = min(schedule.due, now + _pause(schedule))

    async def _tidy(self, link: Link, limit: int | None, incoming: _Incoming) -> tuple[int, bool]:
        """The bytes freed, and whether there may be more to do."""
        limits: Limits = {
            "limit": limit,
            "unfinished": jobs_that_may_go_on(self._store),
            "incoming": incoming.snapshots,
            "wanted": incoming.size,
        }
        plan = await link.plan_tidying(limits)
        if not any(plan.values()):
            return 0, False
        history = self._store.history
        if link.is_home:  # where a download may be the very snapshot that a job has as its own
            keep = history.snapshots() if cache.DOWNLOAD in plan["surplus"] else []
        elif incoming.size and cache.INPUT in plan["surplus"]:  # what waiting jobs lose by this is sent again
            keep = history.outputs(at_home=False)
        else:
            keep = [*history.snapshots_for_unfinished(), *history.outputs(at_home=False)]
        loose = set(plan["snapshots"]).difference(keep)
        drop = await in_thread(lambda: [each for each in loose if self._site.store.is_whole(each)])
        checkpoints = [job for job in plan["checkpoints"] if job not in self._store.active]
        if not (drop or checkpoints or plan["surplus"]):
            return 0, False
        answer = await link.tidy(limits, drop=drop, keep=keep, checkpoints=checkpoints)
        return answer["freed"], answer["again"]


def _pause(schedule: _Schedule) -> float:
    return min(_FIRST, 2.0 ** min(schedule.in_vain, 10) - 1)
