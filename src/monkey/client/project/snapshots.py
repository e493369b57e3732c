"""Snapshots of the user's files, with a stat cache on disk so that the next one costs only what changed."""

import os
from collections.abc import Callable
from typing import Any

from monkey.agent.storage import manifest
from monkey.agent.storage.listing import Listing, stamps
from monkey.agent.storage.snapshot import Progress, take_snapshot
from monkey.agent.storage.store import Writer
from monkey.client.project.caches import Cache
from monkey.client.project.keys import Keys
from monkey.common.errors import UsageError
from monkey.common.home import Home

# A dataset is searched for keys by content only where someone might drop one, since that reads each file twice.
_KEYS_DEPTH, _KEYS_AMONG = 3, 200


def snapshot(
    home: Home, writer: Writer, root: str, listing: Listing, purpose: str, progress: Progress | None = None
) -> manifest.Entry:
    stored = Cache(home, f"1 {purpose} {root}")
    known = stored.load()
    cache = dict(known)
    top = take_snapshot(writer, root, listing, cache, keep_times=purpose == "persist", progress=progress)
    if cache != known:
        stored.save({name: cache[name] for name, _ in stamps(listing) if name in cache})
    return top


def snapshot_data(
    home: Home, writer: Writer, source: str, name: str, progress: Progress | None, left_out: Callable[[str], None]
) -> str:
    """A snapshot whose one entry, `name`, is the file or folder at `source`. `left_out` hears of each key in it."""
    from monkey.client.project.data import Dataset

    source = os.path.realpath(source)
    keys = Keys(home, os.path.dirname(source), of=source)

    def leave_keys_out(place: str, found: Any) -> None:
        is_read = place.count("/") <= _KEYS_DEPTH and len(found) <= _KEYS_AMONG
        for path in (keys.take_out if is_read else keys.take_out_known)(found, place):
            if not place:
                raise UsageError(f"{source} is a key, and data is stored and sent. Pass the key with --secret.")
            left_out(path)

    stored = Cache(home, f"2 data {source}")
    known = stored.load()
    dataset = Dataset(writer, known, progress)
    entry = dataset.store(source, leave_keys_out)
    keys.remember()
    if dataset.cache != known:
        stored.save(dataset.cache)
    return writer.add_tree({name: entry}).ref
