"""Follows the files that a job writes, tells saves from running files, and knows which are whole."""

from __future__ import annotations

import os
from typing import Callable, Dict, Iterable, Mapping

from .. import files
from ..storage.listing import Stamp, stamp_of
from . import formats, names
from .contents import Habits
from .saves import QUIET, Saves

Stamps = Dict[str, Stamp]

_OFTEN = 3  # quick changes in a row
_LONG_OPEN = 5.0
_SMALL = 1 << 16
_CROWD = 64  # new files in one go, beyond which they are results and no save
_TAIL = 64


class Watcher:
    """It is shown the job's files again and again, and keeps no more than what their changes have taught it.

    A *save* is a group of files that are written now and then. *Running files* change all the time: a log, which is
    good however far it has got, or a status file, which is good whenever it is closed. They never hold up a save.
    """

    def __init__(self, root: str, committed: Stamps, habits: Habits) -> None:
        self.root = root
        self.committed = dict(committed)  # as they were when the last checkpoint was taken or restored
        self.files = dict(committed)
        self.saves = Saves(habits.saves, habits.order)
        self.logs = set(habits.logs)
        self.frequent = set(habits.frequent)  # by series
        self.writing: dict[str, float] = {}  # the files of a save that are open, and since when
        self.open: set[str] = set()  # at the last look, less the logs
        self.worked_at = 0.0  # when the job was last seen to do something other than save
        self.before: dict[str, Stamp | None] = {}  # what the current save has changed, as it was
        self.changes = 0  # to saves; running files do not count
        self.rewrites = False  # it has written over a file of some size
        self._closed = {names.series(path) for each in self.saves.past for path in each.paths}
        self._sizes = {names.series(path): stamp[1] for path, stamp in committed.items()}  # of a whole one
        self._tails: dict[str, bytes] = {}
        self._streaks: dict[str, tuple[int, float]] = {}
        self._outlasting: set[str] = set()  # have stayed open while other files were saved
        self._removed_at = float("-inf")
        self._verdicts: dict[str, tuple[Stamp, bool | None]] = {}

    def habits(self, *, is_over: bool = True) -> Habits:
        """`is_over`: the current save is."""
        saves, order = self.saves.for_later(is_over=is_over), list(self.saves.order)
        return Habits(saves, order, sorted(self.logs & self.files.keys()), sorted(self.frequent))

    def is_log(self, path: str) -> bool:
        return path in self.logs or names.is_log(path)

    def is_running(self, path: str) -> bool:
        if names.series(path) in self.frequent or self.is_log(path):
            return True
        return f"{os.path.dirname(path)}/*" in self.frequent and not names.is_model(path)

    def uncommitted(self) -> set[str]:
        return {path for path, _ in self.files.items() ^ self.committed.items()}

    def update(self, found: Stamps, opened: Callable[[], Mapping[str, bool]], when: Callable[[Stamp], float]) -> None:
        """`opened` is as `processes.open_for_writing`, and `when` dates a change."""
        old, self.files = self.files, found
        changed = {path for path, _ in found.items() - old.items()}
        for path in changed & old.keys() & self.writing.keys():
            if found[path][1] < old[path][1]:  # it was closed and begun again between two looks
                del self.writing[path]
        for path in self.logs & changed & old.keys():
            if found[path][1] < old[path][1] or found[path][4] != old[path][4]:  # written anew, so maybe no log
                self.logs.remove(path)
                self._closed.update([] if self._is_lines(path) else [names.series(path)])
        due = [path for path in {*changed, *self.writing, *self.open} if path in found and not self.is_log(path)]
        new = [path for path in due if path not in old and names.is_model(path)]
        self.saves.introduce(sorted(new, key=lambda path: files.made_at(self._full(path)) or found[path][3]))
        is_open, self.open = opened() if due else {}, set()
        for path in sorted(due, key=lambda path: (found[path][3], names.naturally(path))):
            appends = is_open.get(os.path.realpath(self._full(path))) if is_open else None
            self.open.update([] if appends is None else [path])
            if not self.is_running(path):
                self._note(path, old.get(path), appends, when(found[path]))
        self._note_removals(old.keys() - found.keys(), old, when)
        if running := [found[path] for path in changed if self.is_running(path)]:
            self.worked_at = max(self.worked_at, *map(when, running))

    def _full(self, path: str) -> str:
        return f"{self.root}/{path}"

    def _note_removals(self, removed: set[str], old: Stamps, when: Callable[[Stamp], float]) -> None:
        passing = {path for path in removed if self.before.get(path, True) is None}  # as a temporary file is
        passing = {path for path in passing if not names.step_folder(path)}
        for path in removed:
            self.writing.pop(path, None)
            if not self.is_running(path):
                self.changes += 1
                self.before.setdefault(path, old[path])
                self._removed_at = when(old[path])
        if passing:
            self.saves.forget(passing.__contains__)

    def _note(self, path: str, old: Stamp | None, appends: bool | None, now: float) -> None:
        if self._proves_a_log(path, old, appends, now):
            return self._set_running(self.logs, path)
        if appends is not None and path in self._outlasting:  # it may be of no use until it is closed
            return self._set_running(self.frequent, names.series(path))
        if path not in self.writing and self.saves.completes_an_earlier(path):
            self.changes += 1
            self.writing[path] = now
        elif path not in self.writing:
            if self._proves_frequent(path, old, now):
                return
            self.changes += 1
            self.rewrites |= bool(old and old[1] > _SMALL)
            is_next = self.saves.begin(path, now, again=old is not None, is_busy=bool(self.writing))
            for each, since in self.writing.items() if names.is_model(path) else ():
                is_first = names.series(each) not in self._closed and not names.is_temporary(each)
                if (is_next or now - since > _LONG_OPEN) and (is_first or (is_next and not names.is_model(each))):
                    self._outlasting.update([] if names.is_temporary(each) else [each])
            if is_next:
                removed = self.committed.keys() - self.files.keys()  # perhaps to make room for this save
                self.before = {each: self.before.get(each) for each in {*self.writing, *(removed & self.before.keys())}}
            self.before.setdefault(path, old)
            self.writing[path] = now
        self.saves.touch(now)
        # A file is emptied before it shows as open, and on a busy disk that takes a while.
        is_opening = (
            not self.files[path][1] and (self.before.get(path) or (0, 0))[1] and now - self.writing[path] < QUIET
        )
        if appends is None and not is_opening and self._is_still(path):
            del self.writing[path]
            self._outlasting.discard(path)
            if self.saves.current and names.step_folder(path) and path not in self.saves.current.paths:
                self.before.pop(path, None)  # it was the last of the save before
            self._closed.add(names.series(path))
            if not names.is_model(path):
                self._tails[path] = formats.read_at(self._full(path), max(0, self.files[path][1] - _TAIL), _TAIL)

    def _is_still(self, path: str) -> bool:
        """It may have been open when it was listed, and closed since."""
        try:
            return self.files[path] in (stamp_of(os.lstat(self._full(path))), stamp_of(os.stat(self._full(path))))
        except OSError:
            return os.path.islink(self._full(path))

    def _proves_a_log(self, path: str, old: Stamp | None, appends: bool | None, now: float) -> bool:
        full, is_model = self._full(path), names.is_model_file(path)
        if formats.is_database(full) or (appends and not is_model):
            return True
        if appends is None:  # opened for each line
            tail = self._tails.get(path, b"")
            has_grown = old and old[4] == self.files[path][4] and old[1] < self.files[path][1] and tail.endswith(b"\n")
            return bool(old and has_grown and formats.read_at(full, old[1] - len(tail), len(tail)) == tail)
        if path in self._outlasting:
            return not names.is_model(path)
        head, was_closed = formats.read_at(full), names.series(path) in self._closed
        if is_model or names.is_temporary(path) or formats.is_zip(head) or formats.is_pickle(head):
            return False
        open_for = now - self.writing.get(path, now)
        if self._is_lines(path):
            return open_for > (_LONG_OPEN if was_closed or names.is_model(path) else QUIET / 2)
        return open_for > _LONG_OPEN and not (was_closed or names.is_model(path))

    def _is_lines(self, path: str) -> bool:
        return formats.is_text(formats.read_at(self._full(path))) and not path.endswith(".json")

    def _proves_frequent(self, path: str, old: Stamp | None, now: float) -> bool:
        """Whether it changes many times between one save and the next. That of another file may show here too."""
        key, is_model = names.series(path), names.is_model(path)
        count, at = self._streaks.get(key, (0, now))
        is_quick = now - at < QUIET and not is_model and (not old or old[1] < _SMALL)
        self._streaks[key] = (count + 1 if is_quick else 0, now)
        is_slow = is_model or (old and not is_quick)
        is_stream = not old and count > _CROWD
        if is_slow or is_stream or self.frequent or any(map(names.is_model, self.before)):
            for each in [each for each, (count, _) in self._streaks.items() if count > _OFTEN]:
                self._set_running(self.frequent, each)
        if is_model:
            self._streaks = {}
        elif not old and len(self.before) > _CROWD and not _is_in_a_saves_folder(path, self.before):
            self._set_running(self.frequent, f"{os.path.dirname(path)}/*")
        return self.is_running(path)

    def _set_running(self, kind: set[str], key: str) -> None:
        kind.add(key)
        self._streaks.pop(key, None)
        self.saves.forget(self.is_running)
        self.writing = {path: since for path, since in self.writing.items() if not self.is_running(path)}
        self.before = {path: stamp for path, stamp in self.before.items() if not self.is_running(path)}

    def is_whole(self, path: str) -> bool | None:
        """As its format shows, if it can."""
        if path not in self.files:
            return None
        if self._verdicts.get(path, (None,))[0] != self.files[path]:
            self._verdicts[path] = (self.files[path], formats.is_whole(self._full(path)))
        return self._verdicts[path][1]

    def is_short(self, path: str) -> bool:
        """Whether it is smaller than a whole one was. For a format that shows nothing, that is the only sign."""
        usual = self._sizes.get(names.series(path), int(names.is_model_file(path)))  # no model is empty
        if path not in self.files or self.files[path][1] >= usual * 0.99:
            return False
        is_one_write = 0 < self.files[path][1] < 4096 and formats.is_text(formats.read_at(self._full(path)))
        return not (is_one_write and usual < 4096) and not self.is_whole(path)

    def is_full_size(self, path: str) -> bool:
        return names.series(path) in self._sizes and not self.is_short(path)

    def _pending(self) -> list[str]:
        return [path for path in self.before if self.files.get(path) != self.committed.get(path)]

    def obstacle(self, now: float) -> str | None:
        """Why the latest save is not known to be over, while the command runs."""
        if self.writing:
            return f"`{min(self.writing)}` is being written"
        save, pending = self.saves.current, self._pending()
        if not pending:
            return None
        quiet = now - max(save.ended if save else self._removed_at, self._removed_at)
        if quiet < (self.saves.window(self.worked_at - save.ended) if save else QUIET):
            lacking = min(self.saves.required(), default="").replace("#", "N")
            return f"`{lacking}` has not been saved with the rest" if lacking else "a save is under way"
        if quiet < _LONG_OPEN and (behind := self._behind()):
            return f"`{behind}` has not been saved with the rest"
        if torn := [path for path in pending if self.is_whole(path) is False]:
            return f"`{min(torn)}` is incomplete"
        if quiet < _LONG_OPEN and (short := list(filter(self.is_short, pending))):
            return f"`{min(short)}` is shorter than before"
        if quiet < _LONG_OPEN and any(map(names.is_model, self.committed)) and not any(map(names.is_model, self.files)):
            return "the saved model has been removed"
        return None

    def _behind(self) -> str | None:
        """A file that is older than one which is written before it. This holds however many changes a look missed."""
        paths = [path for path in self.saves.rewritten_in_turn() if path in self.files]
        return next((b for a, b in zip(paths, paths[1:]) if self.files[b][2] < self.files[a][2]), None)

    def last_obstacle(self, now: float, suspects: set[str], *, chose_to_exit: bool, is_clean: bool) -> str | None:
        """The same, once the command has ended.

        `suspects` were open when it was signalled or killed. `is_clean`: it exited with status 0.
        """
        if cut := [path for path in self._pending() if self._is_cut(path, suspects)]:
            return f"`{min(cut)}` is incomplete"
        if not (why := self.obstacle(now)):
            return None
        if short := list(filter(self.is_short, self._pending())):
            return f"`{min(short)}` is shorter than before"
        if self._behind():
            return why
        if chose_to_exit:
            # A handler may save less than the loop does. It may also run late, and exit within the loop's next save.
            return why if self.saves.required() and not (is_clean and self.saves.is_out_of_turn()) else None
        return None if self.saves.current and self.saves.is_as_usual(now - self.saves.current.ended) else why

    def _is_cut(self, path: str, suspects: set[str]) -> bool:
        if path not in suspects or path not in self.files or self.is_whole(path) is not None:
            return self.is_whole(path) is False
        return names.is_model(path) or names.series(path) in self._sizes or not self._is_lines(path)

    def cut_running_files(self, suspects: set[str]) -> set[str]:
        changed = [path for path in self.uncommitted() & suspects if self.is_running(path) and not self.is_log(path)]
        return {path for path in changed if not self.is_whole(path)}

    def torn(self, suspects: set[str]) -> set[str]:
        """Of a save that is not known to be over."""
        return {path for path in self._pending() if self._is_cut(path, suspects) or self.is_short(path)}

    def unfinished(self, suspects: Iterable[str] = ()) -> set[str]:
        """What must stay as it was committed, so that the current save is left out and none is mixed with another."""
        if self._is_next_begun():
            return set(self.writing)
        in_doubt = (
            {*self.writing, *self.torn(set(suspects))}
            if suspects
            else {*self.writing, *filter(self.is_short, self.before)}
        )
        own = self._of_saves(self.before, self.before) | in_doubt
        own = own if self.can_undo() else own | self.since_last_commit()
        begun = {names.step_folder(path) for path in own if path in self.files and names.is_model(path)} - {None}
        own |= {path for path in self.uncommitted() if names.is_model(path) and names.step_folder(path) in begun}
        if any(names.is_model(path) and path not in own for path in self.files):  # so the older ones may stay removed
            return {path for path in own if path in self.files or not names.step_folder(path)}
        return own

    def _is_next_begun(self) -> bool:
        """Whether a whole save has been followed at once by the temporary file of the next."""
        is_temporary = bool(self.writing) and all(map(names.is_temporary, self.writing))
        closed = [path for path in self._pending() if path not in self.writing and path in self.files]
        return is_temporary and self.saves.is_back_to_back() and bool(closed) and self.saves.is_as_usual(0)

    def can_undo(self) -> bool:
        """Whether the current save has destroyed nothing that is needed and was never committed."""
        lost = [path for path, stamp in self.before.items() if self.committed.get(path) != stamp]
        has_other = any(names.is_model(path) and path not in self.before for path in self.files)
        if self._behind() and self.since_last_commit() - self.before.keys():
            return False
        return self._is_next_begun() or not any(path in self.files or not has_other for path in lost)

    def since_last_commit(self) -> set[str]:
        changed = [path for path in self.uncommitted() if not self.is_running(path)]
        saves = [save.paths for save in self.saves.all()]
        return self._of_saves(changed, [path for paths in saves if any(map(names.is_model, paths)) for path in paths])

    def _of_saves(self, paths: Iterable[str], saved: Iterable[str]) -> set[str]:
        """Less the results that were merely added. Each of those stands alone, and a log may say that it is done."""
        places, saved = set(map(_place, filter(names.is_model, saved))), set(saved)
        with_models = {path for path in paths if names.is_model(path) or (path in saved and _place(path) in places)}
        return with_models | {path for path in paths if path in self.committed or self.before.get(path)}

    def commit(self, taken: Stamps) -> None:
        self._sizes.update({names.series(path): stamp[1] for path, stamp in taken.items() - self.committed.items()})
        self.committed = taken
        self.before = {path: self.before[path] for path in self._pending()}


def _place(path: str) -> str:
    return names.step_folder(path) or os.path.dirname(path)


def _is_in_a_saves_folder(path: str, saved: Iterable[str]) -> bool:
    return bool(folder := names.step_folder(path)) and any(_place(p) == folder and names.is_model(p) for p in saved)
