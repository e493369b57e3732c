"""Brings one launch at its site into line with what the database intends. After a restart it is the same path."""

import asyncio
import functools
import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.agent.site.order import Order, Private
from monkey.common.errors import MonkeyError
from monkey.core import curves
from monkey.core.jobs import endings, lifecycle
from monkey.core.jobs.lifecycle import Step
from monkey.core.jobs.model import Job, Launch, Outcome, Output, Standing, State, Stop
from monkey.core.launches import checkpoints, fetching
from monkey.core.launches.observer import Observer
from monkey.core.launches.polling import Pace
from monkey.core.launches.registry import Registry
from monkey.core.launches.store_lock import StoreLock
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import MemberReport, NoRoom, NotSent, Postponed, Presence, Provider, Seen, Trouble
from monkey.providers.transport.connection import in_thread
from monkey.providers.transport.link import Link
from monkey.spec.job import params

log = logging.getLogger(__name__)


class Preparer(Protocol):
    """What must happen before a launch starts. Either step raises as `Provider.start` does."""

    async def ready_machine(self, job: Job, launch: Launch, say: Callable[[str], None]) -> None: ...

    async def order(self, job: Job, launch: Launch) -> tuple[Order, Private]: ...


class Tools(NamedTuple):
    """What every launch's controller works with."""

    store: JobStore
    registry: Registry
    site: Site
    lock: StoreLock
    preparer: Preparer
    observer: Observer


class LaunchController:
    """One task for each open launch: it observes the launch, and takes the step that the lifecycle names.

    It acts only on what is committed, and every step can be repeated. If one fails, the job shows the reason, and
    the step is tried again at the next poll.
    """

    def __init__(
        self, tools: Tools, others: Mapping[str, "LaunchController"], job_id: str, name: str, *, fresh: bool
    ) -> None:
        """`others` has the controllers of all open launches. If it is `fresh`, no order for it can have been sent."""
        self._store, self._registry, self._site, self._lock, self._preparer, self._observer = tools
        self._others = others
        self.job_id = job_id
        self.name = name
        self.is_unsent = fresh
        self.allocation = self._store.job(job_id).launch(name).allocation
        self.seen = Seen(Presence.GONE)
        self.pace = Pace()
        self._stale = not fresh  # the site may have more to tell than `seen`
        self._woken = asyncio.Event()
        self._copying: asyncio.Task[None] | None = None
        self._next_copy = 0.0
        self._metrics_read: dict[int, int] = {}  # attempt: offset
        self._astray_since: float | None = None
        self._trouble: str | None = None
        self.doing: str | None = None  # what its start waits for
        self.task = asyncio.create_task(self._follow(), name=name)

    def wake(self) -> None:
        self._stale = True
        self._woken.set()

    def hear_news(self) -> None:
        self.pace.hurry(time.monotonic())  # What the news is of may show only later.
        self.wake()

    def _tell(self, launches: Iterable[str]) -> None:
        for other in filter(None, map(self._others.get, launches)):
            other.hear_news()

    # A member of a gang overrides these three.

    def _interpret(self, seen: Seen) -> Seen:
        return seen

    async def _tend(self) -> None:
        """Do what is due while the launch runs."""

    async def _gather(self, job: Job, launch: Launch, seen: Seen) -> tuple[Seen, dict[int, Output]]:
        """How the launch ended, and the outputs of the other members by rank."""
        return seen, {}

    @property
    def provider(self) -> Provider:
        return self._registry.get(self.allocation.provider)

    @property
    def link(self) -> Link:
        return self.provider.site(self.allocation.instance)

    def _apply(self, event: Callable[..., Job], *arguments: Any) -> Job:
        return self._store.change(self.job_id, lambda job: event(job, self.name, *arguments))

    async def _follow(self) -> None:
        try:
            while (job := await self._store.intended(self.job_id)) and job.launch(
                self.name
            ).standing != Standing.CLOSED:
                try:
                    if self._stale and job.launch(self.name).standing is not Standing.SETTLED:
                        self._woken.clear()
                        self._stale = False
                        self._see(await self._observer.observe(self.allocation, self.name))
                        if not self.seen.done:
                            continue
                        job = self._store.job(self.job_id)  # collecting only reads, so one commit serves both
                    await self._act(job, job.launch(self.name))
                except Exception as error:
                    self._complain(error)
                    self._stale = True
                    await self._woken.wait()  # at once if there was news while it failed
                    self._woken.clear()
        finally:
            if self._copying:
                self._copying.cancel()

    def _see(self, seen: Seen) -> None:
        self.seen = self._interpret(self._unless_astray(seen))
        if not self._registry.capabilities(
            self.allocation.provider
        ).makes_machines:  # there each look says how far to bill
            self.pace.note(self.seen, time.monotonic())
        old = self._store.job(self.job_id)
        successor = self._others.get(old.live.name) if old.live else None
        job = lifecycle.returned(old, self.name, self.seen, is_successor_unsent=not successor or successor.is_unsent)
        job = lifecycle.observed(job, self.name, self.seen, time.time())
        self._store.replace(old, job, urgent=(job.state, job.launches) != (old.state, old.launches))

    def _unless_astray(self, seen: Seen) -> Seen:
        """An address may come to lead elsewhere. That the launch is not there says nothing of whether it runs."""
        site = self.allocation.site
        if not (seen.astray or (seen.presence is Presence.GONE and site and seen.site != site)):
            self._astray_since = None
            return seen
        self._astray_since = self._astray_since or time.monotonic()
        lost = time.monotonic() - self._astray_since >= self.provider.lost_after
        reason = f"it was started at {site}, and {self.allocation.instance} now leads to another machine or folder"
        return Seen(Presence.LOST if lost else Presence.UNKNOWN, reason, astray=True)

    def _complain(self, error: Exception) -> None:
        if files.is_out_of_space(error):
            reason = f"the disk that holds {os.path.dirname(self._site.path)} is full; free some space"
        else:
            reason = str(error) if isinstance(error, Trouble) else f"the core failed on it ({error!r}); see monkey.log"
        if reason != self._trouble:
            log.warning("%s: %s", self.name, reason, exc_info=not isinstance(error, Trouble))
        self._trouble = self.doing = reason
        self.pace.hurry(time.monotonic())
        if self.job_id in self._store.active:
            self._apply(lifecycle.postponed if isinstance(error, Postponed) else lifecycle.stalled, reason)

    async def _act(self, job: Job, launch: Launch) -> None:
        step = Step.WAIT if lifecycle.may_go_on(job, launch, self.seen) else lifecycle.next_step(launch, self.seen)
        if step is Step.START:
            await self._start(job, launch)
        elif step is Step.STOP:
            await self.provider.stop(
                self.allocation.instance, self.name, hard=launch.stop is Stop.KILL or launch.standing is Standing.VOID
            )
            self._stale = True
        elif step is Step.COLLECT:
            await self._collect(job, launch)
        elif step is Step.RELEASE:
            await self._release(job, launch)
        else:
            await self._tend()
            if self.seen.members and (not self._copying or self._copying.done()):
                self._copying = asyncio.create_task(self._copy_meanwhile(self.seen))
            await self._woken.wait()
            self._woken.clear()

    async def _start(self, job: Job, launch: Launch) -> None:
        """A start may upload for hours, so it gives way to a stop."""
        fresh = self.is_unsent
        starting = asyncio.create_task(self._send_order(job, launch))
        starting.add_done_callback(lambda _: self._woken.set())
        try:
            while not starting.done():
                await self._woken.wait()
                self._woken.clear()
                if not starting.done() and self._store.job(self.job_id).launch(self.name).stop:
                    return
            self._see(starting.result())
            self._stale |= self.seen.presence is not Presence.PRESENT
        except NotSent as error:
            if not fresh:
                raise
            self._apply(lifecycle.withdrawn, str(error), time.time())
            self._stale = True
        except NoRoom as error:
            self._apply(lifecycle.found_no_room, str(error), time.time())
            self._stale = True
        except MonkeyError as error:
            self._apply(lifecycle.unorderable, str(error), time.time())
            self._stale = True
        finally:
            starting.cancel()

    async def _send_order(self, job: Job, launch: Launch) -> Seen:
        await self._preparer.ready_machine(job, launch, self._say)
        await self._hear_from_predecessors(job)
        async with self._lock.held():
            order, private = await self._preparer.order(job, launch)
            if self._store.job(self.job_id).launch(self.name).standing is Standing.VOID:
                raise NotSent("it is no longer needed")
            self.is_unsent = False
            return await self.provider.start(self.allocation.instance, order, private, self._say)

    async def _hear_from_predecessors(self, job: Job) -> None:
        """A machine that has come back may still run the attempt that was given up there, which then goes on."""
        for earlier in [each for each in job.launches if each.standing is Standing.REPLACED]:
            seen, now = await self._observer.observe(earlier.allocation, earlier.name), self._store.job(self.job_id)
            if now.live and now.live.name == self.name:
                self._store.replace(
                    now, lifecycle.returned(now, earlier.name, seen, is_successor_unsent=self.is_unsent)
                )
            self._tell([earlier.name])

    def _say(self, doing: str) -> None:
        self.doing = doing
        if self.job_id in self._store.active:
            self._apply(lifecycle.stalled, doing)

    async def _copy_meanwhile(self, seen: Seen) -> None:
        try:
            if time.monotonic() >= self._next_copy and (self.link.is_home or not seen.checkpoint_is_bulky):
                await self._bring_checkpoint(seen)
            await self.bring_logs(seen, durable=False)
            await self._read_metrics(seen)
        except Exception as error:
            self._complain(error)
        else:
            if self.seen.checkpoint != seen.checkpoint or _metrics_size(self.seen) > _metrics_size(seen):
                self.wake()

    async def _bring_checkpoint(self, seen: Seen) -> None:
        job = self._store.job(self.job_id)
        is_wanted = job.launch(self.name).standing in (Standing.LIVE, Standing.REPLACED)
        if is_wanted and job.state is not State.SUCCEEDED and checkpoints.is_new(job, seen.checkpoint):
            began = time.monotonic()
            await checkpoints.bring(self._store, self._site, self.link, self.job_id, self.name, seen)
            if (took := time.monotonic() - began) > 1:  # a job that saves all the time must not fill the link
                self._next_copy = time.monotonic() + min(60, 4 * took)

    async def bring_logs(self, seen: Seen, *, durable: bool) -> bool:
        """Returns whether any of them is too large, and stays at the site."""
        link = self.link
        if link.is_home:
            return False
        too_large = False
        for member in seen.members:
            for stream, size in member.sizes.items():
                too_large |= size > link.fetch_limit and stream == "log"
                end = min(size, link.fetch_limit) if stream == "log" else size
                await link.bulk.mirror(self.name, (member.attempt, member.rank, stream), end, durable=durable)
                if durable and files.size_of(self._path_at_home(member, stream)) < end:
                    raise Trouble(f"the end of its {stream} has yet to arrive from {self.allocation.instance}")
        return too_large

    def _path_at_home(self, member: MemberReport, stream: str) -> str:
        return self._site.launch(self.name).stream_path(member.attempt, member.rank, stream)

    def _tell_of_cut_streams(self, seen: Seen) -> bool:
        """Returns whether there are any. What is left of them stays at the site."""
        cut = [member for member in seen.members if member.cut_streams]
        for member in cut:
            note = (
                f"monkey: the end of its {' and '.join(member.cut_streams)} is missing on {self.allocation.instance}\n"
            )
            os.makedirs(self._site.launch(self.name).logs, exist_ok=True)
            with open(self._path_at_home(member, "notes"), "a") as file:
                file.write(note)
        return bool(cut)

    async def _read_metrics(self, seen: Seen) -> None:
        """Keep the job's last values and declared parameters current."""
        for member in seen.members:
            offset, size = self._metrics_read.get(member.attempt, 0), member.sizes.get("metrics", 0)
            standing = self._store.job(self.job_id).launch(self.name).standing
            if member.rank or offset >= size or not (standing is Standing.LIVE or seen.done):
                continue
            details = self._store.details(self.job_id)
            path = self._path_at_home(member, "metrics")
            read = functools.partial(curves.read_latest, path, offset, details.metrics)
            metrics, declared, offset = await in_thread(read) if size - offset > 1 << 18 else read()
            self._metrics_read[member.attempt] = offset
            self._store.set_details(self.job_id, metrics=metrics, params=params.merged(details.params, declared))

    async def _collect(self, job: Job, launch: Launch) -> None:
        seen, outputs = self.seen, {}
        if self._copying:
            await asyncio.wait([self._copying])
        async with self._lock.held():
            seen, theirs = await self._gather(job, launch, seen)
            stays = seen.checkpoint_is_bulky and not theirs and self._is_too_large(seen.members[-1])
            if not (stays or has_succeeded(job, launch, seen)):  # its next attempt starts from outputs that stay
                await self._bring_checkpoint(seen)
            for member in () if launch.allocation.rank else seen.members:
                if output := await self._bring_output(member, whatever_size=bool(theirs)):
                    outputs[member.attempt] = output
            if theirs:
                last = seen.members[-1].attempt
                outputs[last] = fetching.merged(self._site.store, outputs.get(last), theirs)
            logs_at_site = await self.bring_logs(seen, durable=True)
            if lifecycle.counts(job, launch, seen):
                await self._read_metrics(seen)
            logs_at_site |= self._tell_of_cut_streams(seen)
            self._apply(lifecycle.collected, seen, outputs, logs_at_site, time.time())
            await self._store.stored(self.job_id)

    def _is_too_large(self, member: MemberReport) -> bool:
        return fetching.must_stay(self.link, member.output_size)

    async def _bring_output(self, member: MemberReport, *, whatever_size: bool) -> Output | None:
        if not member.output:
            return None
        try:
            return await fetching.collect(self.link, self.allocation, self.job_id, member, whatever_size=whatever_size)
        except Trouble:
            if member.attempt == self.seen.members[-1].attempt or self.link.trouble:
                raise
            return None  # of an earlier attempt, which must not keep the result from coming

    async def _release(self, job: Job, launch: Launch) -> None:
        others = self._others.values() if job.needs.is_shell else ()
        if guests := [each.task for each in others if each.allocation.within == self.name]:
            self._tell(each.get_name() for each in guests)
            await asyncio.wait(guests)  # Their files may be in its pod.
        async with self._lock.held():  # `gc` must find an output in the database or at its launch
            await self.provider.release(self.allocation.instance, self.name, keep_logs=launch.logs_at_site)
        if job.state is State.SUCCEEDED or job.checkpoints:
            await checkpoints.drop_the_rest(self._store, self._site, job.id)
        self._store.change(self.job_id, lambda now: lifecycle.released(now, self.name), urgent=False)


def has_succeeded(job: Job, launch: Launch, seen: Seen) -> bool:
    return endings.judge(job, launch, seen.members[-1])[0] is Outcome.SUCCEEDED


def _metrics_size(seen: Seen) -> int:
    return sum(member.sizes.get("metrics", 0) for member in seen.members)
