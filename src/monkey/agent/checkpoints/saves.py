"""Groups changes to files into saves, and learns from earlier ones when the latest is over. No I/O."""

from __future__ import annotations

import itertools
import math
import os
from dataclasses import dataclass, field
from typing import Callable, Iterable, TypedDict

from . import names

QUIET = 1.0  # seconds without a change that end a save, where earlier ones teach nothing else
_UNKNOWN_PAUSE = 2 * QUIET  # before an attempt's first save
_LONGEST_GAP = 10.0  # between two files of one save
_COMPARED = 3  # earlier saves
_FILES_COMPARED = 300
_REMEMBERED = 200


@dataclass
class Save:
    paths: list[str] = field(default_factory=list)  # in the order of writing
    pause: float = _UNKNOWN_PAUSE  # since the save before
    gap: float = 0  # the longest between its own files
    began: float = 0
    ended: float = 0
    keys: dict[str, int] = field(default_factory=dict)  # what its paths have in common with other saves', in order


class PastSave(TypedDict):
    """What a checkpoint remembers of a `Save`."""

    paths: list[str]
    pause: float
    gap: float


def is_of_model(key: str) -> bool:
    return names.is_model(key.replace("#", "0"))


def _folder_of(save: Save) -> str | None:
    return names.step_folder(save.paths[0])


class Saves:
    """The saves of one job so far, from which the `Watcher` learns how long to wait for the rest of the latest."""

    def __init__(self, earlier: list[PastSave], order: list[str]) -> None:
        """`earlier` is what `for_later` gave, and `order` is as the attempt before left it."""
        self.order = {key: place for place, key in enumerate(order)}  # in which the files first appeared
        self.past = [Save(each["paths"], each["pause"], each["gap"]) for each in earlier]
        self.current: Save | None = None
        self._fixed: set[str] = set()  # written again under the same name, so a number in that is no step
        self._index()

    def all(self) -> list[Save]:
        return [*self.past, *filter(None, [self.current])]

    def _key(self, path: str) -> str:
        return path if path in self._fixed else names.series(path)

    def _add(self, save: Save, paths: list[str]) -> None:
        save.paths += paths
        for path in paths:
            save.keys.setdefault(self._key(path), len(save.keys))

    def _index(self) -> None:
        for save in self.all():
            paths, save.paths, save.keys = save.paths, [], {}
            self._add(save, paths)

    def introduce(self, paths: Iterable[str]) -> None:
        """New files, in the order of their making."""
        for path in paths:
            for key in (names.series(path), path) if len(self.order) < 2 * _FILES_COMPARED else ():
                self.order.setdefault(key, len(self.order))

    def completes_an_earlier(self, path: str) -> bool:
        """A look may find a file of one step's folder only after the first of the next."""
        folder = names.step_folder(path)
        if not (folder and self.current and self.past) or _folder_of(self.current) in (None, folder):
            return False
        earlier = next((each for each in self.past[-_COMPARED:] if _folder_of(each) == folder), None)
        if earlier and path not in earlier.paths:
            self._add(earlier, [path])
            return True
        return False

    def begin(self, path: str, now: float, *, again: bool, is_busy: bool) -> bool:
        """A file is being written. Returns whether that begins a save. `is_busy`: another file is still open."""
        if again and self._key(path) != path:
            self._fix(path)
        save = self.current
        quiet = 0 if is_busy or not save else now - save.ended
        if save and self._belongs(path, save, quiet):
            save.gap, save.ended = max(save.gap, quiet), now
            self._add(save, [path])
            return False
        if save and not names.is_model(path) and any(map(is_of_model, self.required())):
            return False  # it merely fell between two files of the save
        self.current = Save(began=now, ended=now)
        self._add(self.current, [path])
        if save:
            self.current.pause = now - save.ended
            self._remember(save, self.current.pause)
        return True

    def _fix(self, path: str) -> None:
        """Its number is no step, so files like it that came in one go were one save, and not a save each."""
        saves, series = self.all(), names.series(path)
        alike = {each for save in saves for each in save.paths if names.series(each) == series}
        self._fixed |= {path, *alike}
        if len(alike) > 1:
            joined = saves[:1]
            for save in saves[1:]:
                if save.pause < QUIET and set(save.paths).isdisjoint(joined[-1].paths) and alike & set(save.paths):
                    joined[-1].paths += save.paths
                    joined[-1].ended = save.ended
                else:
                    joined.append(save)
            self.current = joined.pop() if self.current else None
            self.past = joined
        if alike:
            self._index()

    def touch(self, now: float) -> None:
        if self.current:
            self.current.ended = max(self.current.ended, now)

    def forget(self, is_none: Callable[[str], bool]) -> None:
        """These turned out to be no part of any save."""
        for save in self.all():
            save.paths = [path for path in save.paths if not is_none(path)]
        self.past = [save for save in self.past if save.paths]
        if self.current and not self.current.paths:
            self.current = None
        self._index()

    def _like(self, save: Save) -> list[Save]:
        """The latest earlier saves of the same files. Where it has a model, that is what they must share."""
        first = list(itertools.islice(save.keys, _FILES_COMPARED))
        shared = list(filter(is_of_model, first)) or first
        like = (each for each in reversed(self.past) if not each.keys.keys().isdisjoint(shared))
        return list(itertools.islice(like, _COMPARED))[::-1]

    def _belongs(self, path: str, save: Save, quiet: float) -> bool:
        key, last = self._key(path), self._key(save.paths[-1])
        own, other = _folder_of(save), names.step_folder(path)
        if own and other and own != other and names.series(f"{own}/") == names.series(f"{other}/"):
            return False
        if key in save.keys:  # its last file may have been closed and opened again
            return path == save.paths[-1] and len(save.keys) > 1 and quiet < QUIET
        # With saves in quick succession a look can miss a file. Their order then shows where the next one begins.
        pauses = [save.pause] if self.past and self.past[-1].began else [each.pause for each in (*self.past, save)]
        is_usual = min(pauses) < QUIET and any(key in each.keys and last in each.keys for each in self._like(save))
        if is_usual and self.order.get(key, math.inf) < self.order.get(last, -1):
            return False
        return quiet < QUIET or (key in self.missing() and quiet < self.window())

    def _remember(self, save: Save, pause: float) -> None:
        last = self.past[-1] if self.past else None
        is_near = QUIET <= save.pause <= min(_LONGEST_GAP, pause / 2) and save.pause < (last.pause if last else 0) * 4
        if last and is_near and last.keys.keys().isdisjoint(save.keys):  # one save, with a long gap
            self._add(last, save.paths)
            last.ended, last.gap = save.ended, max(last.gap, save.gap, save.pause)
        elif min(save.pause, pause) >= QUIET or _folder_of(save) or not self._required(save, self._like(save)):
            self.past = [*self.past[-_REMEMBERED:], save]

    def missing(self) -> set[str]:
        """What earlier saves had, and the current one has not had yet."""
        if not self.current:
            return set()
        earlier = {key for each in self._like(self.current) for key in each.keys}
        return earlier.difference(self.current.keys)

    def required(self) -> set[str]:
        """Those of the missing that the save is no use without."""
        return self._required(self.current, self._like(self.current)) if self.current else set()

    def _required(self, save: Save, like: list[Save]) -> set[str]:
        if not like:
            return set()
        own = save.keys
        always = set.intersection(*(set(each.keys) for each in like)).difference(own)
        if len(like) == 1:  # a first save comes with settings, downloads and the first of every tenth epoch's copies
            kinds = {(os.path.dirname(key), "#" in key) for key in own}
            always = {key for key in always if "#" in os.path.dirname(key) or is_of_model(key)}
            always = {key for key in always if (os.path.dirname(key), "#" in key) in kinds}
        if any("#" not in key and is_of_model(key) for key in own):  # numbered copies of it may be skipped
            always = {key for key in always if "#" not in key}
        return {key for key in always if "best" not in key.lower()}

    def is_as_usual(self, quiet: float) -> bool:
        """Whether it has all that earlier ones had, or would have had the rest by now."""
        like = self._like(self.current) if self.current else []
        is_past_due = quiet > QUIET / 2 + 2 * max((each.gap for each in like), default=0) and not self.required()
        return bool(like) and (is_past_due or not self.missing())

    def is_out_of_turn(self) -> bool:
        """Whether it came well before the next was due, as a signal handler's does."""
        save = self.current
        return bool(save and any(save.pause < each.pause - 2 * QUIET for each in self._like(save)[-1:]))

    def rewritten_in_turn(self) -> list[str]:
        """Of saves that come in quick succession, or may: the models that each writes over, in their order."""
        recent = self.all()[-2 * _COMPARED :]
        if min((each.pause for each in recent if each.pause != _UNKNOWN_PAUSE), default=0) >= QUIET:
            return []
        paths = {path for each in recent for path in each.paths[:_FILES_COMPARED] if self._key(path) == path}
        ranked = [path for path in paths if path in self.order and names.is_model(path) and "best" not in path]
        return sorted(ranked, key=self.order.__getitem__)

    def is_back_to_back(self) -> bool:
        return bool(self.current and self.past and self.current.pause < QUIET / 10)

    def window(self, worked_on: float = 0) -> float:
        """How long the current save must have been quiet to be over. `worked_on`: for how long the job has since."""
        assert self.current
        like = self._like(self.current)
        if not like:
            return QUIET * (2 if any(map(names.is_model, self.current.paths)) else 1)
        if (required := self.required()) and worked_on < _LONGEST_GAP:
            return float("inf") if any(map(is_of_model, required)) else _LONGEST_GAP * 2
        if self.missing():
            return QUIET + 2 * max(each.gap for each in like)
        pauses = [each.pause for each in (*like[1:], self.current)]
        return min(QUIET, sum(pauses) / len(pauses) / 2) if len(like) > 1 else QUIET

    def period(self) -> float:
        """From the start of one save to that of the next, as far as is known."""
        like = self._like(self.current) if self.current else []
        return self.current.began - like[-1].began if self.current and like and like[-1].began else float("inf")

    def for_later(self, *, is_over: bool) -> list[PastSave]:
        """What the next attempt should know, whose clock is another. Half a save would teach it wrongly."""
        recent = (self.all() if is_over else self.past)[-2 * _COMPARED :]
        return [{"paths": each.paths[:_FILES_COMPARED], "pause": each.pause, "gap": each.gap} for each in recent]
