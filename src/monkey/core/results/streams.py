"""A job's logs: from the copy at home as far as that goes, and from the site beyond."""

import asyncio
import os
from collections.abc import AsyncIterator
from typing import Any

from monkey.agent import files
from monkey.core.app import Core
from monkey.core.jobs.model import Job, Launch, Standing
from monkey.providers.contract import Trouble
from monkey.providers.transport.link import Link

_PIECE = 4 << 20


def _link(core: Core, launch: Launch) -> Link:
    return core.registry.get(launch.grant.provider).site(launch.grant.instance)


async def sizes(core: Core, job: Job) -> list[dict[str, Any]]:
    """How long each member's streams are, in the order of attempts."""
    listed = []
    for attempt in job.attempts:
        for member in attempt.members:
            launch = job.launch_of(attempt, member.rank)
            known = core.site.launch(launch.name).stream_sizes(attempt.number, member.rank)
            further = member.sizes if launch.logs_at_site else {}
            if launch.standing in (Standing.LIVE, Standing.PEER):
                try:
                    if not (link := _link(core, launch)).is_home:
                        async with asyncio.timeout(2):
                            (further,) = await link.call(
                                "sizes", name=launch.name, members=[(attempt.number, member.rank)]
                            )
                except (Trouble, TimeoutError):
                    pass
            longest = {stream: max(size, further.get(stream, 0)) for stream, size in known.items()}
            listed.append(
                {"attempt": attempt.number, "rank": member.rank, "instance": launch.grant.instance, **longest}
            )
    return listed


async def read(core: Core, launch: Launch, stream: tuple[int, int, str], start: int, end: int) -> AsyncIterator[bytes]:
    path = core.site.launch(launch.name).stream_path(*stream)
    while start < end:
        if start < files.size_of(path):
            with open(path, "rb") as file:
                piece = os.pread(file.fileno(), min(end - start, files.CHUNK), start)
        else:
            try:
                piece = await _link(core, launch).bulk.read(launch.name, stream, start, min(end, start + _PIECE))
            except Trouble:
                if start < files.size_of(path):
                    continue  # it came home, and left the site, as this was asked
                raise
        if not piece:
            return
        start += len(piece)
        yield piece
