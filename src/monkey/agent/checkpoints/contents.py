"""What a checkpoint holds: the job's files at their own paths, and one reserved folder.

That folder has `info.json`, and for each other member of a gang a checkpoint of its own, as `rank-N`.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Dict

from ..storage import trees
from ..storage.manifest import FILE, FOLDER, Entry
from ..storage.store import Store, Writer
from .saves import PastSave

RESERVED = ".monkey-checkpoint"
Entries = Dict[str, Entry]  # by path


@dataclass
class Habits:
    """How the job writes, so that its next attempt need not learn that again."""

    saves: list[PastSave] = field(default_factory=list)
    order: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    frequent: list[str] = field(default_factory=list)


@dataclass
class Info:
    attempt: int = 0
    at: float = 0
    worked: float = 0  # seconds that its attempts had run, when its saves last changed
    saves: str = ""  # the same for two checkpoints that differ only in their running files
    model: str | None = None  # the newest saved model
    folders: list[str] = field(default_factory=list)  # where its attempts ran, which their files may name
    deleted: list[str] = field(default_factory=list)  # of the submitted files
    steps: dict[str, list[float]] = field(default_factory=dict)  # each metric's first and last
    savers: list[int] = field(default_factory=list)  # the ranks that took part in the last save
    habits: Habits = field(default_factory=Habits)
    v: int = 2


def info_of(store: Store, digest: str) -> Info:
    """One of version 1 has no reserved folder."""
    stored = json.loads(trees.read(store, digest, f"{RESERVED}/info.json") or "{}")
    known = {each.name: stored[each.name] for each in fields(Info) if each.name in stored}
    return Info(**{**known, "habits": Habits(**known.get("habits", {}))})


def files_of(store: Store, digest: str) -> Entries:
    return {path: entry for path, entry in trees.walk(store, digest) if path.partition("/")[0] != RESERVED}


def parts_of(store: Store, digest: str) -> dict[int, Entry]:
    """The other members' checkpoints, by rank."""
    reserved = trees.find(store, digest, RESERVED)
    found = store.tree(reserved.ref) if reserved and reserved.kind == FOLDER else {}
    return {int(name[5:]): entry for name, entry in found.items() if name.startswith("rank-")}


def size_of(store: Store, digest: str) -> int:
    own = sum(entry.size for name, entry in store.tree(digest).items() if name != RESERVED)
    return own + sum(size_of(store, part.ref) for part in parts_of(store, digest).values())


def assemble(writer: Writer, own: str, info: Info, parts: dict[int, Entry]) -> Entry:
    data = json.dumps(asdict(info)).encode()
    reserved = {f"rank-{rank}": entry for rank, entry in parts.items()}
    reserved["info.json"] = Entry(FILE, writer.add_bytes(data), len(data), 0o600)
    return writer.add_tree({**writer.tree(own), RESERVED: writer.add_tree(reserved)})


def as_output(writer: Writer, digest: str) -> Entry:
    """Arranged as a gang's outputs are, and without Monkey's own file."""
    tree = writer.tree(digest)
    reserved = tree.pop(RESERVED, None)
    for name, entry in writer.tree(reserved.ref).items() if reserved else ():
        if entry.kind == FOLDER and (part := as_output(writer, entry.ref)).size:
            tree.setdefault(name, part)
    return writer.add_tree(tree)
