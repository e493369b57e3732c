"""Datasets, laid out once a site, read-only and apart from the blobs.

Versions of a dataset share their unchanged files by hard links, so all layouts stand or fall together, as a
generation. If a job changes one, the generation is retired and the next job starts another.
"""

from __future__ import annotations

import contextlib
import os
import stat

from . import files, parallel, trees
from .listing import list_folder, stamps
from .manifest import FILE, FOLDER, Entry
from .site import Site
from .snapshot import hash_file

_DATE_NS = 1_600_000_000 * 10**9  # of every file, so that any write shows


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
        os.mkdir(root)
        folders = [root]
        names: dict[str, list[str]] = {}  # pooled file: the paths that show it
        absent: list[tuple[str, Entry]] = []
        for path, entry in trees.walk(self.store, digest, f"{root}/"):
            if entry.kind == FOLDER:
                os.mkdir(path)
                folders.append(path)
            elif entry.kind == FILE:
                pooled = f"{pool}/{entry.ref}.{_mode(entry):o}"
                if pooled not in names and not os.access(pooled, os.F_OK):
                    absent.append((pooled, entry))
                names.setdefault(pooled, []).append(path)
            else:
                os.symlink(entry.ref, path)

        drafts = {pooled: f"{pooled}.tmp" for pooled, _ in absent}
        parallel.for_each(
            lambda item: self._copy(self.store.blob_path(item[1].ref), drafts[item[0]], _mode(item[1])),
            absent,
            sum(entry.size for _, entry in absent),
        )
        files.sync_paths(list(drafts.values()))
        for pooled, draft in drafts.items():
            os.rename(draft, pooled)
        for pooled, paths in names.items():
            for path in paths:
                try:
                    os.link(pooled, path)
                except OSError:  # too many links to one file, or none allowed
                    self._copy(pooled, path, os.stat(pooled).st_mode)
        for folder in folders:
            os.chmod(folder, 0o555)

    def _copy(self, source: str, target: str, mode: int) -> None:
        files.remove(target)
        files.copy_file(source, target)
        os.chmod(target, mode)
        os.utime(target, ns=(_DATE_NS, _DATE_NS))

    def check(self, generation: str, digest: str, since_ns: int) -> bool:
        """Whether the layout is as it was made. If not, it is retired."""
        try:
            intact = self._is_intact(f"{self.folder}/{generation}/{digest}", digest, since_ns)
        except OSError:
            intact = False
        if not intact:
            with contextlib.suppress(FileNotFoundError):
                open(f"{self.folder}/{generation}/retired", "wb").close()
        return intact

    def _is_intact(self, root: str, digest: str, since_ns: int) -> bool:
        found = dict(stamps(list_folder(root)))
        for path, entry in trees.walk(self.store, digest):
            if entry.kind == FOLDER:
                if not os.path.isdir(f"{root}/{path}"):
                    return False
                continue
            if path not in found:
                return False
            mode, size, mtime_ns, ctime_ns, _ = found.pop(path)
            if entry.kind != FILE:
                if os.readlink(f"{root}/{path}") != entry.ref:
                    return False
            elif (mode, size, mtime_ns) != (stat.S_IFREG | _mode(entry), entry.size, _DATE_NS) or (
                ctime_ns > since_ns and hash_file(f"{root}/{path}") != entry.ref
            ):
                return False
        return not found

    def remove_idle(self, *, retired_only: bool) -> int:
        """Remove the generations that no job holds, and return the bytes freed."""
        freed = 0
        for generation in files.names_in(self.folder):
            folder = f"{self.folder}/{generation}"
            if retired_only and not self._is_retired(generation):
                continue
            with contextlib.suppress(files.Busy, FileNotFoundError):
                with files.locked(f"{self.folder}/.lock"), files.locked(f"{folder}/use.lock", patience=0):
                    doomed = f"{self.folder}/.{generation}"
                    os.rename(folder, doomed)
                freed += files.disk_use(doomed)
                files.remove(doomed)
        return freed

    def _is_retired(self, generation: str) -> bool:
        return os.path.exists(f"{self.folder}/{generation}/retired")


def _mode(entry: Entry) -> int:
    return 0o555 if entry.mode & 0o100 else 0o444
