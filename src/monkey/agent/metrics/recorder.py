"""Follows a member's three sources of metrics while it runs, and appends what is new to its stream."""

from __future__ import annotations

import contextlib
import os
import re
import time
from typing import Iterable

from .. import files
from ..listing import is_environment
from ..member import Member
from . import logged, tensorboard
from .batch import LOGGED, PRINTED, TENSORBOARD, Batch, read_lines
from .printed import Printed

_WORTH_READING = re.compile(rb"[:=]")
_KEPT_OF_A_FLOOD = 1 << 16
_SEARCH_EVERY = 2.0


class Recorder:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.order = member.order
        self.pace = 0.05 if self.order.watched else 1.0
        self.due = time.monotonic() + self.pace  # when `record` should next be called, on the monotonic clock
        self._path = member.stream("metrics")
        self._output = b""
        self._printed: Printed | None = None
        self._offsets: dict[str, int] = {}  # how far each event file has been read, and under "" MONKEY_METRICS
        self._sources: dict[str, int] = {}
        self._began = self._next_search = time.monotonic()
        self._parsing = 0.0
        self._flooded = False
        for line, _ in read_lines(self._path):  # what a runner that died had got through
            self._offsets.update(line["read"])
            self._sources.update(dict.fromkeys(line["points"], line["source"]))

    def hear(self, output: bytes) -> None:
        if self.order.output_metrics:
            self._output += output
            if len(self._output) > files.CHUNK:
                self._record_output(final=False)

    def record(self) -> None:
        """Take in a bounded amount, so that the command's output keeps flowing."""
        now = time.monotonic()
        if now >= self._next_search + self.pace:
            self._watch(self._search())
            self._next_search = now + max(_SEARCH_EVERY, 50 * (time.monotonic() - now))
        self._record_output(final=False)
        self.due = time.monotonic() + (0 if self._record_files(final=False) else self.pace)

    def record_all(self) -> None:
        """Of a command that has ended, and before its outputs are known."""
        self.finish(self._search())

    def finish(self, outputs: Iterable[str]) -> None:
        self._watch(outputs)
        self._record_output(final=True)
        while self._record_files(final=True):
            pass
        if self._sources:
            with contextlib.suppress(OSError):
                files.sync_path(self._path)

    def _watch(self, paths: Iterable[str]) -> None:
        for path in filter(tensorboard.is_event_file, paths):
            self._offsets.setdefault(path, 0)

    def _search(self) -> Iterable[str]:
        root = self.member.project
        for parent, folders, names in os.walk(root):
            folders[:] = [name for name in folders if not is_environment(f"{parent}/{name}")]
            yield from (f"{parent}/{name}"[len(root) + 1 :] for name in names)

    def _record_output(self, *, final: bool) -> None:
        began = time.monotonic()
        if self._parsing > 3 + (began - self._began) / 10:  # reading a flood must not be what slows the job
            if len(self._output) > _KEPT_OF_A_FLOOD:
                self._output = self._output[-_KEPT_OF_A_FLOOD:].partition(b"\n")[2]
                if not self._flooded:
                    self.member.note("the output is too fast to search whole for metrics; monkey.log() misses none")
                self._flooded = True
            if not final:
                return
        end = len(self._output) if final else max(self._output.rfind(b"\n"), self._output.rfind(b"\r")) + 1
        text, self._output = self._output[:end], self._output[end:][-_KEPT_OF_A_FLOOD:]
        if text and (self.order.metric_patterns or _WORTH_READING.search(text)):
            self._printed = self._printed or Printed(self.order.metric_patterns)
            batch = Batch(PRINTED)
            self._printed.read(text.decode(errors="replace"), batch)
            self._write(batch, {})
        self._parsing += time.monotonic() - began

    def _record_files(self, *, final: bool) -> bool:
        """Returns whether there may be more."""
        started_at = self.member.record.facts.get("started_at", 0) - 1
        before, events, logs = dict(self._offsets), Batch(TENSORBOARD), Batch(LOGGED)
        read = {
            path: tensorboard.read(f"{self.member.project}/{path}", offset, started_at, events)
            for path, offset in before.items()
            if path
        }
        self._write(events, {path: offset for path, offset in read.items() if offset != before[path]})
        offset = logged.read(f"{self.member.control}/metrics.jsonl", before.get("", 0), logs, final=final)
        self._write(logs, {"": offset})
        advance = sum(self._offsets.values()) - sum(before.values())
        return advance != 0 if final else advance > files.CHUNK // 2

    def _write(self, batch: Batch, read: dict[str, int]) -> None:
        for name in list(batch.columns):
            if self._sources.get(name, batch.source) > batch.source:
                del batch.columns[name]
        if batch.columns or batch.params:
            first = {} if os.path.exists(self._path) else {"resumed": self.member.record.facts.get("resumed", False)}
            try:
                with open(self._path, "ab") as file:
                    file.write(b"\n" + batch.line(read=read, **first))  # the newline ends any stump before it
            except OSError:
                return  # a full disk: the files are read again from where they were
            self._sources.update(dict.fromkeys(batch.columns, batch.source))
            if self.order.watched:
                self.member.site.ring(self.order.launch)
        self._offsets.update(read)
