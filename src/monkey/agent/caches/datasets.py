"""Datasets, laid out once a site, read-only and apart from the blobs.

Versions of a dataset share their unchanged files by hard links, so all layouts stand or fall together, as a
generation. If a job changes one, or a purge takes from it or soon may, the generation is retired and another begun.
A job chooses and fills its generation while it shares the store's lock, and names it in its record before it lets go.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import stat
import time
from typing import Collection, Iterable, Iterator

from .. import files
from ..filesystems import locks, netfs
from ..site.layout import Site
from ..storage import parallel, trees
from ..storage.listing import stamp_names
from ..storage.manifest import EMPTY, FILE, FOLDER, Entry
from ..storage.snapshot import hash_file
from . import inventory, purges

# Every file and folder is dated by a multiple of this, so that any write shows. An old date would be due for a purge.
_ROUND_NS = 1000 * 10**9
_MODES = {stat.S_IFREG | 0o444, stat.S_IFREG | 0o555, stat.S_IFDIR | 0o555}
_BATCH = 20_000  # files that are synced together
_SMALL = 64 << 20  # so little is sent again if any of it is gone
_READY = ".ready"


class Datasets:
    """Runners lay out a site's datasets with this. A layout gets its name last, so a crash leaves only a draft."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.store = site.store
        self.folder = f"{site.path}/datasets"
        self._date = (time.time_ns() // _ROUND_NS * _ROUND_NS,) * 2

    def can_provide(self, digest: str, deadline: float = math.inf) -> bool:
        """Whether nothing of it need be sent. A purge by time of access takes the blobs, and leaves a layout in use."""
        if self.store.has_tree(digest) and trees.total_size(self.store, digest) > _SMALL:
            for generation in self._current()[:1]:
                if self.is_ready(generation, digest) and self._is_usable(generation, digest, deadline):
                    return True
        return self.store.is_whole(digest, deadline)

    def choose(self, digests: Collection[str]) -> str:
        """The generation for a job with these datasets. All of them that it has laid out are whole and young."""
        netfs.make_folders(self.folder)
        for generation in self._current():
            if all(self._is_usable(generation, each) for each in digests if self.is_ready(generation, each)):
                return generation
            self._retire(generation)
        with self.site.lock(f"{self.folder}/.lock"):
            generation = next(iter(self._current()), files.unique_name()[:8])
            netfs.make_folders(f"{self.folder}/{generation}/files")
        return generation

    def _current(self) -> list[str]:
        return sorted(each for each in self._names() if "retired" not in self._names(each))

    def _names(self, generation: str = "") -> list[str]:
        """A listing is current on any file system, as a look-up of one name is not."""
        folder = f"{self.folder}/{generation}"
        return files.names_in(folder) if netfs.exists(folder) else []

    def is_ready(self, generation: str, digest: str) -> bool:
        return digest in self._names(generation)

    def _is_usable(self, generation: str, digest: str, deadline: float = math.inf) -> bool:
        root = f"{self.folder}/{generation}/{digest}"
        if not netfs.refresh(root) or purges.is_due_for_renewal(self.site, root + _READY, time.time()):
            return False
        return inventory.is_whole(root, root + _READY, deadline)

    def as_input(self, generation: str, digest: str, name: str, *, is_copied: bool) -> purges.SharedInput:
        root = f"{self.folder}/{generation}/{digest}"
        return purges.SharedInput(name, root, root + _READY, is_copied=is_copied)

    def provide(self, generation: str, digest: str) -> str:
        """The path of the dataset, laid out now if this is its first use."""
        root = f"{self.folder}/{generation}/{digest}"
        if not self.is_ready(generation, digest):
            with self.site.lock(f"{self.folder}/{generation}/build.lock"):
                if not self.is_ready(generation, digest):
                    self._lay_out(digest, root, f"{self.folder}/{generation}/files")
            netfs.refresh(root)
        with contextlib.suppress(OSError):
            os.utime(root + _READY)  # the cache goes by the last use
        (name,) = self.store.tree(digest)
        return f"{root}/{name}"

    def _lay_out(self, digest: str, root: str, pool: str) -> None:
        """Under another name until it is finished, so that no layout that a job may be reading is ever written to."""
        for name in files.names_in(os.path.dirname(root)):
            if name.endswith(".draft"):
                files.remove(f"{os.path.dirname(root)}/{name}")
        draft = f"{root}.{files.unique_name()}.draft"
        folders: list[str] = []
        try:
            remaining = self._make_all_but_files(digest, draft, folders)
            while batch := list(itertools.islice(remaining, _BATCH)):
                self._place(batch, pool)
            for folder in folders[1:]:
                self._seal(folder, 0o555)
            files.sync_paths(folders)
            inventory.take(draft, root + _READY, trees.total_size(self.store, digest))
            locks.confirm()
            os.chmod(draft, 0o755)  # macOS renames no folder that is read-only
            os.rename(draft, root)
            self._seal(root, 0o555)
        except BaseException:
            files.remove(draft)
            self._note_unpooled(os.path.dirname(root))
            raise
        files.sync_path(os.path.dirname(root))

    def _seal(self, path: str, mode: int) -> None:
        os.chmod(path, mode)
        os.utime(path, ns=self._date)

    def _make_all_but_files(self, digest: str, folder: str, made: list[str]) -> Iterator[tuple[str, Entry]]:
        os.mkdir(folder)
        made.append(folder)
        for part in self.store.parts(digest):
            for name, entry in part.items():
                if entry.kind == FOLDER:
                    yield from self._make_all_but_files(entry.ref, f"{folder}/{name}", made)
                elif entry.kind == FILE:
                    yield f"{folder}/{name}", entry
                else:
                    os.symlink(entry.ref, f"{folder}/{name}")

    def _place(self, batch: list[tuple[str, Entry]], pool: str) -> None:
        """Link the files that the pool has. The others are copied, and join it once they are durable."""
        firsts: dict[str, tuple[str, Entry]] = {}  # by their names in the pool
        repeats = []
        for path, entry in batch:
            pooled = f"{pool}/{entry.ref}.{_mode(entry):o}"
            if pooled in firsts:
                repeats.append((firsts[pooled][0], path, entry))
            elif _link(pooled, path):
                os.utime(path, ns=self._date)  # or a new version would be as near to a purge as the first
            else:
                firsts[pooled] = (path, entry)
        self._copy_all(list(firsts.values()))
        for pooled, (path, _) in firsts.items():
            _link(path, pooled)
        self._copy_all([(path, entry) for first, path, entry in repeats if not _link(first, path)])

    def _copy_all(self, wanted: list[tuple[str, Entry]]) -> None:
        def copy(item: tuple[str, Entry]) -> None:
            path, entry = item
            files.copy_file(self.store.blob_path(entry.ref), path)
            self._seal(path, _mode(entry))

        parallel.for_each(copy, wanted, sum(entry.size for _, entry in wanted))
        files.sync_paths([path for path, _ in wanted])

    def check(self, generation: str, digest: str, since_ns: int) -> bool:
        """Whether the layout is as it was made. If not, it is retired."""
        try:
            untouched = _is_untouched(f"{self.folder}/{generation}", [digest], since_ns)
            intact = untouched or self._is_intact(f"{self.folder}/{generation}/{digest}", digest, since_ns)
        except OSError:
            intact = False
        if not intact:
            self._retire(generation)
        return intact

    def _retire(self, generation: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.close(netfs.open_or_create(f"{self.folder}/{generation}/retired", os.O_WRONLY))

    def _is_intact(self, folder: str, digest: str, since_ns: int) -> bool:
        """Compare with the manifests. A file's ctime may have moved only because another version was linked to it."""
        unexplained = len(os.listdir(folder))
        for part in self.store.parts(digest):
            found = stamp_names(folder, list(part))
            unexplained -= len(part)
            if len(found) < len(part):
                return False
            for name, (mode, size, mtime_ns, ctime_ns, _) in found.items():
                path, entry = f"{folder}/{name}", part[name]
                if entry.kind == FOLDER:
                    same = stat.S_ISDIR(mode) and self._is_intact(path, entry.ref, since_ns)
                elif entry.kind == FILE:
                    same = (mode, size, mtime_ns % _ROUND_NS) == (stat.S_IFREG | _mode(entry), entry.size, 0) and (
                        ctime_ns <= since_ns or hash_file(path) == entry.ref
                    )
                else:
                    same = os.readlink(path) == entry.ref
                if not same:
                    return False
        return not unexplained

    def notes(self) -> dict[str, str]:
        """The dataset of each layout's note, which is dated by its last use."""
        found = ((each, name) for each in self._names() for name in self._names(each))
        return {f"{self.folder}/{each}/{name}{_READY}": name for each, name in found if len(name) == len(EMPTY)}

    @staticmethod
    def paths_of(note: str) -> tuple[str, str]:
        return note[: -len(_READY)], note

    def discard(self, note: str) -> None:
        """One layout. The caller holds the store's lock alone."""
        self._note_unpooled(os.path.dirname(note))
        self.site.throw_away(self.paths_of(note)[0])
        files.remove(note)
        files.remove(f"{note}.names")

    def has_idle_retired(self, in_use: Iterable[str]) -> bool:
        return bool(set(self._names()).difference(self._current(), in_use))

    def discard_generations(self, in_use: Collection[str]) -> None:
        """Those that are retired or empty, and that no job has. The caller holds the store's lock alone."""
        worth_keeping = set(self._current()) & {note.split("/")[-2] for note in self.notes()}
        for generation in set(self._names()).difference(worth_keeping, in_use):
            self.site.throw_away(f"{self.folder}/{generation}")

    def _note_unpooled(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            os.close(netfs.open_or_create(f"{folder}/untrimmed", os.O_WRONLY))

    def trim_pools(self) -> None:
        """Remove the shared files that no layout has any more. A builder that misses one makes a copy."""
        for generation in self._names():
            if "untrimmed" in self._names(generation):
                files.remove(f"{self.folder}/{generation}/untrimmed")
                pool = f"{self.folder}/{generation}/files"
                for name in files.names_in(pool):
                    with contextlib.suppress(FileNotFoundError):
                        if os.lstat(f"{pool}/{name}").st_nlink == 1:
                            os.unlink(f"{pool}/{name}")


def _is_untouched(folder: str, names: list[str], since_ns: int) -> bool:
    """The quick check, with no manifest: nothing has changed since then, and nothing was ever written to."""
    descriptor, folders = os.open(folder, os.O_RDONLY), []
    try:
        for name in names:
            found = os.lstat(name, dir_fd=descriptor)
            mode = found.st_mode
            if found.st_ctime_ns > since_ns or found.st_mtime_ns % _ROUND_NS or mode not in _MODES:
                if not stat.S_ISLNK(mode):  # one can only be replaced, which shows in its folder
                    return False
            elif stat.S_ISDIR(mode):
                folders.append(f"{folder}/{name}")
    finally:
        os.close(descriptor)
    return all(_is_untouched(below, os.listdir(below), since_ns) for below in folders)


def _link(source: str, target: str) -> bool:
    """False if the source is absent, or has too many links, or the file system allows none."""
    try:
        os.link(source, target)
    except OSError:
        return False
    return True


def _mode(entry: Entry) -> int:
    return 0o555 if entry.mode & 0o100 else 0o444
