"""Which of a job's files have changed, as Linux tells it, so that a job that writes nothing is not searched.

On a shared file system every search is work for a server that the whole cluster uses. The kernel does not tell of
other nodes' writes, or of those to a mapped file, so now and then everything counts as changed.
"""

from __future__ import annotations

import contextlib
import os
import struct
import threading
import time

from .. import files

_WRITTEN, _ATTRIBUTES, _CLOSED, _LEFT, _ARRIVED, _MADE, _REMOVED = 0x2, 0x4, 0x8, 0x40, 0x80, 0x100, 0x200
_ANY_CHANGE = _WRITTEN | _ATTRIBUTES | _CLOSED | _LEFT | _ARRIVED | _MADE | _REMOVED
_NO_LONGER_WATCHED, _OF_A_FOLDER = 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")  # the watch, what happened, a cookie, and the length of the name that follows

_MOST_FOLDERS = 2000  # a user may have only 8,192 watches
_MOST_EVENTS = 1 << 16  # bytes of them at once; a job that makes more is cheaper to search
_MOST_UNTAKEN = 10_000
_WORTH_WATCHING = 1.0  # seconds of a job, since ending a watch takes as long as a trivial job does
_TRY_AGAIN = 60.0
_LEAST_BETWEEN_SEARCHES, _SECONDS_TO_AN_ENTRY = 120.0, 30.0


class _Unwatchable(Exception):
    """This system can't tell of every change, or it would cost more than searching."""


class Feed:
    """One reader's share of the news."""

    def __init__(self, changes: Changes, folder: str) -> None:
        self._prefix = f"{folder}/"
        self.paths: set[str] | None = None
        self._changes = changes

    def take(self) -> set[str] | None:
        """The paths that have changed since the last call, as seen from its folder. None if any may have."""
        with self._changes.lock:
            is_known = self._changes.catch_up()
            paths, self.paths = self.paths, set() if is_known else None
        return paths

    def has_news(self) -> bool:
        return self.take() != set()

    def add(self, path: str) -> None:
        if self.paths is not None:
            is_below = path.startswith(self._prefix)
            self.paths.add(path[len(self._prefix) :] if is_below else os.path.relpath(path, self._prefix))
            self.paths = self.paths if len(self.paths) < _MOST_UNTAKEN else None


class Changes:
    """Watches a folder and all below it, less environments, for several threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._feeds: list[tuple[Feed, str]] = []
        self._top = ""
        self._descriptor: int | None = None
        self._folders: dict[int, str] = {}  # by watch
        self._entries = 0
        self._next_try = float("inf")
        self._searched_at = 0.0

    def feed(self, folder: str, within: str | None = None) -> Feed:
        """Of the changes in `folder`, or else in all of `within`."""
        with self.lock:
            self._feeds.append((Feed(self, folder), f"{within or folder}/"))
            return self._feeds[-1][0]

    def watch(self, folder: str) -> None:
        """The command has started."""
        self._top, self._next_try = folder, time.monotonic() + _WORTH_WATCHING

    def close(self) -> None:
        with self.lock:
            self._stop(float("inf"))

    def catch_up(self) -> bool:
        """Pass the kernel's news to the feeds. Returns whether changes from now on will be told of."""
        now = time.monotonic()
        try:
            if self._descriptor is not None:
                self._read_events(self._descriptor)
            elif now >= self._next_try:
                self._start()
        except _Unwatchable:
            self._stop(now + _TRY_AGAIN)
        if now - self._searched_at > max(_LEAST_BETWEEN_SEARCHES, _SECONDS_TO_AN_ENTRY * self._entries):
            self._lose_track()
        return self._descriptor is not None

    def _start(self) -> None:
        libc = files.linux_libc()
        if not libc or (descriptor := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
            raise _Unwatchable
        self._descriptor, self._entries = descriptor, 0
        self._lose_track()
        self._add(self._top)

    def _stop(self, until: float) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._folders, self._next_try = None, {}, until
        self._lose_track()

    def _lose_track(self) -> None:
        self._searched_at = time.monotonic()
        for feed, _ in self._feeds:
            feed.paths = None

    def _add(self, top: str) -> None:
        """Each folder is watched before it is listed, so that nothing made in it meanwhile is missed."""
        pending = [top]
        while pending:
            folder = pending.pop()
            watch = files.linux_libc().inotify_add_watch(self._descriptor, os.fsencode(folder), _ANY_CHANGE)
            try:
                entries = {entry.path: entry.is_dir(follow_symlinks=False) for entry in os.scandir(folder)}
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                raise _Unwatchable from None
            if watch < 0 or len(self._folders) >= _MOST_FOLDERS:
                raise _Unwatchable
            self._folders[watch] = folder
            if f"{folder}/pyvenv.cfg" not in entries and f"{folder}/conda-meta" not in entries:
                self._entries += len(entries)
                pending += [path for path, is_folder in entries.items() if is_folder]
                for path in entries:
                    self._tell(path)

    def _read_events(self, descriptor: int) -> None:
        events, offset = b"", 0
        with contextlib.suppress(BlockingIOError):
            events = os.read(descriptor, 2 * _MOST_EVENTS)
        if len(events) > _MOST_EVENTS:  # the kernel drops none before it has queued far more
            raise _Unwatchable
        while offset < len(events):
            watch, what, _, length = _EVENT.unpack_from(events, offset)
            offset += _EVENT.size + length
            name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
            if watch < 0:
                raise _Unwatchable
            if what & _NO_LONGER_WATCHED:
                self._folders.pop(watch, None)
            elif name and watch in self._folders:
                self._tell(path := f"{self._folders[watch]}/{name}")
                if what & _OF_A_FOLDER and what & (_MADE | _ARRIVED):
                    self._add(path)

    def _tell(self, path: str) -> None:
        for feed, within in self._feeds:
            if path.startswith(within):
                feed.add(path)
