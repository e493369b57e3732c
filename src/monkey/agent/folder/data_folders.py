"""Gives a job its datasets, so that it can write there where that is affordable, and never into another job's input.

A small dataset is copied. A large one is seen through an overlay if the runner may mount, and is else read-only.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import stat
from typing import Callable, ContextManager

from .. import files
from ..site.member import Member
from ..storage import trees
from ..storage.layout import make_folder, make_parents
from ..storage.listing import Listing, Stamp, pruned, stamp_of
from ..storage.manifest import FOLDER
from . import confinement
from .confinement import PrivateMounts

_MOST_COPIED_BYTES = 32 << 20
_MOST_COPIED_FILES = 500


class DataFolders:
    """The workspace uses this to give the job its datasets. Where a mount fails, the job gets a read-only link."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self.own: dict[str, str] = member.record.facts.get("own_data", {})  # a writable path: the layout behind it
        self.before_exec: Callable[[], None] | None = None  # for the command's process to call
        self._held = contextlib.ExitStack()
        self._is_mounted = False
        self._given: dict[str, tuple[int, int] | None] = {}  # the size and time that a path has in its layout
        self._ignores_modes = os.geteuid() == 0 and not member.order.needs_container  # That gets them read-only.

    @functools.cached_property
    def _mounts(self) -> PrivateMounts | None:
        return PrivateMounts.create(self._held) if self._ignores_modes else None

    def give(self, path: str, digest: str, layout: str, held: contextlib.ExitStack, *, has_results: bool) -> bool:
        """False if the job must have a link to the shared layout. `has_results`: its checkpoint had files there."""
        self._held, folder = held, make_parents(self._member.project, path)
        if not has_results:
            files.remove(folder)
        if self.is_small(digest):
            _copy(layout, folder)
        elif self._overlay(layout, folder):
            self._is_mounted = True
        elif has_results:
            self._member.stage(f"copying `{path}`, since the job has written there")
            _copy(layout, folder)
        else:
            self._protect(layout)
            return False
        self.own[path] = layout
        self._member.record.add(own_data=self.own)
        return True

    def is_small(self, digest: str) -> bool:
        store = self._member.site.store
        if trees.total_size(store, digest) > _MOST_COPIED_BYTES:
            return False
        pending, count = [digest], 0
        while pending and count <= _MOST_COPIED_FILES:
            tree = store.stored_tree(pending.pop())
            pending += [entry.ref for entry in tree.values() if entry.kind == FOLDER]
            count += len(tree)
        return count <= _MOST_COPIED_FILES

    def _overlay(self, layout: str, folder: str) -> bool:
        order = self._member.order
        # What a daemon starts for the job, as with `srun` or `docker run`, would not see it.
        calls_docker = order.engine != "kubernetes" and "docker" in " ".join([order.env_type, *order.command])
        if order.engine == "slurm" or calls_docker or not (os.path.isdir(layout) and self._mounts):
            return False
        make_folder(folder)
        os.makedirs(work := f"{self._member.scratch}/overlays/{len(self.own)}", exist_ok=True)
        return self._mounts.overlay(layout, folder, work)

    def _protect(self, layout: str) -> None:
        if self._mounts and self._mounts.make_read_only(layout):
            self._is_mounted = True
        elif self._ignores_modes:
            self.before_exec = confinement.obey_file_modes

    def visible(self) -> ContextManager[None]:
        """The processes that are started meanwhile see the data. Outside it, the runner sees what the job wrote."""
        return self._mounts.visible() if self._is_mounted and self._mounts else contextlib.nullcontext()

    def keep_written(self, listing: Listing) -> None:
        """Take out of the project's listing the data that the job has not written to, and folders with only that."""
        for top in {path.partition("/")[0] for path in self.own} & listing.keys():
            listing.update(pruned({top: listing.pop(top)}, self.is_as_given))

    def is_as_given(self, path: str, stamp: Stamp) -> bool:
        """An overlay has a copy of each file that was opened for writing, so to be there is not enough."""
        if path not in self._given:
            self._given[path] = None
            for folder, layout in self.own.items():
                if f"{path}/".startswith(f"{folder}/"):
                    with contextlib.suppress(OSError):
                        self._given[path] = stamp_of(os.lstat(layout + path[len(folder) :]))[1:3]
        return self._given[path] == stamp[1:3]

    def deleted(self) -> list[str]:
        """Of an overlay, only the folders that the job has changed are looked at, and only while it is mounted."""
        root, found = self._member.project, []
        if not self._is_mounted and os.path.isdir(f"{self._member.scratch}/overlays"):
            return []
        for path, layout in self.own.items():
            folders = [folder[len(root) + 1 :] for folder, _, _ in os.walk(f"{root}/{path}")]
            found += [] if os.path.lexists(f"{root}/{path}") else [path]
            with self.visible():
                for folder in folders:
                    with contextlib.suppress(OSError):  # The job has made this one.
                        gone = set(os.listdir(layout + folder[len(path) :])) - set(os.listdir(f"{root}/{folder}"))
                        found += [f"{folder}/{name}" for name in gone]
        return found

    def explain(self, error_line: str) -> str | None:
        """Why a write was refused, if that is Monkey's doing."""
        order = self._member.order
        if "Permission denied" not in error_line and "Read-only file system" not in error_line:
            return None
        for path in {*order.data, *order.downloads} - self.own.keys():
            if re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w.-])", error_line):
                return f"`{path}` is read-only, being too large to copy for each job; write to another folder"
        return "root is held to files' permissions here, to protect data that jobs share" if self.before_exec else None


def _copy(source: str, target: str) -> None:
    """With its times, which tell later what was written to. What the checkpoint has put there stays."""
    found = os.lstat(source)
    if stat.S_ISDIR(found.st_mode):
        make_folder(target)
        for name in os.listdir(source):
            _copy(f"{source}/{name}", f"{target}/{name}")
        return
    with contextlib.suppress(FileExistsError):
        if stat.S_ISLNK(found.st_mode):
            os.symlink(os.readlink(source), target)
        else:
            files.copy_file(source, target)
            os.chmod(target, stat.S_IMODE(found.st_mode) | stat.S_IWUSR)
        os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns), follow_symlinks=False)
