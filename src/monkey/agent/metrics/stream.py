"""Writes a member's metrics stream, and decides which source has the say on each name."""

from __future__ import annotations

import contextlib
import os
from typing import Callable

from .. import files
from ..site.member import Member
from .batch import PRINTED, UNNUMBERED, Batch, Line, Place, outranks, read_lines, source_of
from .names import covers
from .params.declared import Declared
from .runs import Runs


class Stream:
    """The recorder hands this each batch. It goes on from the lines of a runner that died, and waits on a full disk."""

    def __init__(self, member: Member, note: Callable[[str], None]) -> None:
        self.offsets: dict[str, int] = {}  # how far each file had been read by a runner that died
        self._member = member
        self._note = note
        self._path = member.stream("metrics")
        self._sources: dict[str, str] = {}
        self._runs: dict[str, Runs] = {}
        self._declared = Declared(lambda: member.mask.forms)
        self._covered: set[str] = set()  # guesses that another source has under another name
        self._said_once: dict[str, float] = {}  # guesses that may be parameters, printed
        self._restarts: dict[str, bool | None] = {}  # whether a metric's step starts again; None until that shows
        self._places: dict[str, Place] = {}
        self._unwritten: list[bytes] = []
        for line, _ in read_lines(self._path):
            self.offsets.update(line.get("read", {}))
            self._sources.update(dict.fromkeys(line["points"], source_of(line)))

    def write(self, batch: Batch, read: dict[str, int] | None = None) -> None:
        if self._member.mask:
            batch.mask(self._member.mask)
        if batch.run:
            self._runs.setdefault(batch.source, Runs(self._note)).sort(batch)
        self._follow_renames(batch)
        if batch.params:
            batch.params = self._declared.admit(batch.source, batch.params)
        for name in list(batch.columns):
            is_covered = batch.source == PRINTED and name in self._covered
            if is_covered or outranks(self._sources.get(name, batch.source), batch.source):
                batch.move(name, None)
        new = [name for name in batch.columns if self._sources.get(name) != batch.source]
        self._sources.update(dict.fromkeys(new, batch.source))
        if batch.source == PRINTED:
            for name, (_, values) in batch.columns.items():
                if self._said_once.pop(name, None) is None and name in new and len(values) == 1:
                    self._said_once[name] = values[0]
        more: Line = {"read": read or {}}
        if new or batch.params:
            self._drop_needless_guesses(batch, new)
            if batch.source != PRINTED and (guessed := self._guessed()):
                more["guessed"] = guessed
        if batch.columns or batch.params or batch.renamed:
            self._hide_relative_steps(batch)
            if not (self._unwritten or os.path.exists(self._path)):
                more["resumed"] = self._member.record.facts.get("resumed", False)
            self._unwritten.append(batch.line(**more))
            self.flush()

    def forget_guesses(self) -> None:
        batch = Batch(PRINTED)
        batch.renamed = {name: None for name in self._guessed() if "/" not in name}
        self.write(batch)

    def flush(self) -> bool:
        """Returns whether all is written. On a full disk the lines wait."""
        try:
            while self._unwritten:
                with open(self._path, "ab") as file:
                    file.write(b"\n" + self._unwritten[0])  # the newline ends any torn line before it
                del self._unwritten[0]
                self._member.metric_lines += 1
                self._member.spoke()
                if self._member.order.watched:
                    self._member.site.notify(self._member.order.launch)
        except OSError:
            del self._unwritten[100:]
        return not self._unwritten

    def sync(self) -> None:
        if self.flush() and self._sources:
            with contextlib.suppress(OSError):
                files.sync_path(self._path)

    def _guessed(self) -> list[str]:
        return [name for name, source in self._sources.items() if source == PRINTED]

    def _follow_renames(self, batch: Batch) -> None:
        for name, new in list(batch.renamed.items()):
            if self._sources.get(name) != batch.source:
                del batch.renamed[name]  # it was never written, or is now another source's
                continue
            del self._sources[name]
            self._said_once.pop(name, None)
            if new:
                self._sources[new] = batch.source

    def _drop_needless_guesses(self, batch: Batch, new: list[str]) -> None:
        exact = [name for name, source in self._sources.items() if source != PRINTED]
        for name in self._guessed():
            others = new if batch.source != PRINTED else exact if name in new else []
            is_a_parameter = name in self._said_once and self._declared.has(name, self._said_once[name])
            if is_a_parameter or any(covers(other, name) for other in others):
                del self._sources[name]
                self._said_once.pop(name, None)
                batch.rename(name, None)
                if not is_a_parameter:
                    self._covered.add(name)

    def _hide_relative_steps(self, batch: Batch) -> None:
        """A step that starts again with each epoch says nothing of how far the job is. Its place keeps it."""
        # After a resume, nothing shows which kind a printed step is until an epoch has ended.
        is_wary = bool(batch.lines) and self._member.record.facts.get("resumed")
        for name, places in batch.places.items():
            steps, last, restarts = batch.columns[name][0], self._places.get(name, Place()), self._restarts.get(name)
            for index, place in enumerate(places):
                if steps[index] != place.step:
                    continue
                if place.step < last.step:
                    restarts = True
                elif restarts is None and place.epoch > last.epoch:
                    restarts = place.step == last.step
                if name == "epoch" and place.epoch == place.epoch:
                    steps[index] = place.epoch
                elif restarts or (restarts is None and is_wary and place.epoch > 1):
                    steps[index] = UNNUMBERED
                last = place
            self._places[name], self._restarts[name] = last, restarts
