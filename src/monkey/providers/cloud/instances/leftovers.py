"""What is left to do for a machine that has gone: clearing its part of the bucket, and its last bill."""

import contextlib
import time
from collections.abc import Container

from monkey.agent import files
from monkey.providers.cloud import boot
from monkey.providers.cloud.archive import Archive
from monkey.providers.cloud.backend import Denied
from monkey.providers.cloud.instances.store import Entry
from monkey.providers.cloud.link import CloudLink

_UNWATCHED = 10.0  # with so long a gap before its end was noticed, it is taken to have ended itself


async def settle(entry: Entry, link: CloudLink, kept: Container[str]) -> None:
    """What it published goes, but for the `kept` launches, whose results were too large to bring home."""

    def tidy(archive: Archive) -> float:
        worked_until: float = max((status["now"] for status in archive.statuses().values()), default=0)
        archive.keep_only(lambda name: name.partition("/")[0] in kept)
        return worked_until

    worked_until = 0.0
    with contextlib.suppress(Denied):  # `monkey gc` can do it once the bucket is mended
        worked_until = await link.archive(tidy) if entry.ready else 0
    if entry.instance and entry.instance.stopped_at:
        entry.ran_until = max(entry.ran_until, min(time.time(), entry.instance.stopped_at))
    elif entry.created_at and entry.ended_at and entry.ended_at - entry.ran_until > _UNWATCHED:
        last_needed = max(worked_until, entry.ran_until, entry.created_at)
        entry.ran_until = min(entry.ended_at, last_needed + boot.timeout(entry))
    files.remove(link.known_hosts)
