"""Finds the logs that this attempt writes in its folder.

A file that was there at the start is not opened until it has changed: it is not this attempt's, and the runner watches
which of them the job itself reads.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import stat
from typing import Callable, Iterable, Iterator

from ... import files
from ...site.member import Member
from ...storage.listing import is_environment
from ...storage.snapshot import StatCache
from ..params.config_files import ConfigFile, is_config_file
from . import Log, recognising, tensorboard, trainer_state
from .tabular import Tabular
from .trainer_state import TrainerState, run_and_step

_DIGITS = re.compile(r"\d")
_MOST_FOLLOWED = 200
_MOST_TRIED = 5000
_NOT_THE_JOBS = {"wandb", "node_modules", "site-packages", "__pycache__", ".cache", ".git"}


class Folder:
    def __init__(self, member: Member, note: Callable[[str], None], offsets: dict[str, int]) -> None:
        """`offsets` are those of a runner that died."""
        self._member = member
        self._root = member.project
        self._note = note
        self._at_start: StatCache | None = None
        self._since = member.record.facts.get("started_at", 0) - 1
        self._tried: set[str] = set()
        self._logs: dict[str, Log] = {}
        self._followed = [0, 0]  # tables that are not named as logs, and those that are
        for path, offset in offsets.items():
            if path and not path.startswith("/") and not is_config_file(path):
                self._follow(path, offset)

    def begin(self, laid_out: StatCache) -> None:
        """Just before the command starts."""
        self._at_start = dict(laid_out)
        os.utime(self._member.record.path)
        self._since = os.stat(self._member.record.path).st_mtime  # by the file system's clock, which may not be ours

    def logs(self) -> list[Log]:
        for key, log in list(self._logs.items()):
            if isinstance(log, Tabular) and log.is_no_log:
                del self._logs[key]
        return list(self._logs.values())

    def search(self) -> Iterator[str]:
        for parent, folders, names in os.walk(self._member.outermost):
            folders[:] = [
                name for name in folders if name not in _NOT_THE_JOBS and not is_environment(f"{parent}/{name}")
            ]
            place = os.path.relpath(parent, self._root)
            yield from names if place == "." else (f"{place}/{name}" for name in names)

    def among(self, paths: Iterable[str]) -> list[str]:
        """Those that `search` would not leave out."""
        return [path for path in paths if _NOT_THE_JOBS.isdisjoint(path.split("/")[:-1])]

    def watch(self, paths: Iterable[str]) -> list[str]:
        """Follow those that this attempt has written, and return them, the oldest first."""
        wanted = (path for path in paths if path not in self._tried and self._is_wanted(path))
        written = sorted((time, path) for path in wanted if (time := self._written_at(path)))
        for _, path in written:
            self._follow(path, None)
        return [path for _, path in written]

    def _is_wanted(self, path: str) -> bool:
        name = os.path.basename(path)
        if tensorboard.is_event_file(name) or name in (trainer_state.NAME, "multirun.yaml") or is_config_file(path):
            return True
        # A runner that takes over from one that died cannot tell what a file held at the start.
        if self._at_start is None or not recognising.may_be_a_log(path) or _NOT_THE_JOBS.intersection(path.split("/")):
            return False
        return len(self._tried) < _MOST_TRIED or recognising.is_named_as_a_log(path)

    def _written_at(self, path: str) -> float | None:
        try:
            found = os.lstat(f"{self._root}/{path}")
        except OSError:
            return None
        before = (self._at_start or {}).get(path)
        if not stat.S_ISREG(found.st_mode) or (before and before[0][1:3] == (found.st_size, found.st_mtime_ns)):
            return None
        # What is unpacked or moved here keeps its age.
        return found.st_mtime if before or found.st_mtime >= self._since else None

    def _follow(self, path: str, offset: int | None) -> None:
        name = os.path.basename(path)
        if name == trainer_state.NAME:
            return self._follow_trainer(path)
        if tensorboard.is_event_file(name):
            self._logs[path] = tensorboard.EventFile(self._root, path, offset or 0, self._since - 1)
        elif is_config_file(path):
            self._logs[path] = ConfigFile(self._root, path, self._note)
        elif name != "multirun.yaml":
            self._follow_table(path, self._length_of_the_old(path) if offset is None else offset)
        self._tried.add(path)

    def _follow_table(self, path: str, offset: int) -> None:
        log, kind = Tabular(self._root, path, offset, self._note, self._has_failed), recognising.is_named_as_a_log(path)
        is_a_log = log.recognise(final=False)
        if self._followed[kind] < _MOST_FOLLOWED and not log.is_no_log:
            self._followed[kind] += 1
            self._logs[path] = log
        elif is_a_log:
            self._note(f"only {_MOST_FOLLOWED} of the job's CSV and JSON logs are read for metrics")

    def _follow_trainer(self, path: str) -> None:
        """Only a trainer's newest state is read, since it holds all that the others do."""
        run, step = run_and_step(path)
        log = self._logs.get(f"{run}/")
        if isinstance(log, TrainerState):
            log.path = path
            return
        states = (run_and_step(each) for each in self._at_start or () if each.endswith(trainer_state.NAME))
        inherited = max((old for folder, old in states if folder == run and old < step), default=-1)
        self._logs[f"{run}/"] = TrainerState(self._root, path, inherited, self._note)

    def _has_failed(self) -> bool:
        return bool(self._member.record.facts.get("ending", {}).get("code") != 0)

    def _length_of_the_old(self, path: str) -> int:
        """How much of the file is not this attempt's work: what it held at the start, or was copied or cloned with."""
        size = files.size_of(f"{self._root}/{path}")
        if before := (self._at_start or {}).get(path):
            return before[0][1] if size > before[0][1] and self._digest(path, before[0][1]) == before[1] else 0
        # A seeded script writes into `version_1` just what an earlier run wrote into `version_0`.
        given = {
            digest for other, digest in self._given.get(size, ()) if _DIGITS.sub("", other) != _DIGITS.sub("", path)
        }
        return size if (given and self._digest(path, size) in given) or self._is_cloned(path) else 0

    @functools.cached_property
    def _given(self) -> dict[int, list[tuple[str, str]]]:
        """By size, the path and digest of each table that was there at the start."""
        given: dict[int, list[tuple[str, str]]] = {}
        for path, (stamp, digest) in (self._at_start or {}).items():
            if recognising.may_be_a_log(path):
                given.setdefault(stamp[1], []).append((path, digest))
        return given

    def _is_cloned(self, path: str) -> bool:
        """Git writes its index after the files that it checks out."""
        folder = path
        while folder := os.path.dirname(folder):
            with contextlib.suppress(OSError):
                return os.path.getmtime(f"{self._root}/{path}") <= os.path.getmtime(f"{self._root}/{folder}/.git/index")
        return False

    def _digest(self, path: str, size: int) -> str:
        digest = hashlib.sha256()
        with contextlib.suppress(OSError), open(f"{self._root}/{path}", "rb") as file:
            while size > 0 and (chunk := file.read(min(size, files.CHUNK))):
                digest.update(chunk)
                size -= len(chunk)
        return digest.hexdigest()
