"""Reading snapshots, and making new ones out of others, without touching a file's content."""

from __future__ import annotations

import fnmatch
from typing import Callable, Iterator, Mapping, Protocol, Sequence

from .manifest import EMPTY, FILE, FOLDER, BadManifest, Entry, Tree, digest_of, encode
from .store import Store, Writer


class Forest(Protocol):
    """Where trees can be read and added."""

    def tree(self, digest: str) -> Tree: ...

    def add_tree(self, tree: Tree) -> Entry: ...


def walk(store: Store | Forest, digest: str, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    """Every path in a snapshot, each folder before what it holds."""
    for name, entry in store.tree(digest).items():
        yield prefix + name, entry
        if entry.kind == FOLDER:
            yield from walk(store, entry.ref, f"{prefix}{name}/")


def total_size(store: Store, digest: str) -> int:
    return sum(entry.size for entry in store.stored_tree(digest).values())


class Tally:
    """Counts each file's bytes once, however many snapshots hold it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._seen: set[str] = set()

    def add(self, digest: str) -> int:
        """The bytes that this snapshot adds."""
        if digest in self._seen or not self._store.has_tree(digest):
            return 0
        self._seen.add(digest)
        entries = self._store.stored_tree(digest).values()
        new = {entry.ref: entry.size for entry in entries if entry.kind == FILE and entry.ref not in self._seen}
        self._seen.update(new)
        return sum(new.values()) + sum(self.add(entry.ref) for entry in entries if entry.kind == FOLDER)


def find(store: Store | Forest, digest: str, path: str) -> Entry | None:
    entry: Entry | None = Entry(FOLDER, digest)
    for name in path.split("/"):
        if name not in ("", "."):
            entry = store.tree(entry.ref).get(name) if entry and entry.kind == FOLDER else None
    return entry


def read(store: Store, digest: str, path: str) -> bytes | None:
    """The content of one small file."""
    entry = find(store, digest, path)
    if entry is None or entry.kind != FILE:
        return None
    with open(store.blob_path(entry.ref), "rb") as file:
        return file.read()


def select(writer: Forest, digest: str, wanted: Callable[[str], bool], prefix: str = "") -> Entry:
    """A snapshot of the wanted files, links and empty folders."""
    tree = {}
    for name, entry in writer.tree(digest).items():
        if entry.kind == FOLDER and entry.ref != EMPTY:
            below = select(writer, entry.ref, wanted, f"{prefix}{name}/")
            if below.ref != EMPTY:
                tree[name] = below
        elif wanted(prefix + name):
            tree[name] = entry
    return writer.add_tree(tree)


def build(writer: Forest, entries: Mapping[str, Entry]) -> Entry:
    """A snapshot of these paths. A folder among them is made even if nothing is in it."""
    tree: Tree = {}
    below: dict[str, Tree] = {}
    for path, entry in entries.items():
        name, _, rest = path.partition("/")
        if rest:
            below.setdefault(name, {})[rest] = entry
        elif entry.kind == FOLDER:
            below.setdefault(name, {})
        else:
            tree[name] = entry
    return writer.add_tree({**tree, **{name: build(writer, inside) for name, inside in below.items()}})


def changes(writer: Writer, digest: str, base: str) -> Entry:
    """What a snapshot adds to `base` or has different."""
    before = writer.tree(base)
    tree = {}
    for name, entry in writer.tree(digest).items():
        old = before.get(name)
        if old and old.kind == entry.kind == FOLDER:
            below = changes(writer, entry.ref, old.ref)
            if below.ref != EMPTY:
                tree[name] = below
        elif not old or (old.kind, old.ref, old.mode) != (entry.kind, entry.ref, entry.mode):
            tree[name] = entry
    return writer.add_tree(tree)


def copy(source: Store, target: Store, digest: str) -> None:
    """Put a snapshot into another store on the same disk."""
    with target.writer(siblings=[source], verifies=True) as writer:
        add_from(source, writer, digest)


def add_from(source: Store, writer: Writer, digest: str) -> None:
    """Give the writer what it lacks of a snapshot. Raises BadManifest if any of that does not match its name."""
    if writer.has_tree(digest):
        return
    tree = source.stored_tree(digest)
    if digest_of(data := encode(tree)) != digest:
        raise BadManifest(f"manifest {digest[:12]} in {source.path} is damaged")
    for entry in tree.values():
        if entry.kind == FOLDER:
            add_from(source, writer, entry.ref)
        elif entry.kind == FILE and not writer.has_blob(entry.ref):
            with open(source.blob_path(entry.ref), "rb") as file:
                if writer.add_stream(file.read)[0] != entry.ref:
                    raise BadManifest(f"blob {entry.ref[:12]} in {source.path} is damaged")
    writer.add_manifest(data)


def glob_filter(include: Sequence[str], exclude: Sequence[str]) -> Callable[[str], bool]:
    """A pattern matches a path or any folder above it; one without a slash matches a name at any depth."""

    def matches(path: str, pattern: str) -> bool:
        names = path.split("/")
        pattern = pattern.rstrip("/")
        if pattern in ("", "."):
            return True
        if "/" not in pattern:
            return any(fnmatch.fnmatchcase(name, pattern) for name in names)
        pattern = pattern[2:] if pattern.startswith("./") else pattern.lstrip("/")
        forms = {pattern, pattern.replace("**/", "")}
        return any(fnmatch.fnmatchcase("/".join(names[: n + 1]), form) for n in range(len(names)) for form in forms)

    def wanted(path: str) -> bool:
        included = not include or any(matches(path, pattern) for pattern in include)
        return included and not any(matches(path, pattern) for pattern in exclude)

    return wanted
