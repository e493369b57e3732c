"""Follows a member's sources of metrics while it runs, and appends what is new to its stream."""

from __future__ import annotations

import contextlib
import functools
import time
import traceback
from typing import Iterable, Iterator

from .. import files
from ..filesystems.changes import Feed
from ..site.member import Member
from ..storage.snapshot import StatCache
from .batch import Batch
from .logs import Log
from .logs.folder import Folder
from .logs.logged import Logged
from .logs.wandb import Wandb
from .multirun import Multirun
from .output import Output
from .stream import Stream

_SEARCH_EVERY = 2.0
_MOST_NOTES = 20


class Recorder:
    """The runner shows this the command's output, and calls it from time to time to read the job's logs.

    An error in reading any source becomes a note, and never fails the job.
    """

    def __init__(self, member: Member) -> None:
        self.member = member
        self.order = member.order
        self.pace = 0.05 if self.order.watched else 1.0
        self.due = time.monotonic() + self.pace  # when `record` should next be called, on the monotonic clock
        self._next_search = time.monotonic()
        self._notes: set[str] = set()
        self._stream = Stream(member, self._note)
        self._is_finished = False
        self._may_have_more = False  # of logs that have not changed since

    # The member's folder is settled only as it is prepared, so these are made late.
    @functools.cached_property
    def _multirun(self) -> Multirun:
        return Multirun(self.member.project, self.order.command, self._note)

    @functools.cached_property
    def _output(self) -> Output:
        return Output(self.order, self._multirun, self._note)

    @functools.cached_property
    def _folder(self) -> Folder:
        return Folder(self.member, self._note, self._stream.offsets)

    @functools.cached_property
    def _calls(self) -> list[Log]:
        control, offsets = self.member.control, self._stream.offsets
        return [Logged(control, offsets.get(Logged.path, 0)), Wandb(control, offsets.get(Wandb.path, 0))]

    @functools.cached_property
    def _to_search(self) -> Feed:
        return self.member.changes.feed(self.member.project, within=self.member.outermost)

    @functools.cached_property
    def _to_read(self) -> Feed:
        return self.member.changes.feed(self.member.scratch)

    def begin(self, laid_out: StatCache) -> None:
        """Just before the command starts, with the files that it was given."""
        self._folder.begin(laid_out)

    def hear(self, output: bytes) -> None:
        if self.order.output_metrics:
            self._output.unread += output
            if len(self._output.unread) > files.CHUNK:
                self._record_output(final=False)

    def record(self) -> None:
        """Take in a bounded amount, so that the command's output keeps flowing."""
        now = time.monotonic()
        if now >= self._next_search + self.pace:
            touched = self._to_search.take()
            self._watch(self._folder.search() if touched is None else self._folder.among(touched))
            self._may_have_more |= touched != set()
            self._next_search = now + max(_SEARCH_EVERY, 50 * (time.monotonic() - now))
        self._record_output(final=False)
        is_due = self._to_read.has_news() or self._may_have_more or not self._stream.flush()
        advance = self._record_logs(final=False) if is_due else 0
        self._may_have_more = bool(advance)
        self.due = time.monotonic() + (0 if advance > files.CHUNK // 4 else self.pace)

    def record_all(self) -> None:
        """Of a command that has ended, and before its outputs are known."""
        self.finish(self._folder.search())

    def finish(self, outputs: Iterable[str]) -> None:
        if self._is_finished:
            return
        self._is_finished = True
        self._watch(outputs)
        self._record_output(final=True)
        while self._record_logs(final=True):
            pass
        self._stream.sync()

    def _watch(self, paths: Iterable[str]) -> None:
        was_one_run = not self._multirun.is_on
        with self._never_failing("the job's folder"):
            for path in self._folder.watch(paths):
                self._multirun.notice(path)
        if was_one_run and self._multirun.is_on:  # what it has printed so far is of several runs
            self._stream.forget_guesses()

    def _record_output(self, *, final: bool) -> None:
        with self._never_failing("the output"):
            for batch in self._output.read(final=final):
                self._write(batch, {})

    def _record_logs(self, *, final: bool) -> int:
        """Returns how many bytes it got further."""
        advance = 0
        for log in [*self._calls, *self._folder.logs()] if self._stream.flush() else ():
            with self._never_failing(f"`{log.path}`"):
                before = log.offset
                for batch in log.read(final=final):
                    self._write(batch, {log.path: log.offset})
                advance += abs(log.offset - before)
        return advance

    def _write(self, batch: Batch, read: dict[str, int]) -> None:
        if batch.columns or batch.params or batch.renamed:
            self._multirun.sort(batch)
            self._stream.write(batch, read)

    @contextlib.contextmanager
    def _never_failing(self, what: str) -> Iterator[None]:
        """A job may write anything, and a metric is never worth a run."""
        try:
            yield
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1].name
            self._note(f"some of {what} could not be read for metrics ({type(error).__name__} in {where})")

    def _note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < _MOST_NOTES:
            self._notes.add(text)
            self.member.note(text)
