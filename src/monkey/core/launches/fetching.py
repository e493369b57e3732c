"""How much of an attempt's outputs comes home as it ends, and how much more may follow."""

import shutil
import sys
from collections.abc import Mapping

from monkey.core.jobs.model import Allocation, Output
from monkey.providers.contract import MemberReport, Trouble
from monkey.providers.transport.link import Link

_SMALL, _TINY, _ALL_THE_TINY = 16 << 20, 64 << 10, 64 << 20
_MOST_RESERVED = 5 << 30


def has_room(home: str, size: int) -> bool:
    """Whether that much is a safe share of the free disk."""
    disk = shutil.disk_usage(home)
    return size <= disk.free // 4 and disk.free - size >= min(disk.total // 20, _MOST_RESERVED)


def must_stay(link: Link, size: int) -> bool:
    """A site with no limit is about to go."""
    if link.is_home or link.fetch_limit == sys.maxsize:
        return False
    return size > link.fetch_limit or (size > _SMALL and not has_room(link.bulk.home.path, size))


def small_ones(sizes: Mapping[str, int], limit: int) -> list[str]:
    """The smallest first, as far as the limit goes. Tiny ones come whatever that is."""
    chosen, total = [], 0
    for digest, size in sorted(sizes.items(), key=lambda item: item[1]):
        total += size
        if size > _SMALL or total > (max(limit, _ALL_THE_TINY) if size <= _TINY else limit):
            break
        chosen.append(digest)
    return chosen


async def collect(link: Link, grant: Allocation, job: str, member: MemberReport, *, whatever_size: bool) -> Output:
    assert member.output
    if not whatever_size and must_stay(link, member.output_size):
        limit = link.fetch_limit if has_room(link.bulk.home.path, link.fetch_limit) else min(link.fetch_limit, _SMALL)
        part = await link.bulk.pull_part(member.output, job, lambda sizes: small_ones(sizes, limit))
    else:
        try:
            await link.bulk.pull(member.output, job)
            return Output(member.output, member.output_size)
        except Trouble:
            if link.trouble:
                raise
            part = await link.bulk.pull_part(member.output, job, list)  # it may have been purged as it waited
            if not part.lost:
                return Output(member.output, member.output_size)
    return Output(member.output, member.output_size, grant.provider, grant.instance, part.at_home, part.lost)
