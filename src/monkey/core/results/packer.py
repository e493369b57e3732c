"""Packs a job's curves when it ends, so that the first table of a large sweep is as quick as the next."""

import asyncio
import functools
import logging
from collections import deque

from monkey.agent.site.layout import Site
from monkey.core import curves
from monkey.core.curves import packed
from monkey.core.jobs.model import FINAL, Job
from monkey.core.store.job_store import JobStore
from monkey.providers.transport.connection import in_thread

log = logging.getLogger(__name__)


class Packer:
    """It takes one job at a time, in a thread. A job that it misses is packed by its first reader."""

    def __init__(self, store: JobStore, site: Site) -> None:
        self._site = site
        self._waiting: deque[list[str]] = deque()
        self._task: asyncio.Task[None] | None = None
        store.job_changed.subscribe(self._on_job)

    def _on_job(self, before: Job | None, job: Job) -> None:
        has_ended = job.state in FINAL and not (before and before.state in FINAL)
        if has_ended and packed.is_worth_packing(paths := curves.paths_of(self._site, job)):
            self._waiting.append(paths)
            if not self._task or self._task.done():
                self._task = asyncio.create_task(self._work())

    async def _work(self) -> None:
        while self._waiting:
            paths = self._waiting.popleft()
            try:
                await in_thread(functools.partial(packed.read, paths, is_final=True))
            except Exception:
                log.exception("%s cannot be packed", paths[-1])

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
