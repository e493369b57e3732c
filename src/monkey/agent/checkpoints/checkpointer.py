"""Commits a job's files: after each save, when the job asks, before a planned stop, and once its command has ended."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import files
from ..runner.command import Command
from ..site.order import Cause, has_succeeded
from ..storage.manifest import digest_of
from . import contents, names
from .gate import Gate
from .progress import Progress
from .saver import Overtaken, Saver, Status
from .sharing import STRAGGLERS, PartServer, RemoteSaver, out_of_step

if TYPE_CHECKING:
    from ..folder.workspace import Workspace
    from ..gang.network import Line

_TICK = 0.03
_BETWEEN_LISTINGS = 0.5
_RUNNING_FILES_EVERY = 60.0
_FIRST_SAVES = 60.0  # seconds of close watching, to learn the order of files that are saved in quick succession
_BLOCKED = 10.0  # after this long without a moment to commit in, the job is held up between two saves
_FOR_RESULTS = 5.0  # how long a stop waits for files that are no model


class Checkpointer(threading.Thread):
    """Runs beside the command. In a gang, rank 0's commits for all, and the others only watch and answer it."""

    def __init__(
        self, workspace: Workspace, command: Command, progress: Progress, lines: dict[int, Line], *, is_late: bool
    ) -> None:
        """`is_late`: the command ran under a runner that has died, so nobody watched it."""
        super().__init__(daemon=True)
        self.workspace = workspace
        self.member = member = workspace.member
        self.saver = Saver(workspace, command)
        self.progress = progress
        self.is_late = is_late
        self.copies_results = False  # however large, since the machine's disk will not last
        self.job_decides = bool(member.record.facts.get("job_decides"))
        self.is_ready_to_stop = threading.Event()
        self._parts = workspace.restored.parts
        self._lines = list(lines.values())
        self._lock = threading.Lock()
        self._server = PartServer(self.saver, lines[0], self._lock) if member.rank and lines else None
        self._peers = [] if member.rank else [RemoteSaver(rank, line) for rank, line in sorted(lines.items())]
        self._savers: list[Saver | RemoteSaver] = [self.saver, *self._peers]
        self._ended = threading.Event()
        self._timeout = 0.0  # of a stop that has been asked for
        self._gate = Gate()
        self._control = member.changes.feed(member.control)
        self._was_overtaken = self._has_complained = False
        self._committed_at = self._blocked_since = self._changed_at = time.monotonic()
        self._next_commit = self._next_listing = self._look_took = 0.0

    def prepare_to_stop(self, timeout: float) -> None:
        """Let a save in progress end, commit, and leave the job frozen for its signal. Sets `is_ready_to_stop`."""
        self._timeout = timeout

    def halt(self) -> None:
        """The command is about to be signalled."""
        self._ended.set()
        self.saver.halt()

    def close(self) -> None:
        for line in self._lines:
            line.close()

    def finish(self) -> None:
        self._ended.set()
        self.saver.is_cancelled = True
        if self.is_alive():
            self.join()

    def run(self) -> None:
        if self._server:
            self._server.start()
        try:
            self._follow()
            if self._timeout and not self._server:
                self._commit_before_stop()
        except Exception as error:  # the stop goes ahead, and the folder is judged again once the command has ended
            self.member.note(f"the checkpoint before the stop failed: {error!r}")
        finally:
            self._gate.open()
            self.is_ready_to_stop.set()

    def _follow(self) -> None:
        next_look = next_review = started = time.monotonic()
        while not self._ended.wait(_TICK) and not self._timeout:
            try:
                self._serve_requests()
                if (began := time.monotonic()) >= next_look:
                    idle = self._tend()
                    # Looking takes a twentieth of the time at most, however large the folder.
                    longest = 0.1 if began - started < _FIRST_SAVES else 1.0
                    next_look = began + max(min(longest, idle / 10), (20 if idle > 3 else 4) * self._look_took)
                if began >= next_review and self.progress.models:
                    next_review = began + 2
                    self._review()
            except Exception as error:
                self._complain(f"the last checkpoint failed: {error if isinstance(error, OSError) else repr(error)}")
                next_look = time.monotonic() + 5

    def _tend(self) -> float:
        """Look, and commit if that is due. Returns how long the saves have been unchanged."""
        began, changes = time.monotonic(), self.saver.watcher.changes
        if self._server or self.job_decides:
            with self._lock:
                if not self.saver.ended:
                    self.saver.look(at_a_glance=True)
            statuses = []
        else:
            statuses = self._statuses(at_a_glance=True)
        now = time.monotonic()
        self._look_took = now - began
        if changes != self.saver.watcher.changes or self.saver.watcher.writing:
            self._changed_at = now
        if (
            statuses
            and now >= self._next_commit
            and self._is_due(statuses)
            and self._is_due(statuses := self._statuses())
        ):
            self._commit_meanwhile(statuses)
        self._mind(self._obstacle(statuses) if statuses else None)
        return now - self._changed_at

    def _statuses(self, *, frozen: bool = False, declared: bool = False, at_a_glance: bool = False) -> list[Status]:
        return [each.status(frozen=frozen, declared=declared, at_a_glance=at_a_glance) for each in self._savers]

    def _obstacle(self, statuses: list[Status]) -> str | None:
        return self._out_of_step(statuses) or statuses[0].obstacle

    def _out_of_step(self, statuses: list[Status]) -> str | None:
        return out_of_step(statuses, self.saver.info.savers)

    def _is_due(self, statuses: list[Status]) -> bool:
        if self._out_of_step(statuses) or (self.saver.is_bulky() and not self.copies_results):
            return False
        is_stale = time.monotonic() - self._committed_at > _RUNNING_FILES_EVERY
        return any(status.has_saves or (is_stale and status.has_changes) for status in statuses)

    def _commit_meanwhile(self, statuses: list[Status]) -> None:
        began = time.monotonic()
        try:
            # A job that saves again sooner than its save can be read is held still for that long.
            if self._was_overtaken or self.saver.has_open_database():
                with contextlib.ExitStack() as frozen:
                    frozen.callback(self._thaw)
                    if not self._is_due(statuses := self._statuses(frozen=True)):
                        return
                    self._commit(statuses)
            else:
                self._commit(statuses)
        except Overtaken:
            self._was_overtaken = True
        else:
            self._was_overtaken = False
            rest = min(_RUNNING_FILES_EVERY, 9 * (time.monotonic() - began))
            self._next_commit = time.monotonic() + max(self.member.order.checkpoint_every, rest)

    def _thaw(self) -> None:
        for each in self._savers:
            each.thaw()

    def _mind(self, obstacle: str | None) -> None:
        now = time.monotonic()
        if not obstacle or self.saver.is_bulky():
            self._blocked_since = now
        waited, watcher = now - max(self._blocked_since, self._committed_at, self._next_commit), self.saver.watcher
        if waited > _BLOCKED and watcher.saves.is_back_to_back():
            self._hold_up_the_next_save()
        else:
            self._gate.open()
        if waited > 120:
            self._complain(f"no new checkpoint yet: {obstacle}; monkey.checkpoint() takes one at once")

    def _complain(self, text: str) -> None:
        """It stands as the job's reason until the next checkpoint."""
        if not self._has_complained:
            self._has_complained = True
            self.member.stage(text)

    def _serve_requests(self) -> None:
        control, touched = self.member.control, self._control.take()
        if (
            self.saver.command.spans_nodes and time.monotonic() > self._next_listing
        ):  # the kernel tells of no other node
            self._next_listing = time.monotonic() + _BETWEEN_LISTINGS
        elif touched is not None and not any(name.endswith(".checkpoint") for name in touched):
            return
        requests = [f"{control}/{name}" for name in files.names_in(control) if name.endswith(".checkpoint")]
        if not requests:
            return
        try:
            committed = bool(self.member.rank) or self._commit_as_asked()
        except OSError as error:
            self.member.note(f"the checkpoint that the job asked for failed: {error}")
            committed = False
        for request in requests:
            with contextlib.suppress(OSError):
                os.unlink(request) if committed else os.rename(request, f"{request}.failed")

    def _commit_as_asked(self) -> bool:
        if not self.job_decides:
            self.job_decides = True
            self.member.record.add(job_decides=True)
        deadline = time.monotonic() + STRAGGLERS + 1
        while time.monotonic() < deadline and not self._ended.is_set():
            with contextlib.suppress(Overtaken):
                if not self._out_of_step(statuses := self._statuses(declared=True)):
                    self._commit(statuses)
                    return True
            self._ended.wait(_TICK)
        return False

    def _commit_before_stop(self) -> None:
        watcher, began = self.saver.watcher, time.monotonic()
        self._statuses()
        under_way = watcher.saves.current

        def is_over(statuses: list[Status]) -> bool:
            has_models = any(status.keeps_model for status in statuses)
            if time.monotonic() - began > (self._timeout if has_models else min(self._timeout, _FOR_RESULTS)):
                return True
            # Where one save follows another at once, it is enough that the next has destroyed nothing yet.
            is_next = watcher.saves.current is not under_way and watcher.saves.is_back_to_back()
            return not self._obstacle(statuses) or (is_next and bool(watcher.writing) and watcher.can_undo())

        while not self._ended.is_set():
            self._serve_requests()
            if is_over(self._statuses()):
                if is_over(statuses := self._statuses(frozen=True)):
                    if not self.job_decides and self._is_due(statuses):
                        with contextlib.suppress(Overtaken):
                            self._commit(statuses)
                    return
                self._thaw()
            self._hold_up_the_next_save()
            self._ended.wait(0.01)

    def _hold_up_the_next_save(self) -> None:
        saves = self.saver.watcher.saves
        for path in filter(
            names.is_model, (saves.rewritten_in_turn() or (saves.current.paths if saves.current else []))[:1]
        ):
            self._gate.keep_shut(f"{self.workspace.root}/{path}")

    def _commit(self, statuses: list[Status]) -> None:
        """Raises Overtaken, and commits nothing, if a save has changed by the time that all is stored."""
        if not any(status.has_changes for status in statuses):
            return
        member, saver, checkpoints = self.member, self.saver, self.workspace.checkpoints
        with contextlib.ExitStack() as held:
            held.callback(checkpoints.prune)
            held.enter_context(checkpoints.store.lock())
            with checkpoints.store.writer([member.site.store]) as writer:
                own, info = saver.take(writer)
                fetched = {peer.rank: part for peer in self._peers if (part := peer.fetch(checkpoints.store))}
                parts = {rank: part for rank, part in self._parts.items() if writer.has_tree(part.ref)}
                parts.update(fetched)
                is_sharded = any(status.keeps_model for status in statuses[1:])
                if is_sharded:
                    theirs = [contents.info_of(checkpoints.store, parts[rank].ref).saves for rank in sorted(parts)]
                    savers = [rank for rank, status in enumerate(statuses) if status.has_model]
                    saves = digest_of(json.dumps([info.saves, theirs]).encode())[:20]
                    info = replace(info, saves=saves, savers=savers or info.savers)
                if info.saves != saver.info.saves:
                    info = replace(info, steps=self.progress.steps())
                else:  # longer logs are no further work
                    info = replace(info, worked=saver.info.worked)
                top = contents.assemble(writer, own, info, parts)
                if self._ended.is_set() and not saver.ended:
                    raise Overtaken
            checkpoints.commit(member.order.launch, top.ref, member.attempt, saves=info.saves, bulky=saver.is_bulky())
        self._parts, self._committed_at = parts, time.monotonic()
        if not member.record.facts.get("commits"):  # so that another node knows to look for them
            member.record.add(commits=True)
        if self._has_complained:
            self._has_complained = False
            member.stage(None)
        self.progress.written |= saver.accept(info)
        for peer in self._peers:
            if peer.rank in fetched:
                peer.accept()
        if not (self.is_late and (self.progress.is_resumed or "checkpointed" in member.record.facts)):
            self._review()
        member.site.notify(member.order.launch)

    def _review(self) -> None:
        """Record whether the attempt has got anywhere."""
        member, progress = self.member, self.progress
        advanced = progress.has_advanced(self.saver.watcher, job_decides=self.job_decides)
        facts, started_over = member.record.facts, progress.has_started_over()
        if (advanced, started_over) != (facts.get("checkpointed", False), facts.get("started_over", False)):
            if started_over and not facts.get("started_over"):
                member.note("the job had a saved model, and started over; `monkey info` says what to do")
            member.report(checkpointed=advanced, started_over=started_over)

    def conclude(self) -> Saver:
        """Take the last checkpoint, unless the job has succeeded. The command has ended."""
        member, saver, progress = self.member, self.saver, self.progress
        ending, is_done = member.record.facts["ending"], has_succeeded(member.record.facts)
        with self._lock:
            saver.conclude(is_late=self.is_late)
        if self._server:
            self._server.leave(is_needed=not is_done)
        if member.rank:
            return saver
        has_failed = ending["cause"] == Cause.EXITED and ending.get("clean") and not (is_done or self.is_late)
        if has_failed and progress.has_failed_on_loading(saver.watcher.uncommitted()):
            member.record.add(failed_on_loading=True)
        # A job that names its own safe moments may have ended between two of them.
        elif not is_done and (saver.has_exited_cleanly or not self.job_decides):
            self._commit_last()
        self.close()
        progress.written |= saver.watcher.uncommitted() if is_done else set()
        if not self.is_late:
            self._review()
        return saver

    def _commit_last(self) -> None:
        statuses = self._statuses()
        lacks_shards = bool(self.saver.info.savers) and not self._peers
        if not (lacks_shards or self._out_of_step(statuses)):
            with contextlib.suppress(Overtaken):
                self._commit(statuses)
        if obstacle := self._obstacle(statuses):
            self.member.note(f"its last save is left out of the checkpoint, since {obstacle}")
