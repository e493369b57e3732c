"""Move snapshots between stores. The receiver asks for what it lacks, so one routine serves both directions."""

from __future__ import annotations

import hashlib
import os
from typing import Sequence

from . import files, manifest
from .manifest import FILE, FOLDER, BadManifest, Tree
from .snapshot import Progress
from .store import Store, Writer
from .wire import Channel

_BATCH = 20_000
_RESUMABLE = 8 << 20


def offer(store: Store, channel: Channel, progress: Progress | None = None) -> None:
    """Answer a `fetch` until it has all it wants."""
    done = 0
    with store.lock():
        while "done" not in (request := channel.receive()):
            wanted = [(store.tree_path(manifest.checked_digest(digest)), 0) for digest in request.get("trees", ())]
            wanted += [(store.blob_path(manifest.checked_digest(d)), offset) for d, offset in request.get("blobs", ())]
            for path, offset in wanted:
                with open(path, "rb") as file:
                    size = os.fstat(file.fileno()).st_size - file.seek(offset)
                    channel.send_file(file, size)
                if progress and "total" in request:
                    done += size
                    progress(done, request["total"])
            channel.writer.flush()


def fetch(store: Store, channel: Channel, roots: Sequence[str], siblings: Sequence[Store] = ()) -> None:
    """Get these snapshots from an `offer`, verified and durable. What arrives before a break is not sent again."""
    with store.writer(siblings) as writer:
        trees = _fetch_trees(store, channel, roots)
        sizes = {entry.ref: entry.size for tree in trees.values() for entry in tree.values() if entry.kind == FILE}
        missing = [(digest, size) for digest, size in sizes.items() if not writer.has_blob(digest)]
        total = sum(size for _, size in missing)
        try:
            for start in range(0, len(missing), _BATCH):
                _fetch_blobs(writer, channel, missing[start : start + _BATCH], total)
        except OSError:
            writer.flush()
            raise
        for root in roots:
            _add_children_first(writer, trees, root)
    channel.send(done=True)


def _fetch_trees(store: Store, channel: Channel, roots: Sequence[str]) -> dict[str, Tree]:
    trees: dict[str, Tree] = {}
    level = {manifest.checked_digest(root) for root in roots}
    while wanted := [digest for digest in level if digest not in trees and not store.has_tree(digest)]:
        channel.send(trees=wanted)
        level = set()
        for digest in wanted:
            data = channel.read(channel.receive()["size"])
            trees[digest] = manifest.decode(data)
            if manifest.digest_of(manifest.encode(trees[digest])) != digest:
                raise BadManifest(f"manifest {digest[:12]} arrived damaged")
            level.update(entry.ref for entry in trees[digest].values() if entry.kind == FOLDER)
    return trees


def _add_children_first(writer: Writer, trees: dict[str, Tree], digest: str) -> None:
    if not writer.has_tree(digest):
        for entry in trees[digest].values():
            if entry.kind == FOLDER:
                _add_children_first(writer, trees, entry.ref)
        writer.add_tree(trees[digest])


def _fetch_blobs(writer: Writer, channel: Channel, wanted: list[tuple[str, int]], total: int) -> None:
    store = writer.store
    paths = {digest: store.temporary_path() for digest, _ in wanted}
    offsets = dict.fromkeys(paths, 0)
    for digest, size in wanted:
        if size >= _RESUMABLE:
            try:
                # Renaming claims it: another transfer may want the same blob.
                os.rename(store.temporary_path(f"{digest}.part"), paths[digest])
                offsets[digest] = files.size_of(paths[digest])
            except FileNotFoundError:
                pass
    channel.send(blobs=list(offsets.items()), total=total)
    for digest, size in wanted:
        try:
            _receive_blob(channel, paths[digest], digest)
        except ConnectionError:
            if size >= _RESUMABLE:
                os.replace(paths[digest], store.temporary_path(f"{digest}.part"))
            raise
        except BaseException:
            files.remove(paths[digest])
            raise
        writer.stage(paths[digest], digest, size)


def _receive_blob(channel: Channel, path: str, digest: str) -> None:
    hasher = hashlib.sha256()
    with open(path, "a+b") as file:
        if file.tell():
            file.seek(0)
            while chunk := file.read(files.CHUNK):
                hasher.update(chunk)
        for chunk in channel.chunks(channel.receive()["size"]):
            hasher.update(chunk)
            file.write(chunk)
    if hasher.hexdigest() != digest:
        raise BadManifest(f"blob {digest[:12]} arrived damaged")
