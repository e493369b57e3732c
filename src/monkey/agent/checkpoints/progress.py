"""Whether an attempt got further than the one before it, or started over.

Only progress earns a job more attempts, so that one which cannot resume does not run for ever.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections import Counter

from ..metrics.batch import read_lines, unpack_steps
from ..site.member import Member
from ..storage.manifest import FILE
from . import names
from .reads import Reads
from .restoring import Restored
from .watcher import Watcher

_MOST_WATCHED = 500
_EPOCHS = ""  # stands among the metrics, for a job that counts its steps anew in each epoch
_UNPROVEN_IN_A_ROW = 20
_TIME = re.compile(r"(?<![a-z\d])(20\d{6}|20\d\d-\d\d|\d\d[-:]\d\d[-:]\d\d|1\d{9})")
# In a folder's name: a time, an id, or a framework's counter.
_OF_A_RUN = re.compile(r"\d{6}|\d\d[-:]\d\d[-:]\d\d|\d[a-f][a-f\d]{3}|(version|run|exp|train|trial)[-_]?\d")


class Progress:
    def __init__(
        self, member: Member, restored: Restored, held: contextlib.ExitStack, *, sees_reads: bool = True
    ) -> None:
        self.member = member
        self.restored = {path: entry for path, entry in restored.entries.items() if entry.kind == FILE}
        self.is_resumed = bool(member.record.facts.get("resumed"))
        self.earlier = restored.info.steps if self.is_resumed else {}
        self.models = list(filter(names.is_model, self.restored))
        self.written: set[str] = set()  # by this attempt, and in a checkpoint
        self._steps: dict[str, list[float]] = {}
        self._unordered: set[str] = set()  # metrics whose steps go back within an attempt, and so tell nothing
        self._offset = 0
        self._read_after = -1  # this many of the runner's lines
        watched = [path for path in self.models or self.restored if not names.is_log(path)]
        watched.sort(key=lambda path: -self.restored[path].mtime_ns)
        self._reads = Reads(member.project, watched[:_MOST_WATCHED] if sees_reads else [], held)

    def steps(self) -> dict[str, list[float]]:
        """Each metric's first and last step, through the attempts that this one goes on from."""
        self._read_steps()
        earlier = {} if self._went_back() else self.earlier
        own = {name: [earlier.get(name, each)[0], each[1]] for name, each in self._steps.items()}
        return {name: each for name, each in {**earlier, **own}.items() if name not in self._unordered}

    def _read_steps(self) -> None:
        if self._read_after == (lines := self.member.metric_lines):
            return
        self._read_after = lines
        for line, self._offset in read_lines(self.member.stream("metrics"), self._offset):  # noqa: B020
            if epochs := list(filter(math.isfinite, line.get("epochs", ())[:2])):
                self._steps[_EPOCHS] = [self._steps.get(_EPOCHS, epochs)[0], epochs[-1]]
            for name, (packed, _) in line["points"].items():
                if steps := list(filter(math.isfinite, unpack_steps(packed))):
                    first, last = self._steps.get(name, steps[:1] * 2)
                    if steps[0] < last or steps != sorted(steps):
                        self._unordered.add(name)
                    self._steps[name] = [first, steps[-1]]

    def _compared(self) -> list[tuple[list[float], list[float]]]:
        pairs = [(self.earlier.get(name), own) for name, own in self._steps.items() if name not in self._unordered]
        return [(earlier, own) for earlier, own in pairs if earlier and earlier[0] < max(earlier[1], own[0])]

    def _went_back(self) -> bool:
        return bool(pairs := self._compared()) and all(own[0] <= earlier[0] for earlier, own in pairs)

    def has_started_over(self) -> bool:
        """Though it had a saved model."""
        self._read_steps()
        if self._compared():
            return bool(self.models) and self._went_back()
        again = set(map(_kind, self.models)).intersection(map(_kind, self.written))
        return self._reads.so_far() == set() and bool(again) and not self._adds_results(self.written)

    def has_advanced(self, watcher: Watcher, *, job_decides: bool) -> bool:
        self._read_steps()
        read, saved = self._reads.so_far(), {path for path in self.written if _is_work(path, watcher)}
        if self._went_back() or not self.written:
            return False
        if job_decides or not self.is_resumed:
            return job_decides or bool(saved)
        if self.models and not any(map(names.is_model, saved)):
            return self._adds_results(saved) and not self._compared()
        if pairs := self._compared():
            return bool(saved) and any(own[1] > earlier[1] for earlier, own in pairs)
        if read is None:
            return bool(saved)
        return not set(map(_kind, read)).isdisjoint(map(_kind, self.written)) or self._adds_results(saved)

    def _adds_results(self, saved: set[str]) -> bool:
        """As a script does that skips what is there. Names alone prove nothing, so this does not count for ever."""
        redone = {(os.path.dirname(path), _kind(path)) for path in saved if path in self.restored}
        added = [path for path in saved if (os.path.dirname(path), _kind(path)) not in redone]
        added = [path for path in added if not _TIME.search(os.path.basename(path).lower())]
        folders = set(map(os.path.dirname, self.restored))
        ends: dict[str, str] = {}
        for path in self.restored:
            ends[_unnumbered(path)] = max(ends.get(_unnumbered(path), ""), names.naturally(path))

        def goes_on(path: str) -> bool:
            folder = os.path.dirname(path)
            is_another_run = folder not in folders and _OF_A_RUN.search(folder.lower())
            return not is_another_run and names.naturally(path) > ends.get(_unnumbered(path), "\U0010ffff")

        beside = [path for path in added if os.path.dirname(path) in folders and not names.is_model(path)]
        kinds = Counter((os.path.dirname(path), os.path.splitext(path)[1]) for path in beside)
        has_added = any(map(goes_on, added)) or max(kinds.values(), default=0) > 1
        return has_added and bool(self.member.attempt % _UNPROVEN_IN_A_ROW)

    def has_failed_on_loading(self, changed: set[str]) -> bool:
        """Of a command that failed: it read a saved file, and then neither saved nor took a step."""
        self._read_steps()
        read, changed = self._reads.so_far(), changed | self.written
        has_saved = any(map(names.is_model, changed)) or not changed.isdisjoint(read or ())
        return self.is_resumed and bool(self.models if read is None else read) and not (has_saved or self._steps)


def _is_work(path: str, watcher: Watcher) -> bool:
    """A log is none, unless its lines may be the results."""
    return not (watcher.is_log(path) and re.search("log|metric|history|tfevents|out$|err$", os.path.basename(path)))


def _unnumbered(path: str) -> str:
    return re.sub(r"\d+", "#", path)


def _kind(path: str) -> str:
    """The same for a file and its successor, in whichever folder."""
    return _unnumbered(os.path.basename(path))
