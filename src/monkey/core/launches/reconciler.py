"""Keeps a controller on every open launch, and wakes it on news."""

import time
from collections.abc import Iterable

from monkey.agent.site.layout import Site
from monkey.core import tasks
from monkey.core.jobs.model import Job, Launch, Standing
from monkey.core.launches.controller import LaunchController, Preparer, Tools
from monkey.core.launches.gang_peers import GangMemberController
from monkey.core.launches.observer import Observer
from monkey.core.launches.registry import Registry
from monkey.core.launches.store_lock import StoreLock
from monkey.core.store.job_store import JobStore

_POLLS_TO_A_QUEUED = 15  # an engine's queue may hold thousands, and its provider says when one moves
_LAUNCHES_TO_A_POLL = 1000  # with more, the machines take turns


class Reconciler:
    """Follows the store: each launch that is not closed gets a controller, be it new or left by an earlier core.

    Providers call `wake` when they have news, and the core calls `poll` in case they missed some.
    """

    def __init__(self, store: JobStore, registry: Registry, site: Site, lock: StoreLock, preparer: Preparer) -> None:
        self._controllers: dict[str, LaunchController] = {}
        self._tools = Tools(store, registry, site, lock, preparer, Observer(registry))
        self._polls = 0
        store.job_changed.subscribe(self._on_change)

    def _on_change(self, stored: Job | None, job: Job) -> None:
        before = {launch.name: launch for launch in stored.launches} if stored else {}
        for launch in job.launches:
            old = before.get(launch.name)
            if launch.standing is Standing.CLOSED:
                continue
            if launch.name not in self._controllers:
                kind = GangMemberController if job.needs.is_gang else LaunchController
                controller = kind(self._tools, self._controllers, job.id, launch.name, fresh=not old)
                self._controllers[launch.name] = controller
                controller.task.add_done_callback(lambda task: self._controllers.pop(task.get_name()))
            elif old and old.stop is not launch.stop:
                self._controllers[launch.name].wake()

    def wake(self, launches: Iterable[str]) -> None:
        for name in launches:
            if controller := self._controllers.get(name):
                controller.hear_news()

    def abandon(self, job: Job) -> None:
        """Leave the launches of a job that has been removed as they are."""
        for launch in job.launches:
            if controller := self._controllers.get(launch.name):
                controller.task.cancel()

    def open_launches(self) -> list[tuple[Job, Launch]]:
        """This is quick however long the queue is."""
        found = ((self._tools.store.active.get(each.job_id), name) for name, each in self._controllers.items())
        return [(job, job.launch(name)) for job, name in found if job]

    def launches_on(self, provider: str, instance: str) -> list[str]:
        allocations = ((name, controller.allocation) for name, controller in self._controllers.items())
        return [
            name
            for name, allocation in allocations
            if (allocation.provider, allocation.instance) == (provider, instance)
        ]

    def poll(self) -> None:
        """Backs the events up: NFS sends none, and a runner that an earlier agent started is no child of this one."""
        self._polls += 1
        everyone = self._polls % _POLLS_TO_A_QUEUED == 0
        now = time.monotonic()
        due = [each for each in self._controllers.values() if (everyone if each.seen.queued else each.pace.is_due(now))]
        turns = 1 if everyone else min(_POLLS_TO_A_QUEUED, 1 + len(due) // _LAUNCHES_TO_A_POLL)
        for controller in due:
            if hash(controller.allocation.instance) % turns == self._polls % turns:
                controller.wake()

    async def close(self) -> None:
        await tasks.end(controller.task for controller in self._controllers.values())
        await self._tools.observer.close()
