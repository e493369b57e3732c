"""A snapshot of which a store has only some files.

Its trees cannot enter the store, so they are kept as blobs, under the same digests. A second snapshot, the outline,
holds those blobs and the files that have come, and so keeps them from `gc`.
"""

from __future__ import annotations

from typing import Callable, Mapping, NamedTuple

from . import manifest, trees
from .manifest import EMPTY, FILE, FOLDER, Entry, Tree
from .store import Store, Writer


class Part(NamedTuple):
    at_home: str  # the snapshot itself if all of it has come, and else its outline
    lost: bool = False  # some of the rest is gone from where it was


def add(writer: Writer, root: str, manifests: Mapping[str, bytes]) -> str:
    """The outline of a snapshot, given those of its `manifests` that the store lacks. Some may be lost."""
    for data in manifests.values():
        writer.add_bytes(data)
    held: dict[str, Entry] = {}
    pending = [root]
    while pending:
        digest = pending.pop()
        path = f"{digest[:2]}/{digest}"
        tree = manifest.decode(manifests[digest]) if digest in manifests else read(writer.store, digest)
        if tree is not None and path not in held:
            data = manifest.encode(tree)
            held[path] = Entry(FILE, writer.add_bytes(data), len(data), 0o644)
            pending += [entry.ref for entry in tree.values() if entry.kind == FOLDER]
            here = (entry for entry in tree.values() if entry.kind == FILE and writer.has_blob(entry.ref))
            held.update((f"{each.ref[:2]}/{each.ref}.file", Entry(FILE, each.ref, each.size, 0o644)) for each in here)
    return trees.build(writer, held).ref


def assemble(store: Store, root: str, wanted: Callable[[str], bool]) -> tuple[str, dict[str, Entry]]:
    """A snapshot of the wanted files that the store has, and by path those that it lacks."""
    absent: dict[str, Entry] = {}

    def select(writer: Writer, folder: Entry, prefix: str) -> Entry:
        chosen: Tree = {}
        if (tree := read(store, folder.ref)) is None and (not prefix or wanted(prefix[:-1])):
            absent[prefix or "."] = folder
        for name, entry in (tree or {}).items():
            if entry.kind == FOLDER and entry.ref != EMPTY:
                if (below := select(writer, entry, f"{prefix}{name}/")).ref != EMPTY:
                    chosen[name] = below
            elif wanted(prefix + name):
                if entry.kind != FILE or writer.has_blob(entry.ref):
                    chosen[name] = entry
                else:
                    absent[prefix + name] = entry
        return writer.add_tree(chosen)

    with store.writer() as writer:
        return select(writer, Entry(FOLDER, root), "").ref, absent


def read(store: Store, digest: str) -> Tree | None:
    if store.has_tree(digest):
        return store.stored_tree(digest)
    try:
        with open(store.blob_path(digest), "rb") as file:
            return manifest.decode(file.read())
    except FileNotFoundError:
        return None
