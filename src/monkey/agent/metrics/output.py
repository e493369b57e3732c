"""Searches a command's output for metrics, as far as that can be done without slowing the command."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING, Callable

from .. import files
from ..order import Order
from .batch import Batch
from .multirun import Multirun

if TYPE_CHECKING:
    from .printed.guesser import Guesser
    from .printed.patterns import Patterns

_KEPT_OF_A_FLOOD = 1 << 16
_SAMPLE = 1 << 13
_A_NUMBER = re.compile(rb"\d|nan|inf", re.IGNORECASE)
_A_MEASURE = re.compile(rb"loss|acc|reward|score|ppl|\d\.\d", re.IGNORECASE)


class Output:
    def __init__(self, order: Order, multirun: Multirun, note: Callable[[str], None]) -> None:
        self.unread = b""
        self._patterns = order.metric_patterns
        self._goal = order.goal
        self._multirun = multirun
        self._note = note
        self._reader: Guesser | Patterns | None = None
        self._trial: str | None = None
        self._began = time.monotonic()
        self._reading = 0.0  # seconds in all

    def read(self, *, final: bool) -> list[Batch]:
        began = time.monotonic()
        if self._reading > 3 + (began - self._began) / 10:
            if len(self.unread) > _KEPT_OF_A_FLOOD:
                self.unread = self.unread[-_KEPT_OF_A_FLOOD:].partition(b"\n")[2]
                self._note("the output is too fast to search whole for metrics; monkey.log() misses none")
            if not final:
                return []
        end = len(self.unread) if final else max(self.unread.rfind(b"\n"), self.unread.rfind(b"\r")) + 1
        data, self.unread = self.unread[:end], self.unread[end:][-_KEPT_OF_A_FLOOD:]
        batches = []
        if data and (self._patterns or self._reader or not final or _A_NUMBER.search(data)):
            for text in self._multirun.split(self._worth_reading(data).decode(errors="replace")):
                if self._trial != self._multirun.printing:
                    batches += self._finish()
                batches.append(self._read(text))
        batches += self._finish() if final else []
        self._reading += time.monotonic() - began
        return batches

    def _worth_reading(self, data: bytes) -> bytes:
        """Of a flood with no sign of a metric, only the end."""
        is_flood = len(data) > files.CHUNK // 2 and not self._patterns
        if is_flood and b":" not in data and b"=" not in data and not _A_MEASURE.search(data, len(data) - _SAMPLE):
            return data[-_SAMPLE // 8 :].partition(b"\n")[2]
        return data

    def _read(self, text: str) -> Batch:
        if not self._reader:  # its patterns take a while to compile, which a job that prints no number is spared
            from .printed.guesser import Guesser
            from .printed.patterns import Patterns

            self._reader = Patterns(self._patterns) if self._patterns else Guesser(self._goal)
            self._trial = self._multirun.printing
        batch = Batch(self._reader.source, trial=self._trial)
        self._reader.read(text, batch)
        return batch

    def _finish(self) -> list[Batch]:
        reader, self._reader = self._reader, None
        if not reader:
            return []
        batch = Batch(reader.source, trial=self._trial)
        reader.finish(batch)
        return [batch]
