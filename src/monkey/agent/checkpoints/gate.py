"""Holds a job up as it opens a file to write over it. Only Linux can, with a lease on the file."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import sys
import time

_TRYING = 0.2
_LONGEST_HOLD = 3.0


class Gate:
    """A job that saves back to back leaves only microseconds in which its files are whole. This prolongs them."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._reached_at: float | None = None

    def keep_shut(self, path: str) -> None:
        """Call it again and again. A job that has waited there in vain is let through."""
        if sys.platform != "linux":
            return
        if self._descriptor is None:
            with contextlib.suppress(OSError):  # the file has gone, or its file system has no leases
                self._shut(path)
        elif fcntl.fcntl(self._descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK:
            self._reached_at = self._reached_at or time.monotonic()
            if time.monotonic() - self._reached_at > _LONGEST_HOLD:
                self.open()

    def _shut(self, path: str) -> None:
        with contextlib.ExitStack() as unless_leased:
            descriptor, deadline = os.open(path, os.O_RDONLY | os.O_NONBLOCK), time.monotonic() + _TRYING
            unless_leased.callback(os.close, descriptor)
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the usual SIGIO would end this process
            while self._descriptor is None and time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):  # it is open for writing
                    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                    self._descriptor = descriptor
                    unless_leased.pop_all()

    def open(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = self._reached_at = None
