"""Snapshots in a bucket: blobs lie in packs, and an index holds the trees and says where each blob is."""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence

from .. import files
from ..storage import manifest, parallel
from ..storage.manifest import EMPTY, FILE, FOLDER, BadManifest, Entry, Tree
from ..storage.snapshot import Progress
from ..storage.store import Store, Writer

PACK = 32 << 20
_SMALL = 4 << 20  # larger blobs have packs of their own, so that a small file keeps no large one from being deleted


class Piece(NamedTuple):
    pack: str
    start: int
    size: int


@dataclass
class Index:
    root: str
    trees: dict[str, Tree] = field(default_factory=dict)  # children come before their parents
    blobs: dict[str, list[Piece]] = field(default_factory=dict)

    def tree(self, digest: str) -> Tree:
        return {} if digest == EMPTY else dict(self.trees[digest])

    def add_tree(self, tree: Tree) -> Entry:
        digest = manifest.digest_of(manifest.encode(tree))
        self.trees[digest] = tree
        return Entry(FOLDER, digest, sum(entry.size for entry in tree.values()))

    def packs(self) -> set[str]:
        return {piece.pack for pieces in self.blobs.values() for piece in pieces}

    def encode(self) -> bytes:
        trees = [manifest.encode(tree).decode() for tree in self.trees.values()]
        return json.dumps({"v": 1, "root": self.root, "trees": trees, "blobs": self.blobs}).encode()

    @classmethod
    def decode(cls, data: bytes) -> Index:
        """It may come from a machine, so each tree is checked, and named by what it holds."""
        try:
            value = json.loads(data)
            if value["v"] != 1:
                raise BadManifest("an index in the bucket has a later version; upgrade Monkey to read it")
            index = cls(manifest.checked_digest(value["root"]))
            for text in value["trees"]:
                index.add_tree(manifest.decode(text.encode()))
            for digest, pieces in value["blobs"].items():
                index.blobs[digest] = [Piece(checked_name(pack), int(at), int(size)) for pack, at, size in pieces]
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise BadManifest(f"an index in the bucket is damaged: {error!r}") from None
        return index


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", name, re.ASCII):
        raise BadManifest(f"{name!r:.80} is not the name of a pack")
    return name


def pack(
    store: Store,
    root: str,
    known: Mapping[str, list[Piece]],
    names: Iterator[str],
    put: Callable[[str, bytes], None],
    progress: Progress | None = None,
) -> Index:
    """Upload the blobs of a snapshot that are not `known` to be in the bucket. The caller stores the index."""
    index, plan = Index(root), _Plan(names)
    for digest, size in _gather(store.stored_tree, root, index.trees).items():
        index.blobs[digest] = known[digest] if digest in known else plan.place(digest, size)
    sizes = {name: sum(size for _, _, size in parts) for name, parts in plan.packs.items()}
    total, sent = sum(sizes.values()), []

    def send(name: str) -> None:
        put(name, b"".join(_read(store.blob_path(digest), start, size) for digest, start, size in plan.packs[name]))
        sent.append(sizes[name])
        if progress:
            progress(sum(sent), total)

    parallel.for_each(send, list(plan.packs), total)
    return index


def unpack(store: Store, index: Index, get: Callable[[str, int, int], bytes], siblings: Sequence[Store] = ()) -> None:
    """Put a snapshot into a store, verified. `get` gives a range of a pack. What arrives before a break is kept."""
    trees: dict[str, Tree] = {}
    with store.writer(siblings) as writer:
        try:
            wanted = _gather(index.tree, index.root, trees)
            missing = {digest: index.blobs[digest] for digest in wanted if not writer.has_blob(digest)}
        except KeyError as error:
            raise BadManifest(f"an index in the bucket lacks {error}") from None
        groups: dict[str, list[str]] = {}
        for digest, pieces in missing.items():
            groups.setdefault(pieces[0].pack if len(pieces) == 1 else digest, []).append(digest)

        def receive(digests: list[str]) -> None:
            if len(missing[digests[0]]) == 1:
                _receive_together(writer, {digest: missing[digest][0] for digest in digests}, get)
            else:
                _receive_in_pieces(writer, digests[0], missing[digests[0]], get)

        try:
            parallel.for_each(receive, list(groups.values()), sum(wanted[digest] for digest in missing))
        finally:
            writer.flush()
        for tree in trees.values():
            writer.add_tree(tree)


class _Plan:
    def __init__(self, names: Iterator[str]) -> None:
        self.packs: dict[str, list[tuple[str, int, int]]] = {}  # each a list of: blob, start in it, size
        self._names = names
        self._shared, self._filled = "", PACK

    def place(self, digest: str, size: int) -> list[Piece]:
        if size >= _SMALL:
            parts = {next(self._names): (digest, start, min(PACK, size - start)) for start in range(0, size, PACK)}
            self.packs.update((name, [part]) for name, part in parts.items())
            return [Piece(name, 0, part[2]) for name, part in parts.items()]
        if not size:
            return []
        if self._filled + size > PACK:
            self._shared, self._filled = next(self._names), 0
        self.packs.setdefault(self._shared, []).append((digest, 0, size))
        self._filled += size
        return [Piece(self._shared, self._filled - size, size)]


def _gather(read: Callable[[str], Tree], digest: str, trees: dict[str, Tree]) -> dict[str, int]:
    """The size of each blob in a snapshot. Its trees go into `trees`, children first."""
    sizes: dict[str, int] = {}
    if digest not in trees:
        tree = read(digest)
        for entry in tree.values():
            if entry.kind == FOLDER:
                sizes.update(_gather(read, entry.ref, trees))
            elif entry.kind == FILE:
                sizes[entry.ref] = entry.size
        trees[digest] = tree
    return sizes


def _read(path: str, start: int, size: int) -> bytes:
    with open(path, "rb") as file:
        return os.pread(file.fileno(), size, start)


def _receive_together(writer: Writer, blobs: dict[str, Piece], get: Callable[[str, int, int], bytes]) -> None:
    pieces = list(blobs.values())
    start = min(piece.start for piece in pieces)
    data = get(pieces[0].pack, start, max(piece.start + piece.size for piece in pieces))
    for digest, piece in blobs.items():
        if writer.add_bytes(data[piece.start - start : piece.start - start + piece.size]) != digest:
            raise BadManifest(f"blob {digest[:12]} in the bucket is damaged")


def _receive_in_pieces(writer: Writer, digest: str, pieces: list[Piece], get: Callable[[str, int, int], bytes]) -> None:
    path, hasher = writer.store.temporary_path(), hashlib.sha256()
    try:
        with open(path, "xb") as file:
            for piece in pieces:
                data = get(piece.pack, piece.start, piece.start + piece.size)
                hasher.update(data)
                file.write(data)
        if hasher.hexdigest() != digest:
            raise BadManifest(f"blob {digest[:12]} in the bucket is damaged")
    except BaseException:
        files.remove(path)
        raise
    writer.stage(path, digest, files.size_of(path))
