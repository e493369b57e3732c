"""Listing and reading a job's outputs wherever they are now, without bringing them all home."""

import os
from collections.abc import Callable
from typing import Any

from monkey.agent import wire
from monkey.agent.server import browse
from monkey.agent.server.browse import Source
from monkey.agent.storage import outline
from monkey.agent.storage.manifest import FILE
from monkey.common.errors import MonkeyError
from monkey.core.app import Core
from monkey.core.jobs.model import Job, Output
from monkey.core.results import outputs
from monkey.providers.contract import Trouble
from monkey.providers.transport.connection import in_thread
from monkey.providers.transport.link import Link

MOST_READ = 4 << 20


class Outputs:
    def __init__(self, core: Core, link: Link | None, source: Source, left: outputs.Left | None = None) -> None:
        """With no link, they are at home. What earlier attempts `left` always is."""
        self.core = core
        self.link = None if link and link.is_home else link
        self.source = source
        self.left = left or {}

    async def ask(self, question: Callable[..., Any], **arguments: Any) -> Any:
        """`question` is one of `agent.browse`."""
        if self.left:
            found = self.left.items()
            arguments["earlier"] = [(path, e.kind, e.size, e.mtime_ns / 1e9, attempt) for path, (e, attempt) in found]
        if self.link:
            return await self.link.call(question.__name__, source=self.source, **arguments)
        return await in_thread(lambda: question(self.core.site, self.source, **arguments))

    async def read(self, path: str, start: int, end: int) -> bytes:
        end = min(end, start + MOST_READ)
        found = (await self.ask(browse.survey, path=path) or {}).get("file") if path in self.left else None
        is_left = bool(found and browse.File(*found).attempt and self.left[path][0].kind == FILE)
        if self.link and not is_left:
            return await self.link.bulk.read_output(self.source, path, start, end)

        def read() -> bytes:
            site = self.core.site
            try:
                place = (
                    site.store.blob_path(self.left[path][0].ref) if is_left else browse.locate(site, self.source, path)
                )
                with open(place, "rb") as file:
                    return os.pread(file.fileno(), max(0, end - start), start)
            except wire.Refused as error:
                raise MonkeyError(f"Among the outputs {error}.") from None

        return await in_thread(read)


async def look(
    core: Core, job_id: str, question: Callable[..., Any], choice: outputs.Choice = outputs.NEWEST, **arguments: Any
) -> tuple[Outputs, Any]:
    """The newest outputs that can be reached, and their answer. Raises Trouble if there are none."""

    async def left(job: Job, newest: int) -> outputs.Left:
        return await outputs.left_by_others(core, job, newest, far=False) if choice.is_of_all else {}

    job = core.engine.job(job_id)
    if job.live and choice.takes_the_running(job):
        try:
            link = core.registry.get(job.live.grant.provider).site(job.live.grant.instance)
            earlier = await left(job, job.attempts[-1].number if job.attempts else 0)
            running = Outputs(core, link, {"launch": job.live.name}, earlier)
            if (answer := await running.ask(question, **arguments)) is not None:
                return running, answer
        except Trouble:
            if not (job.output or job.checkpoint) and core.engine.job(job_id).live:
                raise
    kept, newest = outputs.stored(job := core.engine.job(job_id), choice)
    earlier = await left(job, newest)
    if isinstance(kept, Output) and outputs.is_away(core, kept):
        try:
            if not kept.lost:
                away = Outputs(core, outputs.site_of(core, kept), {"snapshot": kept.snapshot}, earlier)
                return away, await away.ask(question, **arguments)
        except Trouble:
            if not kept.at_home:
                raise
        root = kept.snapshot
        snapshot, _ = await in_thread(lambda: outline.assemble(core.site.store, root, lambda _: True))
    else:
        snapshot = await outputs.at_home(core, job_id, kept)
    stored = Outputs(core, None, {"snapshot": snapshot}, earlier)
    return stored, await stored.ask(question, **arguments)
