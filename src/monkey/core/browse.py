"""Listing and reading a job's outputs wherever they are now, without bringing them all home."""

import os
from collections.abc import Callable
from typing import Any

from monkey._errors import MonkeyError
from monkey.agent import browse, wire
from monkey.agent.browse import Source
from monkey.agent.manifest import EMPTY
from monkey.core.core import Core
from monkey.providers.connection import in_thread
from monkey.providers.contract import Trouble
from monkey.providers.link import Link

MOST_READ = 4 << 20


class Outputs:
    def __init__(self, core: Core, link: Link | None, source: Source) -> None:
        """With no link, they are at home."""
        self.core = core
        self.link = None if link and link.is_home else link
        self.source = source

    async def ask(self, question: Callable[..., Any], **arguments: Any) -> Any:
        """`question` is one of `agent.browse`."""
        if self.link:
            return await self.link.call(question.__name__, source=self.source, **arguments)
        return await in_thread(lambda: question(self.core.site, self.source, **arguments))

    async def read(self, path: str, start: int, end: int) -> bytes:
        end = min(end, start + MOST_READ)
        if self.link:
            return await self.link.bulk.read_output(self.source, path, start, end)

        def read() -> bytes:
            try:
                with open(browse.locate(self.core.site, self.source, path), "rb") as file:
                    return os.pread(file.fileno(), max(0, end - start), start)
            except wire.Refused as error:
                raise MonkeyError(f"Among the outputs {error}.") from None

        return await in_thread(read)


async def look(core: Core, job_id: str, question: Callable[..., Any], **arguments: Any) -> tuple[Outputs, Any]:
    """The newest outputs that can be reached, and their answer. Raises Trouble if there are none."""
    job = core.engine.job(job_id)
    if job.live:
        try:
            link = core.registry.get(job.live.grant.provider).site(job.live.grant.instance)
            running = Outputs(core, link, {"launch": job.live.name})
            if (answer := await running.ask(question, **arguments)) is not None:
                return running, answer
        except Trouble:
            if not (job.output or job.checkpoint) and core.engine.job(job_id).live:
                raise
    stored = _stored(core, job_id)
    return stored, await stored.ask(question, **arguments)


def _stored(core: Core, job_id: str) -> Outputs:
    job = core.engine.job(job_id)
    if not job.output:
        return Outputs(core, None, {"snapshot": job.checkpoint or EMPTY, "job": job_id})
    snapshot, provider, instance = job.output.snapshot, job.output.provider, job.output.instance
    if provider and instance and not core.site.store.has_tree(snapshot):
        return Outputs(core, core.registry.get(provider).site(instance), {"snapshot": snapshot})
    return Outputs(core, None, {"snapshot": snapshot})
