"""Which restored files the job has read. Linux tells; elsewhere it is not known."""

from __future__ import annotations

import contextlib
import os
import struct

from .. import files

_READ, _WRITTEN, _ONCE = 0x1 | 0x10, 0x2 | 0x8, 0x80000000  # a mapped file shows only as it is closed
_EVENT = struct.Struct("iIII")


class Reads:
    """Only the first use of each file counts, so one that is overwritten and then read back was not loaded."""

    def __init__(self, root: str, paths: list[str], held: contextlib.ExitStack) -> None:
        self._found: set[str] = set()
        self._watched: dict[int, str] = {}
        libc = files.linux_libc() if paths else None
        self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if libc else -1
        if libc and self._descriptor >= 0:
            import ctypes

            held.callback(os.close, self._descriptor)
            mask = ctypes.c_uint32(_READ | _WRITTEN | _ONCE)
            for path in paths:
                self._watched[libc.inotify_add_watch(self._descriptor, os.fsencode(f"{root}/{path}"), mask)] = path

    def so_far(self) -> set[str] | None:
        if not self._watched or -1 in self._watched:
            return None
        with contextlib.suppress(BlockingIOError):
            while events := os.read(self._descriptor, _EVENT.size * 4096):
                self._found.update(self._watched[n] for n, mask, _, _ in _EVENT.iter_unpack(events) if mask & _READ)
        return self._found
