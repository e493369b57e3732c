"""Keeps apart the curves of logs that use the same names, such as those of two folds or two stages."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Callable

from .batch import Batch
from .names import Kind, kind_of

# No one of these is the job's result more than another is.
_PEERS = re.compile(r"=|(?<![a-z])(fold|seed|trial|split|client|task|class)[-_]?\d")


@dataclass
class _Curve:
    run: str
    first: list[float]  # its first few values
    last: float  # step


class Runs:
    """Of one source. The latest log has the plain names, and the others' names begin with their file or folder."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._curves: dict[str, _Curve] = {}
        self._prefixes: dict[str, str] = {}
        self._copies: set[str] = set()
        self._peer = ""  # one of several equals, after which no log has the plain names

    def sort(self, batch: Batch) -> None:
        run = batch.run
        self._follow_removals(batch)
        if run not in self._prefixes:
            repeated = {name: self._curves[name] for name in batch.columns if self._goes_back(batch, name)}
            measures = [name for name in repeated if kind_of(name) in (Kind.MEASURE, Kind.PERHAPS)]
            if repeated and "=" not in run and all(_begin_alike(batch, name, each) for name, each in repeated.items()):
                self._copies.add(run)
            elif measures and run not in self._copies:
                self._set_aside(repeated[measures[0]].run, batch)
            if self._peer and run not in self._prefixes and _PEERS.search(label := _label(run, self._peer)):
                self._prefixes[run] = label
        if run in self._prefixes:
            for name in list(batch.columns):
                batch.move(name, f"{self._prefixes[run]}/{name}")
            return
        for name, (steps, values) in list(batch.columns.items()):
            if self._goes_back(batch, name):
                batch.move(name, None)
                continue
            curve = self._curves.setdefault(name, _Curve(run, [], steps[-1]))
            curve.run, curve.last, curve.first = run, steps[-1], [*curve.first, *values[:3]][:3]

    def _follow_removals(self, batch: Batch) -> None:
        """A log may take back its own curves, and no other's."""
        if batch.run in self._prefixes:
            batch.renamed = {f"{self._prefixes[batch.run]}/{name}": None for name in batch.renamed}
            return
        batch.renamed = {
            name: None for name in batch.renamed if name in self._curves and self._curves[name].run == batch.run
        }
        for name in batch.renamed:
            del self._curves[name]

    def _goes_back(self, batch: Batch, name: str) -> bool:
        """A log that goes on where another ended is the same run's."""
        curve = self._curves.get(name)
        return curve is not None and curve.run != batch.run and not batch.columns[name][0][0] > curve.last

    def _set_aside(self, earlier: str, batch: Batch) -> None:
        prefix = self._prefixes[earlier] = _label(earlier, batch.run)
        for name in [name for name, curve in self._curves.items() if curve.run == earlier]:
            batch.renamed[name] = f"{prefix}/{name}"
            del self._curves[name]
        self._peer = earlier if _PEERS.search(prefix) else self._peer
        self._note(f"`{earlier}` and `{batch.run}` log the same metrics, so those of the first are `{prefix}/NAME`")


def _begin_alike(batch: Batch, name: str, curve: _Curve) -> bool:
    values = batch.columns[name][1]
    count = min(len(values), len(curve.first))
    return values[:count] == curve.first[:count] and (count > 1 or len(values) == len(curve.first))


def _label(run: str, other: str) -> str:
    """The parts of its path that the other's lacks."""
    parts = [part for part in run.split("/") if part not in other.split("/")] or [os.path.basename(run)]
    return re.sub(r"\.(csv|tsv|jsonl|ndjson|json|txt|log)$", "", "/".join(parts))
