"""A job's logs: from the copy at home as far as that goes, and from the site beyond."""

import asyncio
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.core.jobs.model import Job, Launch, Standing
from monkey.core.launches.registry import Registry
from monkey.providers.contract import Trouble
from monkey.providers.transport.link import Link
from monkey.spec.views.jobs import LogSizes

_PIECE = 4 << 20


@dataclass(eq=False)
class Logs:
    """Reads a job's streams for the API and the dashboard. What only an unreachable site has raises Trouble."""

    _registry: Registry
    _site: Site

    def _link(self, launch: Launch) -> Link:
        return self._registry.get(launch.allocation.provider).site(launch.allocation.instance)

    async def sizes(self, job: Job) -> list[LogSizes]:
        """How long each member's streams are, in the order of attempts."""
        listed: list[LogSizes] = []
        for attempt in job.attempts:
            for member in attempt.members:
                launch = job.launch_of(attempt, member.rank)
                known = self._site.launch(launch.name).stream_sizes(attempt.number, member.rank)
                further = member.sizes if launch.logs_at_site else {}
                if launch.standing in (Standing.LIVE, Standing.PEER):
                    try:
                        if not (link := self._link(launch)).is_home:
                            async with asyncio.timeout(2):
                                further = await link.stream_sizes(launch.name, attempt.number, member.rank)
                    except (Trouble, TimeoutError):
                        pass
                log, notes = (max(known[stream], further.get(stream, 0)) for stream in ("log", "notes"))
                place = launch.allocation.instance
                listed.append(LogSizes(attempt=attempt.number, rank=member.rank, instance=place, log=log, notes=notes))
        return listed

    async def tail(self, launch: Launch, stream: tuple[int, int, str], length: int) -> bytes:
        """The end of a stream that is still being written, which may be ahead of the copy at home."""
        end = files.size_of(self._site.launch(launch.name).stream_path(*stream))
        if not (link := self._link(launch)).is_home:
            end = max(end, (await link.stream_sizes(launch.name, *stream[:2])).get(stream[2], 0))
        return b"".join([piece async for piece in self.read(launch, stream, max(0, end - length), end)])

    async def read(self, launch: Launch, stream: tuple[int, int, str], start: int, end: int) -> AsyncIterator[bytes]:
        path = self._site.launch(launch.name).stream_path(*stream)
        while start < end:
            if start < files.size_of(path):
                with open(path, "rb") as file:
                    piece = os.pread(file.fileno(), min(end - start, files.CHUNK), start)
            else:
                try:
                    piece = await self._link(launch).bulk.read(launch.name, stream, start, min(end, start + _PIECE))
                except Trouble:
                    if start < files.size_of(path):
                        continue  # it came home, and left the site, as this was asked
                    raise
            if not piece:
                return
            start += len(piece)
            yield piece
