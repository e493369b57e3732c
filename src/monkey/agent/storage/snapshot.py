"""Turn a listed folder into a snapshot, reading only the files that changed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import time
from typing import Callable, Dict, NamedTuple, Tuple

from .. import files
from ..folder import parents
from . import parallel
from .listing import Listing, Stamp, stamp_of, stamps
from .manifest import FILE, LINK, Entry, Tree
from .store import Writer

StatCache = Dict[str, Tuple[Stamp, str]]  # path: the digest it had with that stamp
Progress = Callable[[int, int], None]  # bytes done, bytes in all
OVERLAP = 512  # bytes of one chunk that are shown again with the next, so that a search misses nothing between them


def take_snapshot(
    writer: Writer,
    root: str,
    listing: Listing,
    cache: StatCache,
    *,
    keep_times: bool = False,
    adopt: bool = False,
    progress: Progress | None = None,
) -> Entry:
    """Store the listed files and update `cache`. With `adopt`, nothing writes to them again, so none is copied."""
    return _Snapshot(writer, root, cache, keep_times, adopt, progress).take(listing)


def hash_file(path: str) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(files.CHUNK):
            hasher.update(chunk)
    return hasher.hexdigest()


def _is_settled(stamp: Stamp) -> bool:
    """Whether a further edit would change the stamp: file systems keep time in ticks, some of 2 seconds."""
    changed_ns = stamp[3]
    tick_ns = 20_000_000 if changed_ns % 1_000_000_000 else 2_000_000_000
    return time.time_ns() - changed_ns > tick_ns


def link_target(root: str, link: str) -> str:
    """An absolute link into `root` becomes relative, or every copy of it would lead to the original."""
    target = os.readlink(link)
    for form in (root, os.path.realpath(root)) if os.path.isabs(target) else ():
        if f"{os.path.normpath(target)}/".startswith(f"{form}/"):
            return os.path.relpath(target, os.path.dirname(form + link[len(root) :]))
    return target


class Read(NamedTuple):
    digest: str
    size: int
    stamp: Stamp  # of the file that was opened: an editor may have replaced the one that was listed
    settled: bool  # whether a file with that stamp can have no other content


class Reader:
    """Stores files that may be changing, and tells how far it is through `total` bytes."""

    def __init__(
        self,
        writer: Writer,
        progress: Progress | None,
        refuses: Callable[[str, Stamp, bytes], bool] | None = None,
        check: Callable[[str, bytes], None] | None = None,
    ) -> None:
        """Before any of a file is stored, `refuses` is shown its first chunk, and `check` each one. That may raise."""
        self._refuses = refuses
        self._check = check
        self.total = self._done = 0
        self._writer = writer
        self._progress = progress

    def read(self, path: str) -> Read | None:
        """None if the file has vanished, or is refused."""
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        remaining, tail = 0, b""

        def read(limit: int) -> bytes:
            nonlocal remaining
            if not remaining:  # a growing log would otherwise never end
                return b""
            chunk = os.read(descriptor, min(limit, remaining))
            remaining -= len(chunk)
            self._done += len(chunk)
            if self._progress:
                self._progress(self._done, self.total)
            return chunk

        def checked(limit: int) -> bytes:
            nonlocal tail
            chunk = start.pop() if start else read(limit)
            if self._check and chunk:
                self._check(path, tail + chunk)
                tail = chunk[-OVERLAP:]
            return chunk

        try:
            stamp = stamp_of(os.fstat(descriptor))
            settled, remaining = _is_settled(stamp), stamp[1]
            start = [read(files.CHUNK)]
            if self._refuses and self._refuses(path, stamp, start[0]):
                return None
            digest, size = self._writer.add_stream(checked)
            return Read(digest, size, stamp, settled and stamp == stamp_of(os.fstat(descriptor)))
        finally:
            os.close(descriptor)


class _Snapshot:
    def __init__(
        self, writer: Writer, root: str, cache: StatCache, keep_times: bool, adopt: bool, progress: Progress | None
    ) -> None:
        self.writer = writer
        self.root = root
        self.cache = cache
        self.keep_times = keep_times
        self.adopt = adopt
        self.reader = Reader(writer, progress)
        self.fresh: dict[str, tuple[str, int] | None] = {}  # path: digest and size as read; None if it vanished

    def take(self, listing: Listing) -> Entry:
        known = self.cache.get
        self._read_all(
            [
                (path, stamp)
                for path, stamp in stamps(listing)
                if stat.S_ISREG(stamp[0]) and (known(path) or (None,))[0] != stamp
            ]
        )
        return self._folder(listing, "")

    def _folder(self, listing: Listing, prefix: str) -> Entry:
        tree: Tree = {}
        listed: dict[str, Stamp] = {}
        for name, value in listing.items():
            if isinstance(value, dict):
                tree[parents.stored_path(name)] = self._folder(value, f"{prefix}{name}/")
            else:
                listed[name] = value
        whole = {**tree, **self._files(listed, prefix)}
        # The cache knows digests, not whether this store still holds their blobs.
        if absent := [name for name, each in whole.items() if each.kind == FILE and not self.writer.has_blob(each.ref)]:
            self._read_all([(prefix + name, listed[name]) for name in absent])
            whole = {**tree, **self._files(listed, prefix)}
        return self.writer.add_tree(whole)

    def _files(self, listed: dict[str, Stamp], prefix: str) -> Tree:
        tree = {}
        for name, (mode, size, mtime_ns, _, _) in listed.items():
            path = prefix + name
            if stat.S_ISLNK(mode):
                with contextlib.suppress(FileNotFoundError):
                    tree[name] = Entry(LINK, link_target(self.root, f"{self.root}/{path}"))
            elif content := self.fresh[path] if path in self.fresh else (self.cache[path][1], size):
                tree[name] = Entry(FILE, *content, mode & 0o777, mtime_ns if self.keep_times else 0)
        return tree

    def _read_all(self, changed: list[tuple[str, Stamp]]) -> None:
        size = sum(stamp[1] for _, stamp in changed)
        self.reader.total += size
        parallel.for_each(self._read, changed, size)

    def _read(self, item: tuple[str, Stamp]) -> None:
        path, stamp = item
        with contextlib.suppress(FileNotFoundError):
            if self.adopt and self._adopt(path, stamp):
                return
        read = self.reader.read(f"{self.root}/{path}")
        self.fresh[path] = (read.digest, read.size) if read else None
        if read and read.settled and read.stamp == stamp:
            self.cache[path] = (stamp, read.digest)

    def _adopt(self, path: str, stamp: Stamp) -> bool:
        full = f"{self.root}/{path}"
        found = os.lstat(full)
        if not stat.S_ISREG(found.st_mode):
            return False
        digest = hash_file(full)
        if not self.writer.has_blob(digest):
            if found.st_nlink > 1 or found.st_uid != os.getuid():
                return False  # its other name may be one of the user's files
            try:
                self.writer.adopt(full, digest)
            except OSError:
                return False  # a file system without hard links
        self.fresh[path] = (digest, stamp[1])
        self.cache[path] = (stamp_of(os.lstat(full)), digest)
        return True
