"""Turn a snapshot into files."""

from __future__ import annotations

import os
import stat
import time
from typing import Iterable

from .. import files
from . import parallel, trees
from .listing import stamp_of
from .manifest import FILE, FOLDER, BadManifest, Entry
from .snapshot import Progress, StatCache
from .store import Store


def lay_out(store: Store, digest: str, root: str, progress: Progress | None = None) -> StatCache:
    """Copy a snapshot into `root`, replacing what has the same names. Returns a stat cache of what it wrote."""
    if store.is_remote:
        store.remember(digest)  # what the job has changed is told by comparing with it, perhaps weeks from now
    return lay_out_entries(store, trees.walk(store, digest), root, progress)


def lay_out_entries(
    store: Store, entries: Iterable[tuple[str, Entry]], root: str, progress: Progress | None = None
) -> StatCache:
    """Each folder must come before what it holds. Links are made last and never followed, so all stays in `root`."""
    os.makedirs(root, exist_ok=True)
    regular: list[tuple[str, Entry]] = []
    links: list[tuple[str, Entry]] = []
    for path, entry in entries:
        if entry.kind == FOLDER:
            make_folder(f"{root}/{path}")
        else:
            (regular if entry.kind == FILE else links).append((path, entry))

    cache: StatCache = {}
    total, done = sum(entry.size for _, entry in regular), 0
    # Dated a little back, so that an edit within the same clock tick still changes the stamp.
    earlier_ns = time.time_ns() - 3_000_000_000

    def write(item: tuple[str, Entry]) -> None:
        nonlocal done
        path, entry = item
        target = f"{root}/{path}"
        try:
            files.copy_file(store.blob_path(entry.ref), target)
        except FileExistsError:
            _clear(target)
            files.copy_file(store.blob_path(entry.ref), target)
        os.chmod(target, entry.mode)
        os.utime(target, ns=(earlier_ns, entry.mtime_ns or earlier_ns))
        cache[path] = (stamp_of(os.lstat(target)), entry.ref)
        done += entry.size
        if progress:
            progress(done, total)

    parallel.for_each(write, regular, total)
    for path, entry in links:
        _clear(f"{root}/{path}")
        os.symlink(entry.ref, f"{root}/{path}")
    return cache


def make_folder(path: str) -> None:
    """Make sure of a real folder at `path`, in place of any file or link."""
    try:
        os.mkdir(path)
    except FileExistsError:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            os.mkdir(path)


def make_parents(root: str, path: str) -> str:
    """Make real folders down to `path`, so that it cannot lead through a link. Returns the full path."""
    *folders, name = path.split("/")
    for folder in folders:
        root = f"{root}/{folder}"
        make_folder(root)
    return f"{root}/{name}"


def _clear(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        raise BadManifest(f"{path} is a folder, and the snapshot has a file of that name; move it away")
    files.remove(path)
