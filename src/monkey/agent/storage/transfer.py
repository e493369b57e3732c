"""Move snapshots between stores. The receiver asks for what it lacks, so one routine serves both directions."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import socket
from typing import Callable, Iterable, Mapping, NamedTuple, Sequence

from .. import files
from ..filesystems import netfs
from ..wire import Channel
from . import manifest, outline
from .manifest import FILE, FOLDER, BadManifest
from .snapshot import Progress
from .store import Store, Writer

_BATCH = 20_000
_RESUMABLE = 8 << 20

Chooser = Callable[[Mapping[str, int]], Iterable[str]]  # given the size of each blob that could come, those that should


class _Received(NamedTuple):
    """A tree, kept as its bytes: the entries of a million files would take three times the memory."""

    data: bytes
    folders: list[str]
    entries: int


def offer(store: Store, channel: Channel, progress: Progress | None = None, *, is_kept: bool = False) -> None:
    """Answer a `fetch` until it has all it wants. What `is_kept` anyway may go for hours while others clear up."""
    done = 0

    def count(size: int) -> None:
        nonlocal done
        if progress and "total" in request:
            done += size
            progress(done, request["total"])

    with contextlib.nullcontext() if is_kept else store.lock():
        while "done" not in (request := channel.receive()):
            if "lacks" in request:
                path_of = store.tree_path if request["kind"] == "trees" else store.blob_path
                asked = map(manifest.checked_digest, request["lacks"])
                channel.send(lacking=[digest for digest in asked if not netfs.exists(path_of(digest))])
                continue
            wanted = [(store.tree_path(manifest.checked_digest(digest)), 0) for digest in request.get("trees", ())]
            wanted += [(store.blob_path(manifest.checked_digest(d)), offset) for d, offset in request.get("blobs", ())]
            for path, offset in wanted:
                with netfs.open_existing(path) as file:
                    size = os.fstat(file.fileno()).st_size - file.seek(offset)
                    channel.send_file(file, size, count)
            channel.writer.flush()


def fetch(
    store: Store, channel: Channel, roots: Sequence[str], siblings: Sequence[Store] = (), *, verifies: bool = False
) -> None:
    """Get these snapshots from an `offer`, verified and durable. What arrives before a break is not sent again."""
    with store.writer(siblings, verifies=verifies) as writer:
        trees, missing = _fetch_trees(writer, channel, roots)
        _fetch_all_blobs(writer, channel, missing)
        for root in roots:
            _add_children_first(writer, trees, root)
    channel.send(done=True)


def fetch_part(store: Store, channel: Channel, root: str, siblings: Sequence[Store], choose: Chooser) -> outline.Part:
    """Get a snapshot's manifests and the chosen files, as far as the other side still has them."""
    lost: set[str] = set()

    def still_there(kind: str, digests: list[str]) -> list[str]:
        for start in range(0, len(digests), _BATCH):
            channel.send(lacks=digests[start : start + _BATCH], kind=kind)
            lost.update(channel.receive()["lacking"])
        return [digest for digest in digests if digest not in lost]

    with store.writer(siblings, verifies=True) as writer:
        trees, missing = _fetch_trees(writer, channel, [root], still_there)
        there = {digest: missing[digest] for digest in still_there("blobs", list(missing))}
        chosen = {digest: there[digest] for digest in choose(there)}
        _fetch_all_blobs(writer, channel, chosen)
        if is_whole := not lost and len(chosen) == len(missing):
            _add_children_first(writer, trees, root)
        at_home = root if is_whole else outline.add(writer, root, {each: trees[each].data for each in trees})
    channel.send(done=True)
    return outline.Part(at_home, bool(lost))


def _fetch_all_blobs(writer: Writer, channel: Channel, sizes: dict[str, int]) -> None:
    total, remaining = sum(sizes.values()), iter(sizes.items())
    try:
        while batch := list(itertools.islice(remaining, _BATCH)):
            _fetch_blobs(writer, channel, batch, total)
    except OSError:
        writer.flush()
        raise


def _fetch_trees(
    writer: Writer,
    channel: Channel,
    roots: Sequence[str],
    still_there: Callable[[str, list[str]], list[str]] = lambda _, digests: digests,
) -> tuple[dict[str, _Received], dict[str, int]]:
    """The trees that the store lacks, and the size of each blob in them that it lacks."""
    trees: dict[str, _Received] = {}
    missing: dict[str, int] = {}
    level = {manifest.checked_digest(root) for root in roots}
    while wanted := still_there("trees", [each for each in level if each not in trees and not writer.has_tree(each)]):
        channel.send(trees=wanted)
        level = set()
        for digest in wanted:
            manifest.check_size(size := channel.receive_size())
            tree = manifest.decode(channel.read(size))
            trees[digest] = _Received(
                manifest.encode(tree), [e.ref for e in tree.values() if e.kind == FOLDER], len(tree)
            )
            if manifest.digest_of(trees[digest].data) != digest:
                raise BadManifest(f"manifest {digest[:12]} arrived damaged")
            level.update(trees[digest].folders)
            missing.update((e.ref, e.size) for e in tree.values() if e.kind == FILE and not writer.has_blob(e.ref))
    counted: dict[str, int] = {}
    if any(_count_paths(trees, counted, root, 0) > manifest.MOST_PATHS for root in roots):
        raise manifest.PastLimit(f"a snapshot has over {manifest.MOST_PATHS:,} files; pack them into archives")
    return trees, missing


def _count_paths(trees: dict[str, _Received], counted: dict[str, int], digest: str, depth: int) -> int:
    """A tree may be named many times over, so a few small ones can stand for more files than any disk holds."""
    if digest in trees and digest not in counted:
        if depth > 2 * manifest.DEEPEST + 2:  # a split folder takes two levels
            raise manifest.PastLimit(f"a snapshot's folders nest over {manifest.DEEPEST} deep")
        below = sum(_count_paths(trees, counted, each, depth + 1) for each in trees[digest].folders)
        counted[digest] = trees[digest].entries + below
    return counted.get(digest, 0)


def _add_children_first(writer: Writer, trees: dict[str, _Received], digest: str) -> None:
    if not writer.has_tree(digest):
        for folder in trees[digest].folders:
            _add_children_first(writer, trees, folder)
        writer.add_manifest(trees[digest].data)


def _fetch_blobs(writer: Writer, channel: Channel, wanted: list[tuple[str, int]], total: int) -> None:
    store = writer.store
    paths = {digest: store.temporary_path() for digest, _ in wanted}
    parts = [name for name in files.names_in(store.temporary_path(".")) if name.endswith(".part")]
    offsets = {digest: _inherit(store, parts, digest, paths[digest]) if parts else 0 for digest in paths}
    wanted.sort(key=lambda blob: not offsets[blob[0]])  # or another break would lose what was just inherited
    channel.send(blobs=[(digest, offsets[digest]) for digest, _ in wanted], total=total - sum(offsets.values()))
    for digest, size in wanted:
        part = store.temporary_path(f"{digest}.{files.unique_name()}{_part_suffix()}") if size >= _RESUMABLE else None
        _receive_blob(channel, paths[digest], digest, part)
        writer.stage(paths[digest], digest, size)


def _inherit(store: Store, parts: list[str], digest: str, path: str) -> int:
    """Put at `path` the longest start of a blob that another transfer has received. Returns its length."""
    starts = [store.temporary_path(name) for name in parts if name.startswith(digest)]
    if not starts:
        return 0
    longest = max(starts, key=files.size_of)
    with contextlib.suppress(FileNotFoundError), open(longest, "r+b") as file:
        if longest.endswith(_part_suffix()) and _is_unlocked(file.fileno()):
            os.rename(longest, path)
        else:  # its receiver may be at work, or waiting on a link that was cut
            files.copy_file(longest, path)
    return files.size_of(path)


def _part_suffix() -> str:
    """Only its own host can tell by `flock` whether a part's receiver lives."""
    return f".{socket.gethostname()}.part"


def _is_unlocked(descriptor: int) -> bool:
    try:
        files.take_lock(descriptor, timeout=0)
    except (files.Busy, OSError):
        return False
    return True


def _receive_blob(channel: Channel, path: str, digest: str, part: str | None) -> None:
    """With `part`, it has that name while it grows, so that it is found again however this process ends."""
    hasher = hashlib.sha256()
    try:
        with open(path, "a+b") as file:
            if part:
                with contextlib.suppress(OSError):  # where there is no flock, the next receiver makes a copy
                    files.take_lock(file.fileno())
                os.rename(path, part)
            if file.tell():
                file.seek(0)
                while chunk := file.read(files.CHUNK):
                    hasher.update(chunk)
            for chunk in channel.chunks(channel.receive_size()):
                hasher.update(chunk)
                file.write(chunk)
            if part:
                os.rename(part, path)
        if hasher.hexdigest() != digest:
            raise BadManifest(f"blob {digest[:12]} arrived damaged")
    except BaseException as error:
        files.remove(path)
        if part and not isinstance(error, ConnectionError):
            files.remove(part)
        raise
