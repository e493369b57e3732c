"""One member's side of a checkpoint: looks at its folder, and stores what is whole in it."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import threading
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Callable, Mapping

from ..folder import parents
from ..runner.command import Command
from ..site.order import Cause, has_succeeded
from ..storage import trees
from ..storage.listing import Listing, Stamp, insert, stamp_of
from ..storage.manifest import FILE, FOLDER, Entry, digest_of
from ..storage.snapshot import take_snapshot
from ..storage.store import Writer
from . import contents, formats, models, names
from .contents import Entries, Habits, Info
from .watcher import Stamps, Watcher

if TYPE_CHECKING:
    from ..folder.workspace import Workspace

_JUST_BEFORE = 5  # seconds
_WRITE_BACK = 40  # seconds within which Linux puts a write on the disk
_RUNNING_FILES_AGAIN = 30.0  # seconds, since nothing tells of a write to a mapped file


@dataclass
class Status:
    obstacle: str | None = None  # why its latest save is not known to be over
    has_saves: bool = False  # finished ones that are in no checkpoint
    has_model: bool = False  # among those
    has_changes: bool = False  # of any kind
    keeps_model: bool = False  # committed or not
    age: float = 0  # since its latest save began
    period: float = float("inf")
    changes: int = 0  # differs if its saves have


class Overtaken(Exception):
    """The job changed a save while that was being stored, or its command ended."""


class Saver:
    """The `Checkpointer` asks it for a `status`, has it `take` the files, and on success has it `accept` them.

    It leaves out a save that is not known to be over, and raises Overtaken if one changes while it is being stored.
    """

    def __init__(self, workspace: Workspace, command: Command) -> None:
        self.workspace = workspace
        self.member = workspace.member
        self.command = command
        self.entries, self.info = workspace.restored.own, workspace.restored.info  # of the last checkpoint
        self.watcher = Watcher(workspace.root, workspace.restored_stamps, self.info.habits)
        self.ended: float | None = None  # when the command did
        self.is_declared = False  # the job has just said that its files are consistent
        self.left_out: set[str] = set()  # changes that are not to be committed
        self.has_exited_cleanly = False
        self.verdict: str | None = None  # why its last save is left out
        self.is_cancelled = False
        self._is_over = True  # its latest save, as `status` found it
        self._is_halted = False
        self._was_unseen = False  # as it was halted, so it may have had any file open
        self._freezing = threading.Lock()
        self._printed = 0
        self._suspects: set[str] = set()  # open when the command was signalled or killed
        self._unsynced: set[str] = set()  # what a power failure may have emptied
        self._folders: list[str] = []
        self._deleted: list[str] = self.info.deleted
        self._taken: tuple[Stamps, Entries, Info] | None = None
        self._changes = self.member.changes.feed(workspace.root, within=self.member.outermost)
        self._is_watched = False  # the kernel tells of changes to all that persists
        self._stamped_at = 0.0

    def look(self, *, at_a_glance: bool = False) -> None:
        """`at_a_glance`: go by what the kernel has told, unless a save may have changed."""
        now = time.monotonic()
        touched = self._changes.take()
        found = self._glance(touched) if at_a_glance and self._is_watched and touched is not None else None
        self._look(lambda _: now, found)

    def _glance(self, touched: set[str]) -> Stamps | None:
        """The job's files, if none but running files have changed."""
        watcher, order = self.watcher, self.member.order
        touched = {path for path in touched if order.persists(path) or any(p.startswith(path) for p in order.persist)}
        if not all(path in watcher.files and watcher.is_running(path) for path in touched):
            return None
        if time.monotonic() - self._stamped_at > _RUNNING_FILES_AGAIN:
            self._stamped_at = time.monotonic()
            touched |= watcher.logs & watcher.files.keys()
        try:
            stamps = {path: stamp_of(os.lstat(f"{self.workspace.root}/{path}")) for path in touched}
        except OSError:
            return None
        return {**watcher.files, **stamps}

    def _look(self, when: Callable[[Stamp], float], found: Stamps | None = None) -> None:
        if found is None:
            self.command.refresh_files()
            found, self._folders, self._deleted = self.workspace.list_state()
            is_elsewhere = self.command.spans_nodes or any(map(self._leads_elsewhere, self.member.order.persist))
            self._is_watched = not is_elsewhere
        if not self.ended and self._printed != self.command.printed:
            self._printed, self.watcher.worked_at = self.command.printed, time.monotonic()
        self.watcher.update(found, self._opened, when)

    def _leads_elsewhere(self, path: str) -> bool:
        while path and not os.path.islink(f"{self.workspace.root}/{path}"):
            path = os.path.dirname(path)
        return bool(path)

    def _opened(self) -> Mapping[str, bool]:
        return {} if self.ended else self.command.open_for_writing()

    def halt(self) -> None:
        """Freeze the command, and note what it is writing."""
        with self._freezing:
            self._is_halted = self.is_cancelled = True
            self.command.freeze()
        root, scratch = os.path.realpath(self.workspace.root), os.path.realpath(self.member.scratch)
        self._suspects = {os.path.relpath(path, root) for path in self._opened() if path.startswith(f"{scratch}/")}
        self._was_unseen = bool(self.command.blind_spot())

    def conclude(self, *, is_late: bool) -> None:
        """The command has ended, so judge its folder for the last time."""
        record, watcher = self.member.record, self.watcher
        ending, chose_to_exit = record.facts["ending"], record.facts["ending"].get("clean", False)
        self.has_exited_cleanly = chose_to_exit and not ending.get("code")
        ended = self.ended = self.ended or time.monotonic()
        self.is_cancelled = False
        last_seen, were_open = watcher.files, watcher.open
        # The file system's own clock, which on NFS is not this host's.
        clock = ending["at"] if is_late else os.stat(record.path).st_mtime
        self._look(lambda stamp: ended - max(0, clock - stamp[3] / 1e9))
        if not (chose_to_exit or self._is_halted):  # it was killed, and what it had open can only be inferred
            self._suspects = {path for path in were_open if watcher.files.get(path) == last_seen[path]}
            unseen = sorted(watcher.files.items() - last_seen.items(), key=lambda each: each[1][3])
            last = {os.path.dirname(path): path for path, stamp in unseen if clock - stamp[3] / 1e9 < _JUST_BEFORE}
            self._suspects.update(last.values())
        if self._was_unseen or (self.command.blind_spot() and not chose_to_exit):  # only a format can vouch for one
            self._suspects = {path for path in watcher.uncommitted() if not watcher.is_log(path)}
        if ending["cause"] == Cause.REBOOTED:
            recent = [path for path, stamp in watcher.files.items() if clock - stamp[3] / 1e9 < _WRITE_BACK]
            self._unsynced = {path for path in watcher.uncommitted() & set(recent) if not watcher.is_log(path)}
            self._unsynced = {path for path in self._unsynced if not watcher.is_whole(path)}
            self._deleted = self.info.deleted
        if self.has_exited_cleanly:  # it finished what was open, if that is as long as the last one
            self._suspects = {path for path in self._suspects if not watcher.is_full_size(path)}
        if not has_succeeded(record.facts):
            how = {"chose_to_exit": chose_to_exit, "is_clean": self.has_exited_cleanly}
            self.verdict = watcher.last_obstacle(ended, self._suspects, **how)

    def unfinished(self) -> set[str]:
        return self.watcher.unfinished(self._suspects)

    def torn(self) -> set[str]:
        of_a_save = self.watcher.torn(self._suspects) if self.verdict else set()
        return of_a_save | self.watcher.cut_running_files(self._suspects)

    def status(self, *, frozen: bool = False, declared: bool = False, at_a_glance: bool = False) -> Status:
        """`frozen`: the job is held still until `thaw`. `declared`: its saves need not have been quiet."""
        watcher, now = self.watcher, time.monotonic()
        with self._freezing:
            if frozen and not self._is_halted:
                self.command.freeze()
        if not self.ended:
            self.look(at_a_glance=at_a_glance)
        self.is_declared = declared and not (self.member.rank and watcher.writing)
        obstacle = self.verdict if self.ended else None if self.is_declared else watcher.obstacle(now)
        unseen = None if self.ended or self.is_declared else self.command.blind_spot()
        obstacle = unseen or obstacle
        self._is_over = not obstacle
        self.left_out = watcher.uncommitted() if unseen else self.unfinished() if obstacle else set()
        if self.ended:
            self.left_out |= watcher.cut_running_files(self._suspects)
        if self._unsynced:
            self.left_out |= self._unsynced | watcher.since_last_commit()
        if self.left_out:  # a submitted file may have been moved to one of these
            self._deleted = self.info.deleted
        changed = watcher.uncommitted() - self.left_out
        saves = [path for path in changed if not watcher.is_running(path)]
        has_deleted = self._deleted != self.info.deleted
        return Status(
            obstacle,
            has_saves=bool(saves) or has_deleted,
            has_model=any(map(names.is_model, saves)),
            has_changes=bool(changed) or has_deleted,
            keeps_model=any(map(names.is_model, watcher.files)),
            age=now - watcher.saves.current.began if watcher.saves.current else 0,
            period=watcher.saves.period(),
            changes=watcher.changes,
        )

    def thaw(self) -> None:
        with self._freezing:
            if not self._is_halted:
                self.command.thaw()

    def is_bulky(self) -> bool:
        """Whether the job has only added results, and too many to hold twice."""
        order, found = self.member.order, self.watcher.files
        if order.persist or self.is_declared or sum(stamp[1] for stamp in found.values()) <= order.copy_limit:
            return False
        return not (self.watcher.rewrites or any(map(names.is_model, found)))

    def has_open_database(self) -> bool:
        changed = filter(self.watcher.is_log, self.watcher.uncommitted())
        return not self.ended and any(formats.is_database(f"{self.workspace.root}/{path}") for path in changed)

    def take(self, writer: Writer) -> tuple[str, Info]:
        """Store the files as `status` found them. Those that are unchanged or left out stay as they were."""
        watcher = self.watcher
        habits = watcher.habits(is_over=self._is_over)
        changed = {path for path in watcher.uncommitted() - self.left_out if self._can_take(path)}
        stamps = {path: watcher.files[path] for path in changed if path in watcher.files}
        if not self.ended:
            saves = [path for path in stamps if not (watcher.is_log if self.is_declared else watcher.is_running)(path)]
            self._outlast_the_tick([stamps[path][3] for path in saves])
        read = self._read(writer, stamps)
        if not (self.ended or self.is_declared):
            changed -= self._unsteady(stamps, read)
        kept = {path: stamp for path, stamp in watcher.committed.items() if path not in changed}
        absent = [
            path for path in kept if self.entries[path].kind == FILE and not writer.has_blob(self.entries[path].ref)
        ]
        entries = {path: self.entries[path] for path in kept.keys() - absent}
        entries.update(self._read(writer, {path: kept[path] for path in absent}))  # where no link can be made
        entries.update({path: read[path] for path in changed if path in read})
        stamps = {path: each for path, each in {**stamps, **kept}.items() if path in entries}
        if self.workspace.look_for_purge():  # The runner stops the job, which goes on from the last checkpoint.
            raise Overtaken
        info = self._describe(entries, habits)
        self._taken = (stamps, entries, info)
        folders = {path: Entry(FOLDER, "") for path in self._folders if not names.is_step_folder(path)}
        return trees.build(writer, parents.as_stored({**folders, **entries})).ref, info

    def _outlast_the_tick(self, changed_ns: list[int]) -> None:
        """Lustre keeps whole seconds, so a file that is saved again within the same one would look unchanged."""
        if not changed_ns or any(each % 10**9 for each in changed_ns):
            return
        record, deadline = self.member.record.path, time.monotonic() + 2
        with contextlib.suppress(OSError):
            os.utime(record)  # to read the file system's own clock
            while os.stat(record).st_mtime_ns <= max(changed_ns) and time.monotonic() < deadline:
                time.sleep(0.1)
                os.utime(record)

    def _can_take(self, path: str) -> bool:
        return self.is_declared or self.watcher.is_log(path) or self.watcher.is_whole(path) is not False

    def _read(self, writer: Writer, stamps: Stamps) -> Entries:
        def go_on(*_: int) -> None:
            if self.is_cancelled:
                raise Overtaken

        listing: Listing = {}
        for path, stamp in stamps.items():
            insert(listing, path, stamp)
        adopt, workspace = bool(self.ended) and self.workspace.is_sealed(), self.workspace
        top = take_snapshot(
            writer, workspace.root, listing, workspace.cache, keep_times=True, adopt=adopt, progress=go_on
        )
        return parents.as_real({path: entry for path, entry in trees.walk(writer, top.ref) if entry.kind != FOLDER})

    def _unsteady(self, stamps: Stamps, read: Entries) -> set[str]:
        """The status files that were caught in mid-write. Raises Overtaken if a save was."""
        watcher, opened = self.watcher, functools.lru_cache(None)(self._opened)
        listed, folders = watcher.files, set(map(names.step_folder, filter(names.is_model, stamps))) - {None}
        self.look()
        if any(names.step_folder(path) in folders for path in watcher.files.keys() - listed.keys()):
            raise Overtaken  # the folder was listed before its save had ended
        moved = {path for path in stamps if watcher.files.get(path) != stamps[path] and not watcher.is_log(path)}
        if not all(map(watcher.is_running, moved)):
            raise Overtaken
        status = [path for path in stamps if watcher.is_running(path) and not watcher.is_log(path)]
        return moved | {path for path in status if os.path.realpath(f"{watcher.root}/{path}") in opened()}

    def _describe(self, entries: Entries, habits: Habits) -> Info:
        member, order = self.member, self.member.order
        saves = list(filter(names.is_model, entries)) or [p for p in entries if not self.watcher.is_log(p)]
        facts, earlier = member.record.facts, self.workspace.restored.info
        since = earlier.at if earlier.attempt == member.attempt else facts.get("started_at", 0)
        ran_for = max(0, facts.get("ending", {}).get("at", time.time()) - since) if since else 0
        return replace(
            self.info,
            attempt=member.attempt,
            at=time.time(),
            worked=earlier.worked + ran_for,
            saves=digest_of(json.dumps(sorted((path, entries[path].ref) for path in saves)).encode())[:20],
            model=models.newest({path: entry.mtime_ns for path, entry in entries.items()}, order.resume_from),
            folders=list(dict.fromkeys([*earlier.folders, member.project])),
            deleted=self._deleted,
            habits=habits,
        )

    def accept(self, info: Info | None = None) -> set[str]:
        """What was last taken is in a checkpoint now. Returns the files that it wrote."""
        assert self._taken
        stamps, self.entries, own = self._taken
        written = {path for path, _ in stamps.items() - self.watcher.committed.items()}
        self.info = info or own
        self.watcher.commit(stamps)
        return written

    def take_part(self) -> Entry:
        """As a member other than rank 0: store a checkpoint of its own, which rank 0 makes a part of the gang's."""
        checkpoints, holder = self.workspace.checkpoints, self.member.launch.part_holder
        with contextlib.ExitStack() as held:
            held.callback(checkpoints.prune)
            held.enter_context(checkpoints.store.lock())
            with checkpoints.store.writer([self.member.site.store]) as writer:
                top = contents.assemble(writer, *self.take(writer), {})
                held_now = {path: entry for path, entry in self.entries.items() if _is_in(writer, entry)}
                committed = trees.build(writer, parents.as_stored(held_now))
            checkpoints.hold(holder, [committed.ref, top.ref])
        return top


def _is_in(writer: Writer, entry: Entry) -> bool:
    return entry.kind != FILE or writer.has_blob(entry.ref)
