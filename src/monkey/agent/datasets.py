"""Datasets, laid out once a site, read-only and apart from the blobs.

Versions of a dataset share their unchanged files by hard links, so all layouts stand or fall together, as a
generation. If a job changes one, the generation is retired and the next job starts another.
"""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import stat
from typing import Iterator

from . import files, parallel
from .listing import stamp_names
from .manifest import FILE, FOLDER, Entry
from .site import Site
from .snapshot import hash_file

_DATE_NS = 1_600_000_000 * 10**9  # of every file and folder, so that any write shows
_MODES = {stat.S_IFREG | 0o444, stat.S_IFREG | 0o555, stat.S_IFDIR | 0o555}
_BATCH = 20_000  # files that are synced together


class Datasets:
    def __init__(self, site: Site) -> None:
        self.store = site.store
        self.folder = f"{site.path}/datasets"

    def hold(self, held: contextlib.ExitStack) -> str:
        """The current generation, kept from removal for as long as `held` lasts."""
        os.makedirs(self.folder, exist_ok=True)
        with files.locked(f"{self.folder}/.lock"):
            current = [name for name in files.names_in(self.folder) if not self._is_retired(name)]
            generation = current[0] if current else files.unique_name()[:8]
            os.makedirs(f"{self.folder}/{generation}/files", exist_ok=True)
            held.enter_context(files.locked(f"{self.folder}/{generation}/use.lock", shared=True))
        return generation

    def is_ready(self, generation: str, digest: str) -> bool:
        return os.path.exists(f"{self.folder}/{generation}/{digest}.ready")

    def provide(self, generation: str, digest: str) -> str:
        """The path of the dataset, laid out now if this is its first use."""
        root = f"{self.folder}/{generation}/{digest}"
        if not self.is_ready(generation, digest):
            with files.locked(f"{self.folder}/{generation}/build.lock"):
                if not self.is_ready(generation, digest):
                    self._lay_out(digest, root, f"{self.folder}/{generation}/files")
                    files.write_atomically(f"{root}.ready", b"")
        (name,) = self.store.tree(digest)
        return f"{root}/{name}"

    def _lay_out(self, digest: str, root: str, pool: str) -> None:
        files.remove(root)
        folders: list[str] = []
        remaining = self._make_all_but_files(digest, root, folders)
        while batch := list(itertools.islice(remaining, _BATCH)):
            self._place(batch, pool)
        for folder in folders:
            os.chmod(folder, 0o555)
            os.utime(folder, ns=(_DATE_NS, _DATE_NS))
        files.sync_paths(folders)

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
            elif not _link(pooled, path):
                firsts[pooled] = (path, entry)
        self._copy_all(list(firsts.values()))
        for pooled, (path, _) in firsts.items():
            _link(path, pooled)
        self._copy_all([(path, entry) for first, path, entry in repeats if not _link(first, path)])

    def _copy_all(self, wanted: list[tuple[str, Entry]]) -> None:
        def copy(item: tuple[str, Entry]) -> None:
            path, entry = item
            files.copy_file(self.store.blob_path(entry.ref), path)
            os.chmod(path, _mode(entry))
            os.utime(path, ns=(_DATE_NS, _DATE_NS))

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
            with contextlib.suppress(FileNotFoundError):
                open(f"{self.folder}/{generation}/retired", "wb").close()
        return intact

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
                    same = (mode, size, mtime_ns) == (stat.S_IFREG | _mode(entry), entry.size, _DATE_NS) and (
                        ctime_ns <= since_ns or hash_file(path) == entry.ref
                    )
                else:
                    same = os.readlink(path) == entry.ref
                if not same:
                    return False
        return not unexplained

    def remove_idle(self, *, retired_only: bool) -> int:
        """Remove the generations that no job holds, and return the bytes freed."""
        doomed = [] if retired_only else glob.glob(f"{glob.escape(self.folder)}/.*/")  # of a removal that was cut short
        for generation in files.names_in(self.folder):
            folder = f"{self.folder}/{generation}"
            if retired_only and not self._is_retired(generation):
                continue
            with contextlib.suppress(files.Busy, FileNotFoundError):
                with files.locked(f"{self.folder}/.lock"), files.locked(f"{folder}/use.lock", patience=0):
                    os.rename(folder, f"{self.folder}/.{generation}")
                doomed.append(f"{self.folder}/.{generation}")
        freed = 0
        for folder in doomed:
            with contextlib.suppress(FileNotFoundError):
                freed += files.disk_use(folder)
                files.remove(folder)
        return freed

    def _is_retired(self, generation: str) -> bool:
        return os.path.exists(f"{self.folder}/{generation}/retired")


def _is_untouched(folder: str, names: list[str], since_ns: int) -> bool:
    """The quick check, with no manifest: nothing has changed since then, and nothing was ever written to."""
    descriptor, folders = os.open(folder, os.O_RDONLY), []
    try:
        for name in names:
            found = os.lstat(name, dir_fd=descriptor)
            mode = found.st_mode
            if found.st_ctime_ns > since_ns or found.st_mtime_ns != _DATE_NS or mode not in _MODES:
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
