"""A provider whose every request and reply waits in the world until the schedule delivers it."""

import asyncio
import time
from dataclasses import replace

from monkey.agent.site.order import Cause
from monkey.agent.storage.outline import Part
from monkey.providers.contract import Machine, NotSent, Presence, Seen, Trouble, Unreachable


class Line:
    """One core's connection to one site. It stands in for `Link` and its `bulk`."""

    is_home = False
    fetch_limit = 1 << 30

    def __init__(self, world, core, site):
        self.world, self.core, self.site = world, core, site
        self.bulk = self
        self.machine = Machine(site.name, known=False, trouble=f"connecting to {site.name}", connecting=True)
        self.is_lost = False
        self._calls = []

    @property
    def trouble(self):
        return self.machine.trouble

    @property
    def is_up(self):
        return not self.machine.trouble

    def connect(self):
        self.is_lost = False
        self._publish(self.site.describe())

    def drop(self):
        for answer in self._calls:
            if not answer.done():
                answer.set_exception(Unreachable(f"{self.site.name} is unreachable"))
        self._calls = []
        self._publish(replace(self.machine, trouble=f"{self.site.name} is unreachable", connecting=False))

    def _publish(self, machine):
        if machine != self.machine:
            self.machine = machine
            self.core.engine.replan()

    async def ask(self, operation, argument):
        if not self.is_up:
            raise NotSent(self.machine.trouble)
        self._calls.append(answer := asyncio.get_running_loop().create_future())
        self.world.send(self.site, operation, argument, answer)
        return await answer

    async def pull(self, digest, job):
        await self.ask("offer", digest)

    async def pull_part(self, digest, job, choose):
        await self.pull(digest, job)
        return Part(digest)

    async def call(self, operation, **arguments):
        assert operation == "is_whole"  # nothing is purged here
        return True

    async def pull_checkpoint(self, job, launch, reported):
        at_home = self.world.checkpoints(job).blobs
        newest = reported if reported in at_home else await self.ask("offer_checkpoint", launch)
        if not newest:
            raise Trouble(f"{self.site.name} has no checkpoint of {launch}")
        at_home.add(newest)
        return newest


class Provider:
    def __init__(self, world, lines):
        self.world, self.lines = world, lines

    def site(self, instance):
        return self.lines[instance]

    async def release(self, instance, launch, *, keep_logs):
        await self.lines[instance].ask("release", launch)

    async def start(self, instance, order, private, say):
        self.world.promises.on_order(order)
        return self._heard(instance, await self.lines[instance].ask("start", order))

    async def stop(self, instance, launch, *, hard):
        await self.lines[instance].ask("stop", launch)

    async def observe(self, instance, launches):
        try:
            reports = await self.lines[instance].ask("observe", launches)
        except Unreachable as error:
            if not self.lines[instance].is_lost:
                return dict.fromkeys(launches, Seen(Presence.UNKNOWN, str(error)))
            self.world.promises.given_up.update(launches)
            return dict.fromkeys(launches, Seen(Presence.LOST, f"{instance} was lost", heard_at=time.time()))
        return {name: self._heard(instance, seen) for name, seen in reports.items()}

    def _heard(self, instance, seen):
        declined = any(member.ending and member.ending.cause == Cause.DECLINED for member in seen.members)
        if declined and self.lines[instance].is_up:
            self.lines[instance].connect()
        return seen
