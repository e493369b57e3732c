"""Gives large outputs a second copy: brings them home in the background, from sites that may be purged."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping

from monkey.agent.site.layout import Site
from monkey.agent.storage import trees
from monkey.common.errors import MonkeyError
from monkey.core import tasks
from monkey.core.jobs.model import FINAL, Job, Output, State
from monkey.core.launches import fetching
from monkey.core.launches.registry import Registry
from monkey.core.launches.store_lock import StoreLock
from monkey.core.results.outputs import Outputs
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble
from monkey.providers.transport.timeouts import wait_at_most

log = logging.getLogger(__name__)

_FIRST_RETRY, _RETRY = 1.0, 60.0  # at a start, or with new settings, the sites are still connecting
_AT_A_TIME = 1 << 30  # then what has come is recorded, and the room is looked at again


class Fetcher:
    """Fetches one output at a time, so that it takes one of a link's connections at most, and retries what fails."""

    def __init__(self, store: JobStore, registry: Registry, site: Site, lock: StoreLock, outputs: Outputs) -> None:
        self._store = store
        self._registry = registry
        self._site = site
        self._lock = lock
        self._outputs = outputs
        self._waiting: dict[str, None] = {}  # jobs, in order
        self._has_read_all = False
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        store.job_changed.subscribe(self._on_change)

    def start(self) -> None:
        self.look_again()
        self._task = self._task or asyncio.create_task(self._run())

    def look_again(self) -> None:
        """At all outputs that are away, as when a `fetch_limit` may have changed."""
        self._has_read_all = False
        self._woken.set()

    async def close(self) -> None:
        task, self._task = self._task, None
        await tasks.end([task])

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """For `gc`, which would otherwise wait for hours."""
        await self.close()
        try:
            yield
        finally:
            self.start()

    def _on_change(self, stored: Job | None, job: Job) -> None:
        if _due(job) and job.id not in self._waiting:
            self._waiting[job.id] = None
            self._woken.set()

    async def _run(self) -> None:
        pause = _FIRST_RETRY
        while True:
            self._woken.clear()
            pause = min(_RETRY, 2 * pause) if self._has_read_all else _FIRST_RETRY
            if not self._has_read_all:
                with contextlib.suppress(MonkeyError):
                    self._waiting.update(dict.fromkeys(self._store.history.jobs_with_outputs_away()))
                    self._has_read_all = True
            for job_id in list(self._waiting):
                try:
                    if await self._serve(job_id):
                        del self._waiting[job_id]
                except Trouble:
                    continue
                except Exception:
                    log.exception("could not fetch the outputs of %s", job_id)
                await asyncio.sleep(0)
            await wait_at_most(pause if self._waiting else None, self._woken)

    async def _serve(self, job_id: str) -> bool:
        """Whether nothing is left to do for it."""
        tried: set[Output] = set()  # one that a round leaves as it was has nothing more at its site
        while self._store.knows(job_id):
            due = (each for each in _due(self._store.job(job_id)) if each not in tried)
            if not (output := next(filter(self._may_follow, due), None)):
                break
            if not await self._fetch_more(job_id, output):
                return False
            tried.add(output)
        return True

    def _may_follow(self, output: Output) -> bool:
        """A bucket is not purged, and charges for what leaves it."""
        assert output.provider
        if self._registry.capabilities(output.provider).makes_machines:
            return False
        spec = self._registry.get(output.provider).spec
        return "fetch_limit" not in spec.options or output.size <= spec.fetch_limit

    async def _fetch_more(self, job_id: str, output: Output) -> bool:
        site = self._site
        is_outlined = output.at_home and site.store.has_tree(output.at_home)
        here = trees.total_size(site.store, output.at_home) if output.at_home and is_outlined else 0
        if not fetching.has_room(site.path, output.size - here):
            return False
        async with self._lock.held():
            await self._outputs.fetch_more(job_id, output, _next_ones)
        return True


def _due(job: Job) -> list[Output]:
    """The newest first. A job that is to go on has its files where it needs them."""
    made = [each.output for each in reversed(job.attempts)] if job.state in (*FINAL, State.PAUSED) else []
    return [each for each in made if each and each.is_away]


def _next_ones(sizes: Mapping[str, int]) -> list[str]:
    chosen, total = [], 0
    for digest, size in sizes.items():
        if total < _AT_A_TIME:
            chosen.append(digest)
            total += size
    return chosen
