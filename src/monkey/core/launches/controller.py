"""Brings one launch at its site into line with what the database intends. After a restart it is the same path."""

import asyncio
import functools
import logging
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from monkey.agent import files
from monkey.common.errors import MonkeyError
from monkey.core.jobs import lifecycle
from monkey.core.jobs.lifecycle import Step
from monkey.core.jobs.model import Job, Launch, Outcome, Output, Standing, State, Stop
from monkey.core.launches import checkpoints, endings, fetching, gang_peers, orders
from monkey.core.launches.polling import Pace
from monkey.core.results import curves
from monkey.providers.contract import MemberReport, NoRoom, NotSent, Postponed, Presence, Provider, Seen, Trouble
from monkey.providers.transport.connection import in_thread
from monkey.providers.transport.link import Link
from monkey.spec.job import params

if TYPE_CHECKING:
    from monkey.core.app import Core

log = logging.getLogger(__name__)

_AFTER_THE_NEXT_START = 0.001  # an agent does one thing at a time, and clearing up can wait


class LaunchController:
    def __init__(self, core: "Core", job_id: str, name: str, *, fresh: bool) -> None:
        """`fresh`: no order for it can have been sent yet."""
        self.core = core
        self.engine = core.engine
        self.job_id = job_id
        self.name = name
        self.is_unsent = fresh
        self.grant = self.engine.job(job_id).launch(name).grant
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
        self.gang_peers = gang_peers.GangPeers(self) if self.engine.job(job_id).needs.is_gang else None
        self.task = asyncio.create_task(self._follow())

    def wake(self) -> None:
        self._stale = True
        self._woken.set()

    @property
    def provider(self) -> Provider:
        return self.core.registry.get(self.grant.provider)

    @property
    def link(self) -> Link:
        return self.provider.site(self.grant.instance)

    def _apply(self, event: Callable[..., Job], *arguments: Any) -> Job:
        return self.engine.change(self.job_id, lambda job: event(job, self.name, *arguments))

    async def _follow(self) -> None:
        try:
            while (job := await self._intended()) and job.launch(self.name).standing != Standing.CLOSED:
                try:
                    if self._stale and job.launch(self.name).standing is not Standing.SETTLED:
                        self._woken.clear()
                        self._stale = False
                        self._see(await self.core.reconciler.observe(self.grant, self.name))
                        if not self.seen.done:
                            continue
                        job = self.engine.job(self.job_id)  # collecting only reads, so one commit serves both
                    await self._act(job, job.launch(self.name))
                except Exception as error:
                    self._complain(error)
                    self._stale = True
                    await self._woken.wait()  # at once if there was news while it failed
                    self._woken.clear()
        finally:
            if self._copying:
                self._copying.cancel()

    async def _intended(self) -> Job | None:
        """The job, once the database has all that is to be acted on. What was merely seen may follow later."""
        stored, job = self.engine.pending.jobs.get(self.job_id, (None, None))
        if stored and job and stored.launches == job.launches:
            return job
        return await self.engine.stored(self.job_id)

    def _see(self, seen: Seen) -> None:
        seen = self._unless_astray(seen)
        self.seen = self.gang_peers.hear(seen) if self.gang_peers else seen
        if not self.core.registry.cloud(self.grant.provider):  # there each look says how far to bill
            self.pace.note(self.seen, time.monotonic())
        old = self.engine.job(self.job_id)
        successor = self.core.reconciler.controllers.get(old.live.name) if old.live else None
        job = lifecycle.returned(old, self.name, self.seen, is_successor_unsent=not successor or successor.is_unsent)
        job = lifecycle.observed(job, self.name, self.seen, time.time())
        self.engine.replace(old, job, urgent=(job.state, job.launches) != (old.state, old.launches))

    def _unless_astray(self, seen: Seen) -> Seen:
        """An address may come to lead elsewhere. That the launch is not there says nothing of whether it runs."""
        site = self.grant.site
        if not (seen.astray or (seen.presence is Presence.GONE and site and seen.site != site)):
            self._astray_since = None
            return seen
        self._astray_since = self._astray_since or time.monotonic()
        lost = time.monotonic() - self._astray_since >= self.provider.lost_after
        reason = f"it was started at {site}, and {self.grant.instance} now leads to another machine or folder"
        return Seen(Presence.LOST if lost else Presence.UNKNOWN, reason, astray=True)

    def _complain(self, error: Exception) -> None:
        if files.is_out_of_space(error):
            reason = f"the disk that holds {self.core.home.path} is full; free some space"
        else:
            reason = str(error) if isinstance(error, Trouble) else f"the core failed on it ({error!r}); see monkey.log"
        if reason != self._trouble:
            log.warning("%s: %s", self.name, reason, exc_info=not isinstance(error, Trouble))
        self._trouble = self.doing = reason
        self.pace.hurry(time.monotonic())
        if self.job_id in self.engine.ledger.jobs:
            self._apply(lifecycle.postponed if isinstance(error, Postponed) else lifecycle.stalled, reason)

    async def _act(self, job: Job, launch: Launch) -> None:
        step = Step.WAIT if lifecycle.may_go_on(job, launch, self.seen) else lifecycle.next_step(launch, self.seen)
        if step is Step.START:
            await self._start(job, launch)
        elif step is Step.STOP:
            await self.provider.stop(
                self.grant.instance, self.name, hard=launch.stop is Stop.KILL or launch.standing is Standing.VOID
            )
            self._stale = True
        elif step is Step.COLLECT:
            await self._collect(job, launch)
        elif step is Step.RELEASE:
            await self._release(job, launch)
        else:
            if self.gang_peers:
                await self.gang_peers.tend()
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
                if not starting.done() and self.engine.job(self.job_id).launch(self.name).stop:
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
        if cloud := self.core.registry.cloud(self.grant.provider):
            spec = self.core.db.spec(self.core.db.details(job.id).spec)
            await cloud.provision(self.grant.instance, [spec.code, *spec.data.values()], self._say)
            self._apply(lifecycle.provisioned)
            self.core.costs.review()  # so that the machine is told its deadline with the order
        await self._hear_from_predecessors(job)
        await self.core.auto_cleanup.make_room(job, self.grant)
        async with self.core.keeping_store():
            order, private = await orders.prepare(self.core, job, launch)
            if self.engine.job(self.job_id).launch(self.name).standing is Standing.VOID:
                raise NotSent("it is no longer needed")
            self.is_unsent = False
            return await self.provider.start(self.grant.instance, order, private, self._say)

    async def _hear_from_predecessors(self, job: Job) -> None:
        """A machine that has come back may still run the attempt that was given up there, which then goes on."""
        for earlier in [each for each in job.launches if each.standing is Standing.REPLACED]:
            seen, now = await self.core.reconciler.observe(earlier.grant, earlier.name), self.engine.job(self.job_id)
            if now.live and now.live.name == self.name:
                self.engine.replace(
                    now, lifecycle.returned(now, earlier.name, seen, is_successor_unsent=self.is_unsent)
                )
            self.core.reconciler.wake([earlier.name])

    def _say(self, doing: str) -> None:
        self.doing = doing
        if self.job_id in self.engine.ledger.jobs:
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
        job = self.engine.job(self.job_id)
        is_wanted = job.launch(self.name).standing in (Standing.LIVE, Standing.REPLACED)
        if is_wanted and job.state is not State.SUCCEEDED and checkpoints.is_new(job, seen.checkpoint):
            began = time.monotonic()
            await checkpoints.bring(self.core, self.link, self.job_id, self.name, seen)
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
                    raise Trouble(f"the end of its {stream} has yet to arrive from {self.grant.instance}")
        return too_large

    def _path_at_home(self, member: MemberReport, stream: str) -> str:
        return self.core.site.launch(self.name).stream_path(member.attempt, member.rank, stream)

    def _tell_of_cut_streams(self, seen: Seen) -> bool:
        """Returns whether there are any. What is left of them stays at the site."""
        cut = [member for member in seen.members if member.cut_streams]
        for member in cut:
            note = f"monkey: the end of its {' and '.join(member.cut_streams)} is missing on {self.grant.instance}\n"
            os.makedirs(self.core.site.launch(self.name).logs, exist_ok=True)
            with open(self._path_at_home(member, "notes"), "a") as file:
                file.write(note)
        return bool(cut)

    async def _read_metrics(self, seen: Seen) -> None:
        """Keep the job's last values and declared parameters current."""
        for member in seen.members:
            offset, size = self._metrics_read.get(member.attempt, 0), member.sizes.get("metrics", 0)
            standing = self.engine.job(self.job_id).launch(self.name).standing
            if member.rank or offset >= size or not (standing is Standing.LIVE or seen.done):
                continue
            await self.engine.written()
            details = self.core.db.details(self.job_id)
            path = self._path_at_home(member, "metrics")
            read = functools.partial(curves.read_latest, path, offset, details.metrics)
            metrics, declared, offset = await in_thread(read) if size - offset > 1 << 18 else read()
            self._metrics_read[member.attempt] = offset
            self.engine.annotate(self.job_id, metrics=metrics, params=params.merged(details.params, declared))
            self.core.sweeps.hear_of(self.engine.job(self.job_id))

    async def _collect(self, job: Job, launch: Launch) -> None:
        seen, outputs = self.seen, {}
        if self._copying:
            await asyncio.wait([self._copying])
        async with self.core.keeping_store():
            theirs: dict[int, Output] = {}
            if self.gang_peers and lifecycle.counts(job, launch, seen):
                seen, theirs = await self.gang_peers.gather(seen, succeeded=_has_succeeded(job, launch, seen))
            stays = seen.checkpoint_is_bulky and not theirs and self._is_too_large(seen.members[-1])
            if not (stays or _has_succeeded(job, launch, seen)):  # its next attempt starts from outputs that stay
                await self._bring_checkpoint(seen)
            for member in () if launch.grant.rank else seen.members:
                if output := await self._bring_output(member, whatever_size=bool(theirs)):
                    outputs[member.attempt] = output
            if theirs:
                last = seen.members[-1].attempt
                outputs[last] = gang_peers.merged(self.core, outputs.get(last), theirs)
            logs_at_site = await self.bring_logs(seen, durable=True)
            if lifecycle.counts(job, launch, seen):
                await self._read_metrics(seen)
            logs_at_site |= self._tell_of_cut_streams(seen)
            self._apply(lifecycle.collected, seen, outputs, logs_at_site, time.time())
            await self.engine.stored(self.job_id)

    def _is_too_large(self, member: MemberReport) -> bool:
        return fetching.must_stay(self.link, member.output_size)

    async def _bring_output(self, member: MemberReport, *, whatever_size: bool) -> Output | None:
        if not member.output:
            return None
        try:
            return await fetching.collect(self.link, self.grant, self.job_id, member, whatever_size=whatever_size)
        except Trouble:
            if member.attempt == self.seen.members[-1].attempt or self.link.trouble:
                raise
            return None  # of an earlier attempt, which must not keep the result from coming

    async def _release(self, job: Job, launch: Launch) -> None:
        await asyncio.sleep(_AFTER_THE_NEXT_START)
        async with self.core.keeping_store():  # `gc` must find an output in the database or at its launch
            await self.provider.release(self.grant.instance, self.name, keep_logs=launch.logs_at_site)
        if job.state is State.SUCCEEDED or job.checkpoints:
            await checkpoints.drop_the_rest(self.core, job.id)
        self.engine.change(self.job_id, lambda now: lifecycle.released(now, self.name), urgent=False)


def _has_succeeded(job: Job, launch: Launch, seen: Seen) -> bool:
    return endings.judge(job, launch, seen.members[-1])[0] is Outcome.SUCCEEDED


def _metrics_size(seen: Seen) -> int:
    return sum(member.sizes.get("metrics", 0) for member in seen.members)
