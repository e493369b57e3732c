"""Keeps a follower on every open launch, wakes them on news, and asks about many launches at once."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from monkey.core.jobs.model import Allocation, Job, Standing
from monkey.core.launches.controller import LaunchController
from monkey.providers.contract import Presence, Seen, Trouble

if TYPE_CHECKING:
    from monkey.core.app import Core

_POLLS_TO_A_QUEUED = 15  # an engine's queue may hold thousands, and its provider says when one moves
_LAUNCHES_TO_A_POLL = 1000  # with more, the machines take turns


class Reconciler:
    def __init__(self, core: "Core") -> None:
        self.core = core
        self.controllers: dict[str, LaunchController] = {}
        self._asked: defaultdict[tuple[str, str], dict[str, asyncio.Future[Seen]]] = defaultdict(dict)
        self._queries: set[asyncio.Task[None]] = set()
        self._polls = 0
        core.engine.listeners.append(self._on_change)

    def _on_change(self, stored: Job | None, job: Job) -> None:
        before = {launch.name: launch for launch in stored.launches} if stored else {}
        for launch in job.launches:
            old = before.get(launch.name)
            if launch.standing is Standing.CLOSED:
                continue
            if launch.name not in self.controllers:
                controller = self.controllers[launch.name] = LaunchController(
                    self.core, job.id, launch.name, fresh=not old
                )
                controller.task.add_done_callback(lambda _, name=launch.name: self.controllers.pop(name))  # type: ignore[misc]
            elif old and old.stop is not launch.stop:
                self.controllers[launch.name].wake()

    def wake(self, launches: Iterable[str]) -> None:
        for name in launches:
            if controller := self.controllers.get(name):
                controller.pace.hurry(time.monotonic())  # what the news is of may show only later
                controller.wake()

    def launches_on(self, provider: str, instance: str) -> list[str]:
        grants = ((name, controller.grant) for name, controller in self.controllers.items())
        return [name for name, grant in grants if (grant.provider, grant.instance) == (provider, instance)]

    def poll(self) -> None:
        """Backs the events up: NFS sends none, and a runner that an earlier agent started is no child of this one."""
        self._polls += 1
        everyone = self._polls % _POLLS_TO_A_QUEUED == 0
        now = time.monotonic()
        due = [each for each in self.controllers.values() if (everyone if each.seen.queued else each.pace.is_due(now))]
        turns = 1 if everyone else min(_POLLS_TO_A_QUEUED, 1 + len(due) // _LAUNCHES_TO_A_POLL)
        for controller in due:
            if hash(controller.grant.instance) % turns == self._polls % turns:
                controller.wake()

    async def observe(self, grant: Allocation, launch: str) -> Seen:
        place = (grant.provider, grant.instance)
        if place not in self._asked:
            query = asyncio.create_task(self._query(*place))
            self._queries.add(query)
            query.add_done_callback(self._queries.discard)
        if launch not in self._asked[place]:
            self._asked[place][launch] = asyncio.get_running_loop().create_future()
        return await asyncio.shield(self._asked[place][launch])

    async def _query(self, provider: str, instance: str) -> None:
        """Runs after every follower that woke in this turn of the loop has asked."""
        asked = self._asked.pop((provider, instance))
        try:
            seen = await self.core.registry.get(provider).observe(instance, list(asked))
        except Exception as error:
            reason = (
                str(error) if isinstance(error, Trouble) else f"{provider} gave a report that is unreadable: {error!r}"
            )
            seen = dict.fromkeys(asked, Seen(Presence.UNKNOWN, reason))
        for name, answer in asked.items():
            if not answer.done():
                answer.set_result(seen[name])

    async def close(self) -> None:
        tasks = [*self._queries, *(controller.task for controller in self.controllers.values())]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
