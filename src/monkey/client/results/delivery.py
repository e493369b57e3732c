"""Writes a snapshot into one of the user's folders, and destroys nothing there that Monkey did not write itself."""

import contextlib
import hashlib
import itertools
import os
import stat
import tempfile
import unicodedata
from collections.abc import Iterator
from functools import cached_property

from monkey.agent import files
from monkey.agent.storage.layout import lay_out_entries
from monkey.agent.storage.listing import stamp_of
from monkey.agent.storage.manifest import FILE, FOLDER, LINK, Entry
from monkey.agent.storage.snapshot import Progress, hash_file
from monkey.agent.storage.store import Store
from monkey.common.home import Home


class Delivery:
    """A path that is taken, by the user's file or by a name that the disk can't tell from it, gets another name.

    What was written is noted in the home's cache. Without that note a file counts as the user's.
    """

    def __init__(self, home: Home, folder: str, label: str, *, force: bool = False) -> None:
        """`label` marks the job's version of a file that is the user's. With `force`, it replaces that file."""
        self.kept: dict[str, str] = {}  # a path of the user's: where the job's version is
        self.renamed: dict[str, str] = {}  # a path that differs from another only in case: where it is
        self.written: dict[str, str] = {}  # each file and link of the snapshot: where it is
        self._store = Store(home.store)
        self._folder = folder
        self._label = label
        self._force = force
        self._note = home.join("cache", "outputs", hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest())
        self._absent: set[str] = set()  # folders that are yet to be made, maybe in place of a link
        self._known: dict[str, list[str]] = files.read_json(self._note) or {}  # by path: its stamp and digest

    def write(self, snapshot: str, progress: Progress | None = None) -> None:
        os.makedirs(self._folder, exist_ok=True)
        entries = dict(self._plan(snapshot, "", ""))
        self._absent.clear()
        try:
            lay_out_entries(self._store, entries.items(), self._folder, progress)
        except BaseException:
            self._remember({path: entry for path, entry in entries.items() if self._holds(path, entry)})
            raise
        self._remember(entries)

    def _plan(self, digest: str, source: str, target: str) -> Iterator[tuple[str, Entry]]:
        """What must be written for one folder of the snapshot, at the paths that it is to have."""
        tree = self._store.tree(digest)
        firsts: dict[str, str] = {}
        for name in tree:
            firsts.setdefault(_folded(name), name)
        taken = set(firsts)
        for name, entry in tree.items():
            is_a_twin = firsts[_folded(name)] != name and self._ignores_case
            chosen = name
            if is_a_twin or not self._may_write(target + name, entry):
                others = _other_names(name, "case" if is_a_twin else self._label, entry)
                free = (each for each in others if _folded(each) not in taken)
                chosen = next(each for each in free if self._may_write(target + each, entry))
                taken.add(_folded(chosen))
                (self.renamed if is_a_twin else self.kept)[source + name] = target + chosen
            if entry.kind == FOLDER:
                if not ((found := self._look(target + chosen)) and stat.S_ISDIR(found.st_mode)):
                    self._absent.add(target + chosen)
                yield target + chosen, entry
                yield from self._plan(entry.ref, f"{source}{name}/", f"{target}{chosen}/")
            else:
                self.written[source + name] = target + chosen
                if not self._holds(target + chosen, entry):
                    yield target + chosen, entry

    def _may_write(self, path: str, entry: Entry) -> bool:
        if not (found := self._look(path)):
            return True
        if stat.S_ISDIR(found.st_mode):
            return entry.kind == FOLDER
        return self._force or self._content(path, found, entry) in (entry.ref, self._known.get(path, [None])[-1])

    def _holds(self, path: str, entry: Entry) -> bool:
        found = self._look(path)
        return found is not None and self._content(path, found, entry) == entry.ref

    def _look(self, path: str) -> os.stat_result | None:
        try:
            return None if os.path.dirname(path) in self._absent else os.lstat(f"{self._folder}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _content(self, path: str, found: os.stat_result, entry: Entry) -> str:
        """As an entry's `ref`. It is empty for a file that can be neither this entry nor one that was delivered."""
        full, known = f"{self._folder}/{path}", self._known.get(path)
        if stat.S_ISLNK(found.st_mode):
            return os.readlink(full)
        if known and known[0] == str(stamp_of(found)):
            return known[1]
        is_worth_reading = stat.S_ISREG(found.st_mode) and (known or (entry.kind, entry.size) == (FILE, found.st_size))
        with contextlib.suppress(PermissionError):
            return hash_file(full) if is_worth_reading else ""
        return ""

    def _remember(self, entries: dict[str, Entry]) -> None:
        for path, entry in entries.items():
            if entry.kind in (FILE, LINK) and (found := self._look(path)):
                self._known[path] = [str(stamp_of(found)), entry.ref]
        os.makedirs(os.path.dirname(self._note), exist_ok=True)
        files.write_json(self._note, self._known, durable=False)

    @cached_property
    def _ignores_case(self) -> bool:
        with tempfile.NamedTemporaryFile(prefix=".monkey-", suffix="-a", dir=self._folder) as probe:
            return os.path.exists(f"{probe.name[:-1]}A")


def _folded(name: str) -> str:
    """A Mac's disk also takes the two ways to write `é` for the same."""
    return unicodedata.normalize("NFD", name).casefold()


def _other_names(name: str, label: str, entry: Entry) -> Iterator[str]:
    """`report.sxj.md`, `report.sxj-2.md` and so on. The suffix stays, so that the file still opens."""
    stem, suffix = (name, "") if entry.kind == FOLDER else os.path.splitext(name)
    yield f"{stem}.{label}{suffix}"
    yield from (f"{stem}.{label}-{number}{suffix}" for number in itertools.count(2))
