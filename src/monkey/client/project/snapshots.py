"""Snapshots of the user's files, with a stat cache on disk so that the next one costs only what changed."""

import os
from collections.abc import Callable, Collection

from monkey.agent.storage import manifest
from monkey.agent.storage.listing import Listing, Stamp, stamps
from monkey.agent.storage.snapshot import Progress, Reader, take_snapshot
from monkey.agent.storage.store import Writer
from monkey.client.project import git
from monkey.client.project.caches import Cache
from monkey.client.project.code import find
from monkey.client.project.keys import Keys
from monkey.common.errors import UsageError
from monkey.common.home import Home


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


def snapshot_repository(
    home: Home, writer: Writer, folder: str, status: git.Status, code: Listing, excluded: list[str]
) -> str:
    """The small `.git` that goes with a folder's `code`, in which `excluded` are not untracked. Raises GitFailed."""
    sent = sorted(each for each in status.changed if find(code, each))
    key = repr((status.commit, status.branch, sorted(status.changed), sent, excluded, git.tags_and_remotes(folder)))
    cache = Cache(home, f"2 repository {folder}")
    if not ((digest := cache.load().get(key)) and writer.has_tree(digest)):
        from monkey.client.project import repository

        cache.save({key: (digest := repository.store(writer, folder, status, sent, excluded))})
    return str(digest)


def snapshot_data(
    home: Home,
    writer: Writer,
    source: str,
    name: str,
    progress: Progress | None,
    left_out: Callable[[str], None],
    named: Collection[str] = (),
) -> str:
    """A snapshot whose one entry, `name`, is the file or folder at `source`. `left_out` hears of each key in it.

    The files at the real paths `named` are taken as they are.
    """
    from monkey.client.project.data import Dataset

    source = os.path.realpath(source)
    keys = Keys(home, os.path.dirname(source))

    def is_key(path: str, stamp: Stamp, start: bytes) -> bool:
        if found := path not in named and keys.is_in_data(path, stamp, start):
            if path == source:
                raise UsageError(f"{source} is a key or holds one, and data is stored and sent. Use --secret.")
            left_out(os.path.relpath(path, os.path.dirname(source)))
        return found

    def check(path: str, chunk: bytes) -> None:
        if path not in named:
            keys.check_data(path, chunk)

    stored = Cache(home, f"4 data {source}" + "".join(f" {each}" for each in sorted(named) if each.startswith(source)))
    known = stored.load()
    dataset = Dataset(writer, known, Reader(writer, progress, is_key, check))
    entry = dataset.store(source)
    if dataset.cache != known:
        stored.save(dataset.cache)
    return writer.add_tree({name: entry}).ref
