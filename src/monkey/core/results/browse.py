"""Listing and reading a job's outputs wherever they are now, without bringing them all home."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from monkey.agent import wire
from monkey.agent.server import browse
from monkey.agent.server.browse import Source
from monkey.agent.site.layout import Site
from monkey.agent.storage import outline
from monkey.agent.storage.manifest import FILE
from monkey.common.errors import MonkeyError
from monkey.core.jobs.model import Job, Output
from monkey.core.launches.registry import Registry
from monkey.core.results.outputs import NEWEST, Choice, Left, Outputs, stored
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble
from monkey.providers.transport.connection import in_thread
from monkey.providers.transport.link import Link

T = TypeVar("T")

MOST_READ = 4 << 20


class Folder:
    """A job's files in one place. A question or a read raises Trouble if that place is out of reach."""

    def __init__(self, site: Site, link: Link | None, source: Source, left: Left | None = None) -> None:
        """With no link, they are at home. What earlier attempts `left` always is."""
        self.site = site
        self.link = None if link and link.is_home else link
        self.source = source
        self.left = left or {}

    async def listing(self, path: str) -> browse.Listing | None:
        """None if the files are those of a launch that has no folder now."""
        if self.link:
            return await self.link.list_output(self.source, path, self._earlier())
        return await in_thread(lambda: browse.survey(self.site, self.source, path, self._earlier()))

    async def event_files(self) -> dict[str, int] | None:
        if self.link:
            return await self.link.event_files(self.source, self._earlier())
        return await in_thread(lambda: browse.event_files(self.site, self.source, self._earlier()))

    def _earlier(self) -> browse.Earlier:
        return [browse.File(path, e.kind, e.size, e.mtime_ns / 1e9, number) for path, (e, number) in self.left.items()]

    async def read(self, path: str, start: int, end: int) -> bytes:
        end = min(end, start + MOST_READ)
        found = (await self.listing(path) or {}).get("file") if path in self.left else None
        is_left = bool(found and found.attempt and self.left[path][0].kind == FILE)
        if self.link and not is_left:
            return await self.link.bulk.read_output(self.source, path, start, end)

        def read() -> bytes:
            site = self.site
            try:
                place = (
                    site.store.blob_path(self.left[path][0].ref) if is_left else browse.locate(site, self.source, path)
                )
                with open(place, "rb") as file:
                    return os.pread(file.fileno(), max(0, end - start), start)
            except wire.Refused as error:
                raise MonkeyError(f"Among the outputs {error}.") from None

        return await in_thread(read)


@dataclass(eq=False)
class Browser:
    """Finds the place that has a job's newest files, for the dashboard and `monkey tensorboard`."""

    _store: JobStore
    _registry: Registry
    _site: Site
    _outputs: Outputs

    async def look(
        self, job_id: str, question: Callable[[Folder], Awaitable[T | None]], choice: Choice = NEWEST
    ) -> tuple[Folder, T]:
        """The newest outputs that can be reached, and their answer. Raises Trouble if there are none."""

        async def left(job: Job, newest: int) -> Left:
            return await self._outputs.left_by_others(job, newest, far=False) if choice.is_of_all else {}

        job = self._store.job(job_id)
        if job.live and choice.takes_the_running(job):
            try:
                link = self._registry.get(job.live.allocation.provider).site(job.live.allocation.instance)
                earlier = await left(job, job.attempts[-1].number if job.attempts else 0)
                running = Folder(self._site, link, {"launch": job.live.name}, earlier)
                if (answer := await question(running)) is not None:
                    return running, answer
            except Trouble:
                if not (job.output or job.checkpoint) and self._store.job(job_id).live:
                    raise
        kept, newest = stored(job := self._store.job(job_id), choice)
        earlier = await left(job, newest)
        if isinstance(kept, Output) and self._outputs.is_away(kept):
            try:
                if not kept.lost:
                    away = Folder(self._site, self._outputs.site_of(kept), {"snapshot": kept.snapshot}, earlier)
                    return await ask_stored(away, question)
            except Trouble:
                if not kept.at_home:
                    raise
            root = kept.snapshot
            snapshot, _ = await in_thread(lambda: outline.assemble(self._site.store, root, lambda _: True))
        else:
            snapshot = await self._outputs.at_home(job_id, kept)
        here = Folder(self._site, None, {"snapshot": snapshot}, earlier)
        return await ask_stored(here, question)


async def ask_stored(folder: Folder, question: Callable[[Folder], Awaitable[T | None]]) -> tuple[Folder, T]:
    answer = await question(folder)
    assert answer is not None  # A snapshot always has an answer.
    return folder, answer
