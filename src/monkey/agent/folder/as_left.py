"""A folder as a job left it, for the next job's `job:` data: what was submitted, less deletions, with the outputs."""

from __future__ import annotations

from typing import Iterable, Mapping

from ..storage import trees
from ..storage.manifest import EMPTY, FOLDER, LINK, Entry
from ..storage.store import Store, Writer


def extract(
    store: Store, output: str, code: str, data: Mapping[str, str], deleted: Iterable[str] | None, path: str, name: str
) -> str | None:
    """A snapshot whose one entry, `name`, is what was at `path`.

    Of a job that did not record what it `deleted`, only the outputs are known to have been there.
    """
    with store.writer() as writer:
        given = Entry(FOLDER, EMPTY if deleted is None else code)
        for place, digest in data.items() if deleted is not None else ():
            # A dataset that the job only read is not passed on unasked, since it may be huge.
            if f"{path}/".startswith(f"{place}/") or trees.find(writer, output, place):
                (entry,) = writer.tree(digest).values()
                for step in reversed(place.split("/")):
                    entry = writer.add_tree({step: entry})
                given = _merged(writer, given, entry)
        left = _merged(writer, _without(writer, given, deleted or ()), Entry(FOLDER, output))
        found = trees.find(writer, left.ref, path)
        if not found or found.kind == LINK:
            return None
        whole = writer.add_tree({name: found}).ref
        writer.keep_only(whole)
        return whole


def _merged(writer: Writer, below: Entry | None, above: Entry) -> Entry:
    if not below or below.ref == EMPTY or not below.kind == above.kind == FOLDER:
        return above
    tree = writer.tree(below.ref)
    changed = {name: _merged(writer, tree.get(name), entry) for name, entry in writer.tree(above.ref).items()}
    return writer.add_tree({**tree, **changed})


def _without(writer: Writer, folder: Entry, paths: Iterable[str]) -> Entry:
    inside: dict[str, list[str]] = {}
    for name, _, rest in (path.partition("/") for path in paths):
        inside.setdefault(name, []).append(rest)
    if not inside or folder.kind != FOLDER:
        return folder
    kept = {name: entry for name, entry in writer.tree(folder.ref).items() if "" not in inside.get(name, ())}
    return writer.add_tree({name: _without(writer, entry, inside.get(name, ())) for name, entry in kept.items()})
