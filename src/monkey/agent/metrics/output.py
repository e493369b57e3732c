"""Searches a command's output for metrics, as far as that can be done without slowing the command."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING, Callable, Iterator

from .. import files
from ..site.order import Order
from .batch import Batch
from .multirun import Multirun

if TYPE_CHECKING:
    from .printed.guesser import Guesser
    from .printed.patterns import Patterns

_ALLOWANCE = 2.5  # seconds, beside a tenth of the running time
_AT_A_TIME = 1 << 16
_SAMPLE = 1 << 10
_A_LETTER, _A_NUMBER = re.compile(rb"(?i)[a-z]"), re.compile(rb"(?i)\d|nan|inf")
_A_MEASURE = re.compile(rb"\.\d|[Ll]oss|[Aa]cc|[Ee]poch|[Rr]eward|[Ss]core|HYDRA")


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

    def read(self, *, final: bool) -> Iterator[Batch]:
        """The whole lines of `unread`, or all of it if the command has ended."""
        if self._has_no_sign_of_a_metric():
            self.unread = self.unread[-_SAMPLE:].partition(b"\n")[2]
        while self.unread:
            began = time.monotonic()
            share = self._reading / (_ALLOWANCE + (began - self._began) / 10)
            if share > 1:
                if len(self.unread) > _AT_A_TIME:
                    self.unread = self.unread[-_AT_A_TIME:].partition(b"\n")[2]
                    self._note("the output is too fast to search whole for metrics; monkey.log() misses none")
                if not final:
                    return
            if not (data := self._next_lines(final=final)):
                break
            if share > 0.2 and len(self.unread) > _AT_A_TIME and not self._patterns:
                data = b"".join(filter(_A_MEASURE.search, data.splitlines(keepends=True)))  # the rest is dear to study
            if self._patterns or self._reader or not final or (_A_LETTER.search(data) and _A_NUMBER.search(data)):
                for text in self._multirun.split(data.decode(errors="replace")):
                    if self._trial != self._multirun.printing:
                        yield from self._finish()
                    yield self._read(text)
            self._reading += time.monotonic() - began
        if final:
            yield from self._finish()

    def _has_no_sign_of_a_metric(self) -> bool:
        """Of a flood, whose end alone is then worth reading."""
        data = self.unread
        if self._patterns or len(data) < files.CHUNK // 2 or b":" in data or b"=" in data:
            return False
        return not _A_MEASURE.search(data, len(data) - 8 * _SAMPLE)

    def _next_lines(self, *, final: bool) -> bytes:
        data = self.unread[:_AT_A_TIME]
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if (final and len(data) == len(self.unread)) or (not end and len(data) == _AT_A_TIME):
            end = len(data)
        self.unread = self.unread[end:]
        return data[:end]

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
