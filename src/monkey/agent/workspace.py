"""The folder that a command runs in: what goes into it, and what counts as having come out."""

from __future__ import annotations

import contextlib
import os
from typing import Callable

from . import downloads, files, trees
from .datasets import Datasets
from .layout import lay_out, make_parents
from .listing import Listing, is_environment, list_folder, list_paths, stamp_of, stamps
from .manifest import EMPTY, FOLDER, Entry
from .member import Member
from .snapshot import StatCache, take_snapshot
from .spare import Spare, is_untouched

CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints", ".cache"}


class Workspace:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.order = member.order
        self.root = member.project
        self.checkpoints = member.site.checkpoints(member.order.job)
        self.cache: StatCache = {}
        self.saved: Listing | None = None  # the persisted folders when last restored or committed
        self.linked: list[str] = []  # what the folder's links to datasets and mounts lead to
        self.untouched = False  # known only once the command has ended
        self._folder_mode = 0

    def prepare(self, held: contextlib.ExitStack, spare: Spare | None = None) -> None:
        if spare and (cache := spare.give(self.member)) is not None:
            self.cache = cache
        else:
            os.makedirs(self.member.control, exist_ok=True)
            self.cache = lay_out(self.member.site.store, self.order.code, self.root)
        self._folder_mode = os.lstat(self.member.control).st_mode
        self._restore()
        if self.order.data or self.order.downloads:
            self._link_datasets(held)
        for path, source in self.order.mounts.items():
            self._link(path, os.path.expanduser(source))
        os.makedirs(f"{self.root}/{self.order.workdir}", exist_ok=True)

    def _restore(self) -> None:
        if not self.order.persist:
            return
        held = self.checkpoints.held_by(self.order.launch)
        if self.order.engine and self.member.rank:  # the gang may have saved and restarted since this order was given
            held = self.checkpoints.held_by(self.order.gang["launches"][0]) or held
        if held:
            self.member.note("resuming from the last checkpoint")
            self.member.record.add(resumed=True)
            self.cache.update(lay_out(self.checkpoints.store, held[-1]["digest"], self.root))
        elif self.order.seed:
            self.cache.update(lay_out(self.member.site.store, self.order.seed, self.root))
        for path in self.order.persist:
            if not os.path.lexists(make_parents(self.root, path)):
                os.mkdir(f"{self.root}/{path}")
        self.saved = self.list_persisted()
        _date_folders(self.root, self.saved)

    def _link_datasets(self, held: contextlib.ExitStack) -> None:
        member, datasets = self.member, Datasets(self.member.site)
        generation = datasets.hold(held)
        wanted = dict(self.order.data)
        with member.site.store.lock():
            for path in self.order.downloads:
                wanted[path] = downloads.fetch(member.site, self.order, path, member.stage)
            for path, digest in wanted.items():
                if not datasets.is_ready(generation, digest):
                    member.stage(f"laying out `{path}`")
                self._link(path, datasets.provide(generation, digest))
            # The file system's own clock, which on NFS is not this host's.
            since_ns = max(os.lstat(f"{self.root}/{path}").st_ctime_ns for path in wanted)
            member.record.add(datasets={"generation": generation, "snapshots": wanted, "since_ns": since_ns})

    def _link(self, path: str, target: str) -> None:
        link = make_parents(self.root, path)
        files.remove(link)
        os.symlink(target, link)
        self.linked.append(target)

    def check_datasets(self) -> None:
        used = self.member.record.facts.get("datasets", {})
        for path, digest in used.get("snapshots", {}).items():
            if not Datasets(self.member.site).check(used["generation"], digest, used["since_ns"]):
                self.member.note(f"`{path}` is read-only data but was changed; later jobs get a fresh copy")

    def inspect(self) -> None:
        self.untouched = not self.order.persist and is_untouched(self.member, self.cache, self._folder_mode)

    def clear_away(self, spare: Spare | None) -> None:
        if spare and self.untouched:
            spare.keep(self.member, self.cache)
        else:
            files.remove(self.member.scratch)

    def list_persisted(self) -> Listing:
        return list_paths(self.root, self.order.persist)

    def checkpoint(self, listing: Listing, is_whole: Callable[[], bool], *, final: bool = False) -> bool:
        """Store the persisted folders as listed, and commit them if `is_whole` still holds once they are read."""
        if listing == self.saved or self.member.rank:  # a gang's checkpoint is rank 0's
            return True
        root = os.path.realpath(self.root)
        own_files = all(os.path.realpath(f"{root}/{path}") == f"{root}/{path}" for path in self.order.persist)
        store = self.checkpoints.store
        try:
            with store.lock():
                with store.writer() as writer:
                    top = take_snapshot(writer, root, listing, self.cache, keep_times=True, adopt=final and own_files)
                    if not is_whole():
                        writer.abandon()
                        return False
                held = self.checkpoints.held_by(self.order.launch)
                if top.ref != (held[-1]["digest"] if held else self.order.seed):
                    self.checkpoints.commit(self.order.launch, top.ref, self.member.attempt)
                    if "checkpointed" not in self.member.record.facts:
                        self.member.record.add(checkpointed=True)
                    self.member.site.ring(self.order.launch)
        finally:
            self.checkpoints.prune()
        self.saved = listing
        return True

    def list_results(self, wanted: Callable[[str], bool] | None = None) -> Listing:
        """The folder, less data, caches and environments."""
        inputs = {*self.order.data, *self.order.downloads, *self.order.mounts}
        restored = dict(stamps(self.saved)) if self.member.rank and self.saved else {}  # rank 0's outputs have these

        def skip(path: str, entry: os.DirEntry[str]) -> bool:
            if path in inputs and entry.is_symlink():
                return True
            if not entry.is_dir(follow_symlinks=False):
                is_as_restored = path in restored and restored[path] == stamp_of(entry.stat(follow_symlinks=False))
                return is_as_restored or (wanted is not None and not wanted(path))
            persisted = any(
                f"{each}/".startswith(f"{path}/") or path.startswith(f"{each}/") for each in self.order.persist
            )
            return not persisted and (entry.name in CACHES or is_environment(entry.path))

        return list_folder(self.root, skip) if os.path.isdir(self.root) else {}

    def collect(self, *, final: bool, wanted: Callable[[str], bool] | None = None) -> Entry:
        """Store all that the job created or changed."""
        if self.untouched:
            return Entry(FOLDER, EMPTY)
        listing = self.list_results(wanted)
        siblings = [self.checkpoints.store] if self.order.persist else []
        with self.member.site.store.writer(siblings) as writer:
            whole = take_snapshot(writer, self.root, listing, self.cache, keep_times=True, adopt=final)
            output = trees.changes(writer, whole.ref, self.order.code)
            if wanted:
                output = trees.select(writer, output.ref, wanted)
            writer.keep_only(output.ref)
        return output


def _date_folders(folder: str, listing: Listing) -> int:
    """Give each folder the time of its newest file: scripts resume from "the newest folder" too."""
    times = [_date_folders(f"{folder}/{name}", v) if isinstance(v, dict) else v[2] for name, v in listing.items()]
    if newest := max(times, default=0):
        os.utime(folder, ns=(newest, newest))
    return newest
