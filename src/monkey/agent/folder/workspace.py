"""The folder that a command runs in: what goes into it, and what counts as having come out."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import stat
from typing import Callable, Mapping

from .. import files
from ..caches import downloads
from ..caches.datasets import Datasets
from ..checkpoints import restoring
from ..checkpoints.contents import RESERVED, Entries
from ..checkpoints.restoring import Restored
from ..site.member import Member
from ..site.order import Cause
from ..storage import trees
from ..storage.layout import lay_out, make_parents
from ..storage.listing import (
    Listing,
    Stamp,
    empty_folders,
    insert,
    is_environment,
    list_folder,
    list_paths,
    stamp_of,
    stamps,
)
from ..storage.manifest import EMPTY, FILE, FOLDER, LINK, Entry
from ..storage.snapshot import StatCache, link_target, take_snapshot
from ..storage.store import Writer
from . import full_paths, libraries, parents
from .additions import Additions
from .data_folders import DataFolders
from .followed import Followed
from .spare import Spare, is_untouched

CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints", ".cache", RESERVED}
_LIBRARIES = "../__libraries__"


class Workspace:
    """The runner uses this to fill a member's folder, and later to tell what the job has made in it.

    A runner that takes over from a dead one has no stamps of the files, and calls `recall` in place of `prepare`.
    """

    def __init__(self, member: Member) -> None:
        self.member = member
        self.order = member.order
        self.checkpoints = member.site.checkpoints(member.order.job)
        self.additions = Additions(member)
        self.data = DataFolders(member)
        self.followed = Followed(member)
        self.cache: StatCache = {}
        self.restored = Restored()
        self.restored_stamps: dict[str, Stamp] = {}  # of its own files that are part of its state
        self.linked: list[str] = []  # what the folder's links to datasets and mounts lead to
        self.purged: str | None = None  # What the job has lost as it ran, in words for the user.
        self.on_purge: Callable[[str], None] | None = None  # If it is set, it is told of that, and the job goes on.
        self.untouched = False  # This is known only once the command has ended.
        self._borrowed: dict[str, Stamp] = {}
        self._laid_out: StatCache = {}  # the code, as it was before the command started
        self._folder_mode = 0  # Only `prepare` sets this.

    @property
    def _is_prepared(self) -> bool:
        """Whether this process laid the code out, and so knows its stamps."""
        return bool(self._folder_mode)

    @property
    def root(self) -> str:
        return self.member.project

    def prepare(self, held: contextlib.ExitStack, spare: Spare | None = None) -> None:
        if spare and (cache := spare.give(self.member)) is not None:
            self.cache = cache
        else:
            os.makedirs(self.member.control, exist_ok=True)
            self.cache = lay_out(self.member.site.store, self.order.code, self.root)
            with contextlib.suppress(FileExistsError):  # for paths that an earlier version gave out
                os.symlink(parents.PROJECT, f"{self.member.scratch}/project")
        self._folder_mode = os.lstat(self.member.control).st_mode
        self._laid_out = dict(self.cache)
        self._take_up(restoring.restore(self.member, self.cache, held), is_fresh=True)
        self.additions.add()
        if self.order.data or self.order.downloads:
            self._link_datasets(held)
        for path, source in self.order.mounts.items():
            self._link(path, os.path.expanduser(source))
        os.makedirs(f"{self.root}/{self.order.workdir}", exist_ok=True)

    def recall(self) -> Workspace:
        """In a process that did not prepare the folder: go by the last checkpoint."""
        self.followed.recall()
        with contextlib.suppress(FileNotFoundError):
            if digest := restoring.latest_checkpoint(self.member):
                with self.checkpoints.store.lock():
                    self._take_up(Restored.of(self.checkpoints.store, digest, self.member.rank), is_fresh=False)
        return self

    def _take_up(self, restored: Restored, *, is_fresh: bool) -> None:
        def stamp(path: str, entry: Entry) -> Stamp:
            with contextlib.suppress(OSError):
                found = stamp_of(os.lstat(f"{self.root}/{path}"))
                if is_fresh or found[1:3] == (entry.size, entry.mtime_ns):
                    return found
            return (entry.mode, entry.size, entry.mtime_ns, 0, 0)

        self.restored = restored
        own = {path: each for path, each in restored.own.items() if each.kind != FOLDER and self.order.persists(path)}
        self.restored_stamps = {path: stamp(path, entry) for path, entry in own.items()}
        self._borrowed = {path: stamp(path, entry) for path, entry in restored.borrowed.items()}

    def _link_datasets(self, held: contextlib.ExitStack) -> None:
        member, datasets = self.member, Datasets(self.member.site)
        wanted = dict(self.order.data)
        with member.site.store.lock():
            wanted.update(self._download() if self.order.downloads else {})
            generation = datasets.choose(wanted.values())
            for path, digest in wanted.items():
                if not datasets.is_ready(generation, digest):
                    member.stage(f"laying out `{path}`")
                layout = datasets.provide(generation, digest)
                has_results = any(each == path or each.startswith(f"{path}/") for each in self.restored.entries)
                if not self.data.give(path, digest, layout, held, has_results=has_results):
                    self._link(path, layout)
                is_copied = path in self.data.own and self.data.is_small(digest)
                member.inputs.append(datasets.as_input(generation, digest, f"`{path}`", is_copied=is_copied))
            # The file system's own clock, which on NFS is not this host's.
            since_ns = max(os.lstat(f"{self.root}/{path}").st_ctime_ns for path in wanted)
            member.record.add(datasets={"generation": generation, "snapshots": wanted, "since_ns": since_ns})

    def _download(self) -> dict[str, str]:
        member, order = self.member, self.order
        fetched = {path: downloads.fetch(member, path) for path in order.downloads}
        member.record.add(downloads=fetched)
        for path, digest in fetched.items():
            if order.downloaded.get(path, digest) != digest:
                member.note(f"`{path}` has changed at its source, so it differs from what the attempt before had")
        return fetched

    def _link(self, path: str, target: str) -> None:
        link = make_parents(self.root, path)
        files.remove(link)
        os.symlink(target, link)
        self.linked.append(target)

    def look_for_purge(self) -> str | None:
        """Say what the job has lost, if anything. Nothing that it has written since can be trusted."""
        member = self.member
        retried_at = member.launch.ordered_at() if member.attempt > 1 else None
        if not self.purged and (lost := [each.name for each in member.inputs if each.was_purged(retried_at)]):
            story = f"files of {' and '.join(lost)} were purged as it ran"
            if self.on_purge:
                self.on_purge(story)
            else:
                self.purged = f"{story}, so it runs again with whole ones"
        return self.purged

    def check_datasets(self) -> None:
        used = self.member.record.facts.get("datasets", {})
        for path, digest in used.get("snapshots", {}).items():
            if path not in self.data.own and not Datasets(self.member.site).check(
                used["generation"], digest, used["since_ns"]
            ):
                self.member.note(f"`{path}` is read-only data but was changed; later jobs get a fresh copy")

    def inspect(self) -> None:
        """Find out whether a job that started from its code alone has left the folder just as it was."""
        is_plain = self._is_prepared and not (self.order.persist or self.restored.entries)
        self.untouched = is_plain and is_untouched(self.member, self._laid_out, self._folder_mode)

    def clear_away(self, spare: Spare | None) -> None:
        if spare and self.untouched:
            spare.keep(self.member, self._laid_out)
        else:
            files.remove(self.member.scratch)

    def is_sealed(self) -> bool:
        """Whether its files can go into a store without a copy, since nothing will write to them again."""
        ending, root = self.member.record.facts.get("ending", {}), os.path.realpath(self.root)
        is_its_own = all(os.path.realpath(f"{root}/{path}") == f"{root}/{path}" for path in self.order.persist)
        may_run_on = not ending or ending["cause"] == Cause.VANISHED or self.member.record.facts.get("unkillable")
        return is_its_own and not may_run_on

    @functools.cached_property
    def _code(self) -> Entries:
        return dict(trees.walk(self.member.site.store, self.order.code))

    def is_as_submitted(self, path: str, stamp: Stamp) -> bool:
        entry = self._code.get(path)
        if not entry or entry.kind == FOLDER or path in self.restored.own:
            return False
        if stat.S_ISLNK(stamp[0]):
            return entry.kind == LINK and entry.ref == link_target(self.root, f"{self.root}/{path}")
        if self._is_prepared:
            is_same = self.cache.get(path) == (stamp, entry.ref) and stat.S_IMODE(stamp[0]) == entry.mode
        else:
            is_same = entry.kind == FILE and entry.size == stamp[1]
        return is_same and not self._is_written(path, stamp)

    def _is_written(self, path: str, stamp: Stamp) -> bool:
        """Whether the job has written to a submitted file, if only the bytes that it had."""
        if path in self.restored.own:
            return True
        if self._is_prepared:
            return path in self._laid_out and self._laid_out[path][0][2] != stamp[2]
        # Code is laid out with a time from before the start. With no start on record, only other bytes show a write.
        return bool(stamp[2] / 1e9 >= self.member.record.facts.get("started_at", math.inf) - 1)

    def list_state(self) -> tuple[dict[str, Stamp], list[str], list[str]]:
        """What a checkpoint is of: the files, the empty folders, and the submitted paths that the job has removed."""
        copies = self.member.record.facts.get("log_copies", ())  # outputs, but no sign of the job's progress
        if self.order.persist_only:
            listing = list_paths(self.root, self.order.persist)
            found = {
                path: stamp for path, stamp in stamps(listing) if not (path in copies or self._is_given(path, stamp))
            }
            return found, [path for path in empty_folders(listing) if not self.additions.hides(path)], []
        listing = self.list_results()
        found = dict(stamps(listing))
        absent = [path for path in self._code if path not in found and not self._is_there(path)]
        written = {
            path: each for path, each in found.items() if not (path in copies or self.is_as_submitted(path, each))
        }
        return written, [path for path in empty_folders(listing) if path not in self._code], absent

    def deleted(self) -> list[str]:
        """The paths of its code and data that the job has removed."""
        return [*(path for path in self._code if not self._is_there(path)), *self.data.deleted()]

    def _is_given(self, path: str, stamp: Stamp) -> bool:
        """Whether it is neither the job's code nor its work."""
        is_brought = self._borrowed.get(path) == stamp or self.followed.has_written(path)
        return is_brought or self.additions.hides(path) or self.data.is_as_given(path, stamp)

    def _is_there(self, path: str) -> bool:
        """Whether the job itself has left it there."""
        exists = os.path.isdir if self._code[path].kind == FOLDER else os.path.lexists
        return exists(f"{self.root}/{path}") or self.followed.has_removed(path)

    def list_results(self, wanted: Callable[[str], bool] | None = None) -> Listing:
        """The project and its parents, less what they were given besides code, and less caches and environments."""

        def skip(path: str, entry: os.DirEntry[str]) -> bool:
            is_reserved = path.replace("../", "") == parents.STORED
            if is_reserved or (entry.is_symlink() and self._leads_to_input(path)) or self.additions.hides(path):
                return True
            if not entry.is_dir(follow_symlinks=False):
                with contextlib.suppress(FileNotFoundError):
                    if path in self._borrowed and self._borrowed[path] == stamp_of(entry.stat(follow_symlinks=False)):
                        return True
                return self.followed.has_written(path) or (wanted is not None and not wanted(parents.stored_path(path)))
            persisted = any(
                f"{each}/".startswith(f"{path}/") or path.startswith(f"{each}/") for each in self.order.persist
            )
            return not persisted and (entry.name in CACHES or is_environment(entry.path))

        listing = list_folder(self.root, skip) if os.path.isdir(self.root) else {}
        self.data.keep_written(listing)
        self.followed.drop_empty_folders(listing)
        if self.member.has_parents and (above := parents.list_above(self.root, skip)):
            listing[".."] = above
        return listing

    def _leads_to_input(self, link: str) -> bool:
        with contextlib.suppress(OSError):
            if link.startswith("../"):
                return libraries.is_within(os.readlink(f"{self.root}/{link}"), self._libraries)
        return any(link in each for each in (self.order.data, self.order.downloads, self.order.mounts))

    @property
    def _libraries(self) -> str:
        return f"{self.member.scratch}/{libraries.FOLDER}"

    def _add_written_in_libraries(self, listing: Listing) -> None:
        """A package may save beside its own files, in the job's copy of it. A link gives those a path to have."""
        if written := libraries.list_written(self.member):
            with contextlib.suppress(FileExistsError):
                os.symlink(self._libraries, f"{self.root}/{_LIBRARIES}")
            insert(listing, _LIBRARIES, written)

    def collect(
        self, wanted: Callable[[str], bool] | None = None, mend: Callable[[Entries], Mapping[str, Entry]] | None = None
    ) -> Entry:
        """Store all that the job created or changed. `mend` is given that, and returns it with whole files only."""
        listing, adopt = self.list_results(wanted), self.is_sealed() and not wanted
        self._add_written_in_libraries(listing)
        with self.member.site.store.writer([self.checkpoints.store]) as writer:
            whole = take_snapshot(writer, self.root, listing, self.cache, keep_times=True, adopt=adopt)
            output = trees.changes(writer, whole.ref, self._unwritten_code(writer, listing))
            if mend and (mended := mend(found := parents.as_real(dict(trees.walk(writer, output.ref))))) != found:
                mended = parents.as_stored(mended)
                kept = {path: each for path, each in mended.items() if each.kind != FOLDER or each.ref == EMPTY}
                output = trees.build(
                    writer, {p: e for p, e in kept.items() if e.kind != FILE or writer.has_blob(e.ref)}
                )
            output = self._with_live_paths(writer, output, wanted)
            if wanted:
                output = trees.select(writer, output.ref, wanted)
            writer.keep_only(output.ref)
        return output

    def _with_live_paths(self, writer: Writer, output: Entry, wanted: Callable[[str], bool] | None) -> Entry:
        """Add what the job wrote into the user's own folder by a full path. Its own folder's files come first."""
        origin = self.order.origin

        def is_left_out(path: str) -> bool:
            return self.additions.is_private(origin, path) or bool(wanted and not wanted(path))

        if not (written := full_paths.list_written(self.member, CACHES, is_left_out)):
            return output
        live = take_snapshot(writer, origin, written, {}, keep_times=True)
        return trees.build(writer, {**dict(trees.walk(writer, live.ref)), **dict(trees.walk(writer, output.ref))})

    def _unwritten_code(self, writer: Writer, listing: Listing) -> str:
        submitted = [each for each in stamps(listing) if each[0] in self._code and stat.S_ISREG(each[1][0])]
        written = {path for path, stamp in submitted if self._is_written(path, stamp)}
        return (
            trees.select(writer, self.order.code, lambda path: path not in written).ref if written else self.order.code
        )
