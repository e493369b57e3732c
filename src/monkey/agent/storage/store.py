"""A content-addressed store of blobs and trees.

A tree enters the store only after everything below it, so one look-up tells whether a snapshot has arrived. Whether it
is still whole takes a look at each file, since others may purge them.
Writers share a lock that the garbage collector takes alone.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import math
import os
import threading
import time
from typing import Callable, ContextManager, Iterable, Iterator, Sequence

from .. import files
from ..filesystems import locks, netfs
from . import manifest
from .manifest import EMPTY, FILE, FOLDER, Entry, Tree

_FLUSH_BYTES = 256 << 20
_WORTH_A_HEAD_START = 256 << 10
_FLUSH_FILES = 10_000
_DAY = 86400

_decode_small = functools.lru_cache(32)(manifest.decode)  # a job reads its code's trees several times


class Store:
    """A store holds the blobs and trees of snapshots. It is added to through a `writer`.

    What a writer has not finished is never seen. Others may delete files, which `is_whole` shows.
    """

    def __init__(self, path: str, *, is_remote: bool = False) -> None:
        """`is_remote`: it is not at home, so other hosts may write to it too."""
        self.path = path
        self.is_remote = is_remote
        self._remembered: dict[str, Tree] = {}

    def blob_path(self, digest: str) -> str:
        return f"{self.path}/blobs/{digest[:2]}/{digest}"

    def tree_path(self, digest: str) -> str:
        return f"{self.path}/trees/{digest[:2]}/{digest}"

    def temporary_path(self, name: str | None = None) -> str:
        return f"{self.path}/tmp/{name or files.unique_name()}"

    def has_blob(self, digest: str) -> bool:
        return os.access(self.blob_path(digest), os.F_OK)

    def has_tree(self, digest: str) -> bool:
        return digest == EMPTY or os.access(self.tree_path(digest), os.F_OK)

    def tree(self, digest: str) -> Tree:
        """All that a folder holds, by name."""
        first, *others = self.parts(digest)
        return dict(sorted(item for part in (first, *others) for item in part.items())) if others else first

    def parts(self, digest: str) -> Iterator[Tree]:
        """The same, a part at a time."""
        tree = self.stored_tree(digest)
        if not manifest.is_split(tree):
            yield tree
            return
        for share, entry in tree.items():
            part = self.stored_tree(entry.ref)
            manifest.check_part(share, part)
            yield part

    def stored_tree(self, digest: str) -> Tree:
        """The tree that has this digest. That of a split folder holds its parts."""
        if digest == EMPTY:
            return {}
        if digest in self._remembered:
            return dict(self._remembered[digest])
        with netfs.open_existing(self.tree_path(digest)) as file:
            data = file.read()
        return dict(_decode_small(data)) if len(data) < 1 << 15 else manifest.decode(data)

    def remember(self, digest: str) -> None:
        """Keep a snapshot's trees in memory, for a job that must outlast a purge of them."""
        if digest not in self._remembered:
            tree = self._remembered[digest] = self.stored_tree(digest)
            for entry in tree.values():
                if entry.kind == FOLDER:
                    self.remember(entry.ref)

    def is_whole(self, digest: str, deadline: float = math.inf, known: dict[str, bool] | None = None) -> bool:
        """Whether all of a snapshot is here, as far as can be seen by then. `known` gathers that of each tree."""
        known = {} if known is None else known
        if digest not in known:
            tree = self._tree_if_any(digest)
            blobs = (self.blob_path(entry.ref) for entry in (tree or {}).values() if entry.kind == FILE)
            below = [entry.ref for entry in (tree or {}).values() if entry.kind == FOLDER]
            in_time = lambda _: time.monotonic() < deadline  # noqa: E731
            verdicts = [self.is_whole(each, deadline, known) for each in itertools.takewhile(in_time, below)]
            is_sound = tree is not None and all(verdicts)
            known[digest] = is_sound and all(map(netfs.exists, itertools.takewhile(in_time, blobs)))
        return known[digest]

    def forget_damaged(self, digest: str) -> None:
        """Remove the trees above what is gone, so that the next to bring this snapshot stores it again.

        Not those of results, which alone have files' times. Nobody may have those again, and the rest is still of use.
        """
        known: dict[str, bool] = {}
        self.is_whole(digest, known=known)
        for damaged in [each for each, is_whole in known.items() if not is_whole]:
            if not any(entry.mtime_ns for entry in (self._tree_if_any(damaged) or {}).values()):
                files.remove(self.tree_path(damaged))

    def _tree_if_any(self, digest: str) -> Tree | None:
        try:
            return self.stored_tree(digest) if digest == EMPTY or netfs.exists(self.tree_path(digest)) else None
        except (FileNotFoundError, manifest.BadManifest):
            return None

    def lock(self, *, shared: bool = True, timeout: float | None = None) -> ContextManager[int]:
        """Shared, it keeps the garbage collector away."""
        netfs.make_folders(f"{self.path}/tmp", 0o700)
        return locks.held(f"{self.path}/lock", across_hosts=self.is_remote, shared=shared, timeout=timeout)

    @contextlib.contextmanager
    def writer(self, siblings: Sequence[Store] = (), *, verifies: bool = False) -> Iterator[Writer]:
        """All that the writer was given is durable once the block ends. It links what `siblings` already hold.

        One that `verifies` has a tree only if that is still whole.
        """
        with self.lock():
            writer = Writer(self, siblings, verifies)
            try:
                yield writer
                writer.commit()
            finally:
                writer.abandon()

    def tops(self) -> set[str]:
        """The snapshots that are no part of another."""
        found = set(self._digests("trees"))
        return found - {entry.ref for digest in found for entry in self._entries(digest, FOLDER)}

    def sweep(self, roots: Iterable[str]) -> int:
        """Remove what no root reaches, and return the bytes freed. The caller holds the lock alone."""
        kept = self._reached(roots)
        blobs = {entry.ref for digest in kept for entry in self._entries(digest, FILE)}
        doomed = (digest for digest in self._digests("blobs") if digest not in blobs)
        return self._remove(set(self._digests("trees")) - kept, doomed, math.inf)

    def drop(self, snapshots: Iterable[str], roots: Iterable[str], *, tops: Iterable[str] = ()) -> int:
        """Remove these snapshots, and the `tops` of others, short of what a root or any other tree reaches.

        Returns the bytes freed. The caller holds the lock alone.
        """
        doomed = self._reached(snapshots) | set(tops)
        kept = self._reached([*roots, *(set(self._digests("trees")) - doomed)]) if doomed else set()
        doomed -= kept
        blobs = {entry.ref for digest in doomed for entry in self._entries(digest, FILE)}
        for digest in kept if blobs else ():
            blobs.difference_update(entry.ref for entry in self._entries(digest, FILE))
        return self._remove(doomed, blobs, time.time() - _DAY)  # a transfer that broke off may yet go on

    def _entries(self, digest: str, kind: str) -> list[Entry]:
        return [entry for entry in (self._tree_if_any(digest) or {}).values() if entry.kind == kind]

    def _reached(self, roots: Iterable[str]) -> set[str]:
        reached, pending = set(), list(roots)
        while pending:
            if (digest := pending.pop()) not in reached:
                reached.add(digest)
                pending += [entry.ref for entry in self._entries(digest, FOLDER)]
        return reached

    def _remove(self, trees: set[str], blobs: Iterable[str], drafts_before: float) -> int:
        drafts = map(self.temporary_path, files.names_in(f"{self.path}/tmp"))
        stored = itertools.chain(map(self.tree_path, self._parents_first(trees)), map(self.blob_path, blobs))
        freed = 0
        for paths, before in ((stored, math.inf), (drafts, drafts_before)):
            for path in paths:
                locks.confirm()
                with contextlib.suppress(FileNotFoundError):
                    if (found := netfs.retry(functools.partial(os.stat, path), path)).st_ctime < before:
                        os.unlink(path)
                        freed += found.st_size if found.st_nlink == 1 else 0
        return freed

    def _digests(self, kind: str) -> Iterator[str]:
        for prefix in files.names_in(f"{self.path}/{kind}") if netfs.exists(f"{self.path}/{kind}") else ():
            if netfs.exists(f"{self.path}/{kind}/{prefix}"):
                yield from files.names_in(f"{self.path}/{kind}/{prefix}")

    def _parents_first(self, digests: set[str]) -> list[str]:
        """An order of removal that leaves no tree without its children if it is cut short."""
        order: list[str] = []

        def visit(digest: str) -> None:
            for entry in self._entries(digest, FOLDER):
                if entry.ref in digests:
                    digests.remove(entry.ref)
                    visit(entry.ref)
            order.append(digest)

        while digests:
            visit(digests.pop())
        return order[::-1]


class Writer:
    """Stages objects, then syncs and names them in batches. Blobs may be added from several threads."""

    def __init__(self, store: Store, siblings: Sequence[Store], verifies: bool = False) -> None:
        self.store = store
        self._verified: dict[str, bool] | None = {} if verifies else None
        self._siblings = siblings
        self._blobs: dict[str, str] = {}  # digest: staged file
        self._trees: dict[str, bytes] = {}  # children come before their parents
        self._staged_bytes = 0
        self._mutex = threading.Lock()
        self._listed: dict[str, set[str]] = {}

    def _is_stored(self, path: str) -> bool:
        """A node remembers for a while a file that another has removed, but never lists it."""
        if not os.access(path, os.F_OK):
            return False
        if not self.store.is_remote:
            return True
        folder, name = os.path.split(path)
        if name not in self._listed.get(folder, ()):
            self._listed[folder] = set(files.names_in(folder))
        return name in self._listed[folder]

    def has_blob(self, digest: str) -> bool:
        if digest in self._blobs or self._is_stored(self.store.blob_path(digest)):
            return True
        for sibling in self._siblings:
            with contextlib.suppress(OSError):
                self.adopt(sibling.blob_path(digest), digest)
                return True
        return False

    def has_tree(self, digest: str) -> bool:
        if digest in self._trees:
            return True
        is_there = digest == EMPTY or self._is_stored(self.store.tree_path(digest))
        return is_there and (self._verified is None or self.store.is_whole(digest, known=self._verified))

    def tree(self, digest: str) -> Tree:
        return manifest.decode(self._trees[digest]) if digest in self._trees else self.store.tree(digest)

    def add_tree(self, tree: Tree) -> Entry:
        return Entry(FOLDER, self.add_manifest(manifest.encode(tree)), sum(entry.size for entry in tree.values()))

    def add_manifest(self, data: bytes) -> str:
        digest = manifest.digest_of(data)
        if not self.has_tree(digest):
            self._trees[digest] = data
        return digest

    def add_bytes(self, data: bytes) -> str:
        digest = manifest.digest_of(data)
        if not self.has_blob(digest):
            self.stage(self._write(data), digest, len(data))
        return digest

    def add_stream(self, read: Callable[[int], bytes]) -> tuple[str, int]:
        """Store what `read` gives until it is empty. Returns the digest and size of exactly that."""
        chunk, following = read(files.CHUNK), read(files.CHUNK)
        if not following:
            return self.add_bytes(chunk), len(chunk)
        hasher = hashlib.sha256()
        with self._temporary() as path, open(path, "xb") as file:
            while chunk:
                hasher.update(chunk)
                file.write(chunk)
                chunk, following = following, read(files.CHUNK)
            size = file.tell()
        self.stage(path, hasher.hexdigest(), size)
        return hasher.hexdigest(), size

    def adopt(self, path: str, digest: str) -> None:
        """Take in, without a copy, a file that nothing will write to again."""
        staged = self.store.temporary_path()
        os.link(path, staged)
        self.stage(staged, digest, files.size_of(staged))

    def stage(self, path: str, digest: str, size: int) -> None:
        """Hand over a verified file in the store's temporary folder."""
        if size >= _WORTH_A_HEAD_START:
            files.start_writing_out(path)
        with self._mutex:
            if digest in self._blobs or self._is_stored(self.store.blob_path(digest)):
                os.unlink(path)
                return
            self._blobs[digest] = path
            self._staged_bytes += size
            if self._staged_bytes > _FLUSH_BYTES or len(self._blobs) > _FLUSH_FILES:
                self.flush()

    def flush(self) -> None:
        """Keep the blobs so far, whatever happens to the rest."""
        _publish({path: self.store.blob_path(digest) for digest, path in self._blobs.items()})
        self._blobs, self._staged_bytes = {}, 0

    def commit(self) -> None:
        self.flush()
        locks.confirm()
        _publish({self._write(data): self.store.tree_path(digest) for digest, data in self._trees.items()})
        self._trees = {}

    def keep_only(self, root: str) -> None:
        """Forget the staged trees that were only steps on the way to `root`."""
        reached, pending = set(), [root]
        while pending:
            digest = pending.pop()
            if digest in self._trees and digest not in reached:
                reached.add(digest)
                pending += [entry.ref for entry in self.tree(digest).values() if entry.kind == FOLDER]
        self._trees = {digest: data for digest, data in self._trees.items() if digest in reached}

    def abandon(self) -> None:
        for path in self._blobs.values():
            files.remove(path)
        self._blobs, self._trees = {}, {}

    def _write(self, data: bytes) -> str:
        with self._temporary() as path, open(path, "xb") as file:
            file.write(data)
        return path

    @contextlib.contextmanager
    def _temporary(self) -> Iterator[str]:
        path = self.store.temporary_path()
        try:
            yield path
        except BaseException:
            files.remove(path)
            raise


def _publish(moves: dict[str, str]) -> None:
    """Give files their final names, content first, so that a power failure leaves no empty object."""
    files.sync_paths(list(moves))
    folders = {os.path.dirname(target) for target in moves.values()}
    for folder in [folder for folder in folders if not os.path.isdir(folder)]:
        netfs.make_folders(folder)
        folders.add(os.path.dirname(folder))
    for source, target in moves.items():
        os.replace(source, target)
    files.sync_paths(list(folders))
