"""A dataset's snapshot. The cache has a line for each manifest, so an unchanged file costs one `stat` and no more."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from monkey.agent.storage import parallel
from monkey.agent.storage.listing import Stamp
from monkey.agent.storage.manifest import FILE, FOLDER, LINK, Entry, Tree
from monkey.agent.storage.snapshot import Reader
from monkey.agent.storage.store import Writer
from monkey.client.project.survey import UNSETTLED, Folder, Part, Survey, pack_marks, unpack_marks

_BATCH = 20_000  # files whose entries are in memory at once
_MOST_VERIFIED = 5000


class _Line(NamedTuple):
    """A part as it was last stored."""

    names: str
    marks: bytes
    links: dict[str, str]
    folders: dict[str, str]  # the digest of each
    ref: str
    size: int


Cache = dict[str, tuple[str, bytes, dict[str, str], dict[str, str], str, int]]  # a `_Line` for each part's key


@dataclass(slots=True)
class _Draft:
    """A part on its way into the store."""

    part: Part
    earlier: _Line | None
    unread_size: int = 0
    files: Tree = field(default_factory=dict)
    marks: dict[str, int] = field(default_factory=dict)

    def has_same_files(self) -> bool:
        return bool(self.earlier and (self.earlier.names, self.earlier.marks) == (self.part.names, self.part.marks))

    def earlier_marks(self) -> dict[str, int]:
        return unpack_marks(self.earlier.names, self.earlier.marks) if self.earlier else {}


class Dataset:
    """Stores one dataset at a submit. A file that `reader` refuses, or that vanishes meanwhile, is left out."""

    def __init__(self, writer: Writer, earlier: Cache, reader: Reader) -> None:
        self.cache: Cache = {}  # for the next time
        self._earlier = earlier
        self._writer = writer
        self._verified = 0
        self._reader = reader
        self._drafts: list[_Draft] = []  # each after those below it

    def store(self, source: str) -> Entry:
        top = Survey(self._compare).of(source)
        self._drafts.reverse()
        while self._drafts:
            self._store_batch()
        entry = self._entry(top)
        if os.path.isdir(source):
            return entry
        if alone := self._writer.tree(entry.ref).get(os.path.basename(source)):
            return alone
        raise FileNotFoundError(f"{source} has gone")

    def _compare(self, part: Part, files: dict[str, Stamp]) -> None:
        earlier = _Line(*self._earlier[part.key]) if part.key in self._earlier else None
        draft = _Draft(part, earlier if earlier and self._is_stored(earlier, len(files)) else None)
        if not draft.has_same_files():
            marks = draft.earlier_marks()
            draft.unread_size = sum(stamp[1] for name, stamp in files.items() if marks.get(name) != hash(stamp))
            self._reader.total += draft.unread_size
        self._drafts.append(draft)

    def _is_stored(self, line: _Line, count: int) -> bool:
        """Only a dataset's first files are looked for one by one. The core finds a purge of the others."""
        if not self._writer.has_tree(line.ref):
            return False
        self._verified += count
        entries = self._writer.tree(line.ref).values() if self._verified <= _MOST_VERIFIED else ()
        return all(self._writer.has_blob(entry.ref) for entry in entries if entry.kind == FILE)

    def _store_batch(self) -> None:
        """Read the files of many parts together, so that threads can share them however they lie in folders."""
        batch, unread, held = [], [], 0
        while self._drafts and held < _BATCH:
            batch.append(draft := self._drafts.pop())
            if not draft.has_same_files():
                unread += [(draft, name) for name in self._carry_over(draft)]
                held += len(draft.marks)
        parallel.for_each(self._read, unread, sum(draft.unread_size for draft in batch))
        for draft in batch:
            self.cache[draft.part.key] = tuple(self._seal(draft))  # type: ignore[assignment]

    def _carry_over(self, draft: _Draft) -> list[str]:
        """Take the entries of unchanged files from the part's last manifest. Returns the names of the others."""
        draft.marks, before = unpack_marks(draft.part.names, draft.part.marks), draft.earlier_marks()
        tree = self._writer.tree(draft.earlier.ref) if draft.earlier else {}
        draft.files = {name: tree[name] for name, mark in draft.marks.items() if before.get(name) == mark}
        return [name for name in draft.marks if name not in draft.files]

    def _read(self, item: tuple[_Draft, str]) -> None:
        draft, name = item
        read = self._reader.read(f"{draft.part.path}/{name}")
        draft.marks[name] = hash(read.stamp) if read and read.settled else UNSETTLED
        if read:
            draft.files[name] = Entry(FILE, read.digest, read.size, read.stamp[0] & 0o777)

    def _seal(self, draft: _Draft) -> _Line:
        part, earlier = draft.part, draft.earlier
        folders = {name: self._entry(folder) for name, folder in part.folders.items()}
        refs = {name: entry.ref for name, entry in folders.items()}
        if earlier and draft.has_same_files():
            if (earlier.links, earlier.folders) == (part.links, refs):
                return earlier
            self._carry_over(draft)
        links = {name: Entry(LINK, target) for name, target in part.links.items()}
        entry = self._writer.add_tree({**draft.files, **links, **folders})
        line = _Line(*pack_marks(draft.marks), part.links, refs, entry.ref, entry.size)
        draft.files, draft.marks = {}, {}
        return line

    def _entry(self, folder: Folder) -> Entry:
        parts = {share: Entry(FOLDER, *self.cache[part.key][-2:]) for share, part in folder.items()}
        return parts[""] if "" in parts else self._writer.add_tree(parts)
