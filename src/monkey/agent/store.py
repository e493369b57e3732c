"""A content-addressed store of blobs and trees.

A tree is in the store only if everything below it is, so one look-up tells whether a snapshot is whole.
Writers share a lock that the garbage collector takes alone.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
import threading
from typing import Callable, ContextManager, Iterable, Iterator, Sequence

from . import files, manifest
from .manifest import EMPTY, FILE, FOLDER, Entry, Tree

_FLUSH_BYTES = 256 << 20
_WORTH_A_HEAD_START = 256 << 10
_FLUSH_FILES = 10_000

_decode_small = functools.lru_cache(32)(manifest.decode)  # a job reads its code's trees several times


class Store:
    def __init__(self, path: str) -> None:
        self.path = path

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
        with open(self.tree_path(digest), "rb") as file:
            data = file.read()
        return dict(_decode_small(data)) if len(data) < 1 << 15 else manifest.decode(data)

    def lock(self, *, shared: bool = True, patience: float | None = None) -> ContextManager[int]:
        """Shared, it keeps the garbage collector away."""
        os.makedirs(f"{self.path}/tmp", 0o700, exist_ok=True)
        return files.locked(f"{self.path}/lock", shared=shared, patience=patience)

    @contextlib.contextmanager
    def writer(self, siblings: Sequence[Store] = ()) -> Iterator[Writer]:
        """All that the writer was given is durable once the block ends. It links what `siblings` already hold."""
        with self.lock():
            writer = Writer(self, siblings)
            try:
                yield writer
                writer.commit()
            finally:
                writer.abandon()

    def sweep(self, roots: Iterable[str]) -> int:
        """Remove what no root reaches, and return the bytes freed. The caller holds the lock alone."""
        trees: set[str] = set()
        blobs: set[str] = set()
        pending = [root for root in roots if self.has_tree(root)]
        while pending:
            digest = pending.pop()
            if digest not in trees:
                trees.add(digest)
                entries = self.stored_tree(digest).values()
                pending += [entry.ref for entry in entries if entry.kind == FOLDER]
                blobs.update(entry.ref for entry in entries if entry.kind == FILE)
        freed = 0
        paths = itertools.chain(
            map(self.tree_path, self._parents_first(set(self._digests("trees")) - trees)),
            (self.blob_path(digest) for digest in self._digests("blobs") if digest not in blobs),
            map(self.temporary_path, files.names_in(f"{self.path}/tmp")),
        )
        for path in paths:
            found = os.stat(path)
            freed += found.st_size if found.st_nlink == 1 else 0
            os.unlink(path)
        return freed

    def _digests(self, kind: str) -> Iterator[str]:
        for prefix in files.names_in(f"{self.path}/{kind}"):
            yield from files.names_in(f"{self.path}/{kind}/{prefix}")

    def _parents_first(self, digests: set[str]) -> list[str]:
        """An order of removal that leaves no tree without its children if it is cut short."""
        order: list[str] = []

        def visit(digest: str) -> None:
            for entry in self.stored_tree(digest).values():
                if entry.kind == FOLDER and entry.ref in digests:
                    digests.remove(entry.ref)
                    visit(entry.ref)
            order.append(digest)

        while digests:
            visit(digests.pop())
        return order[::-1]


class Writer:
    """Stages objects, then syncs and names them in batches. Blobs may be added from several threads."""

    def __init__(self, store: Store, siblings: Sequence[Store]) -> None:
        self.store = store
        self._siblings = siblings
        self._blobs: dict[str, str] = {}  # digest: staged file
        self._trees: dict[str, bytes] = {}  # children come before their parents
        self._staged_bytes = 0
        self._mutex = threading.Lock()

    def has_blob(self, digest: str) -> bool:
        if digest in self._blobs or self.store.has_blob(digest):
            return True
        for sibling in self._siblings:
            with contextlib.suppress(OSError):
                self.adopt(sibling.blob_path(digest), digest)
                return True
        return False

    def has_tree(self, digest: str) -> bool:
        return digest in self._trees or self.store.has_tree(digest)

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
            if digest in self._blobs or self.store.has_blob(digest):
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
        """With no file object, which would cost as much as a small file does."""
        path = self.store.temporary_path()
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            try:
                while data:
                    data = data[os.write(descriptor, data) :]
            finally:
                os.close(descriptor)
        except BaseException:
            files.remove(path)
            raise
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
        os.makedirs(folder, exist_ok=True)
        folders.add(os.path.dirname(folder))
    for source, target in moves.items():
        os.replace(source, target)
    files.sync_paths(list(folders))
