"""How much of an attempt's outputs comes home as it ends, and how much more may follow."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace

from monkey.agent.storage import manifest, outline
from monkey.agent.storage.manifest import FOLDER, Entry
from monkey.agent.storage.store import Store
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


async def collect(link: Link, allocation: Allocation, job: str, member: MemberReport, *, whatever_size: bool) -> Output:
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
    return Output(member.output, member.output_size, allocation.provider, allocation.instance, part.at_home, part.lost)


def merged(store: Store, lead: Output | None, peers: dict[int, Output]) -> Output:
    """A gang's outputs: rank 0's at the top, and each other's under rank-N."""
    lost = next((each for each in (lead, *peers.values()) if each and each.lost), None)
    if lead and lost:
        top_of_lead = outline.read(store, lead.snapshot)
        if top_of_lead is None or manifest.is_split(top_of_lead):
            top_of_lead, peers = {}, {0: lead, **peers}
        entries = dict(top_of_lead)
    else:
        entries = dict(store.tree(lead.snapshot)) if lead else {}
    for rank, output in peers.items():
        name = f"rank-{rank}"
        while name in entries:
            name += "_"
        entries[name] = Entry(FOLDER, output.snapshot, output.size)
    with store.writer() as writer:
        if not lost:
            top = writer.add_tree(entries)
            return Output(top.ref, top.size)
        root = manifest.digest_of(data := manifest.encode(entries))
        size = sum(entry.size for entry in entries.values())
        return replace(lost, snapshot=root, size=size, at_home=outline.add(writer, root, {root: data}))
