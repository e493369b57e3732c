"""Snapshots of the user's files, with a stat cache on disk so that the next one costs only what changed."""

import contextlib
import marshal
import os
from collections.abc import Callable
from typing import Any

from monkey._errors import UsageError
from monkey._home import Home
from monkey.agent import files, manifest
from monkey.agent.listing import Listing, stamps
from monkey.agent.snapshot import Progress, take_snapshot
from monkey.agent.store import Writer
from monkey.client.keys import Keys


def snapshot(
    home: Home, writer: Writer, root: str, listing: Listing, purpose: str, progress: Progress | None = None
) -> manifest.Entry:
    path = _cache_path(home, f"1 {purpose} {root}")
    known = _load(path)
    cache = dict(known)
    top = take_snapshot(writer, root, listing, cache, keep_times=purpose == "persist", progress=progress)
    if cache != known:
        _save(path, {name: cache[name] for name, _ in stamps(listing) if name in cache})
    return top


def snapshot_data(
    home: Home, writer: Writer, source: str, name: str, progress: Progress | None, note: Callable[[str], None]
) -> str:
    """A snapshot whose one entry, `name`, is the file or folder at `source`."""
    from monkey.client.data import Dataset

    source, keys = os.path.realpath(source), Keys(home)

    def leave_keys_out(place: str, found: Any) -> None:
        for left_out in keys.take_out(found):
            if not place:
                raise UsageError(
                    f"{source} is the key to a cloud account, which no job gets. Give it a key of its own."
                )
            note(place + left_out)

    path = _cache_path(home, f"2 data {source}")
    known = _load(path)
    dataset = Dataset(writer, known, progress)
    entry = dataset.store(source, leave_keys_out)
    if dataset.cache != known:
        _save(path, dataset.cache)
    return writer.add_tree({name: entry}).ref


def _cache_path(home: Home, key: str) -> str:
    return home.join("cache", manifest.digest_of(os.fsencode(key))[:24])


def _load(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return marshal.loads(file.read())
    except (OSError, ValueError, EOFError, TypeError):
        return {}


def _save(path: str, cache: dict[str, Any]) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        files.write_atomically(path, marshal.dumps(cache), durable=False)
