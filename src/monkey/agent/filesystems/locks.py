"""Locks that hold between hosts, even where `flock` is local to each.

`flock` settles things within a host, and ends with its holder. Between hosts, a taker first creates an empty file
beside the lock and then lists the folder, so of two takers at least one sees the other. A holder renews its file, and
one that is no longer renewed lapses.
"""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import socket
import threading
import time
from typing import ContextManager, Iterator

from .. import files

_SHARED, _ALONE = "shared", "alone"
_RENEWAL = 10.0
_LAPSE = {_SHARED: 600.0, _ALONE: 90.0}  # only clearing up waits for a sharer, but jobs wait for the other

_claims: set[_Claim] = set()  # this process's
os.register_at_fork(after_in_child=_claims.clear)


def held(path: str, *, across_hosts: bool, shared: bool = False, timeout: float | None = None) -> ContextManager[int]:
    """As `files.locked`. Gives the descriptor that has this host's lock."""
    return (_across_hosts if across_hosts else files.locked)(path, shared=shared, timeout=timeout)


def confirm() -> None:
    """Raise if this process has lost a lock, as one does that is suspended for long. Call it before a lasting step."""
    for claim in list(_claims):
        if abs(time.time() - claim.renewed_at) > 2 * _RENEWAL:
            try:
                claim.renew()
            except OSError as error:
                raise OSError(errno.ENOLCK, f"the lock on {claim.folder} lapsed while this host stood still") from error


@contextlib.contextmanager
def _across_hosts(path: str, *, shared: bool, timeout: float | None) -> Iterator[int]:
    deadline, pause = None if timeout is None else time.monotonic() + timeout, 0.02
    with files.locked(path, shared=shared, timeout=timeout) as descriptor:
        while True:
            with contextlib.closing(_Claim(path, _SHARED if shared else _ALONE)) as claim:
                if claim.is_granted():
                    claim.keep()
                    yield descriptor
                    return
            if deadline is not None and time.monotonic() >= deadline:
                raise files.Busy
            pause = min(1.0, pause * 1.5)
            time.sleep(pause * (0.5 + os.urandom(1)[0] / 255))  # or two that collided would do so again


class _Claim:
    def __init__(self, lock: str, kind: str) -> None:
        self.folder, name = os.path.split(lock)
        self.kind = kind
        self.host = socket.gethostname()
        self.prefix = f".{name}.held-"
        self.name = f"{self.prefix}{kind}-{files.unique_name()}-{self.host}"
        self.renewed_at = time.time()
        self._is_written = False
        self._closed = threading.Event()
        self._renewer: threading.Thread | None = None

    def renew(self) -> float:
        """Returns the time by the file system's clock."""
        path = f"{self.folder}/{self.name}"
        try:
            descriptor = os.open(path, os.O_WRONLY | (0 if self._is_written else os.O_CREAT), 0o600)
        except OSError as error:
            if self._is_written or not files.is_out_of_space(error):
                raise
            return time.time()  # a full disk must still give up its results, and be cleared
        try:
            if self._is_written:
                os.utime(descriptor)
            self._is_written, self.renewed_at = True, time.time()
            return os.fstat(descriptor).st_mtime
        finally:
            os.close(descriptor)

    def is_granted(self) -> bool:
        now = self.renew()
        for name in os.listdir(self.folder):
            if name.startswith(self.prefix) and name != self.name:
                kind, _, host = name[len(self.prefix) :].split("-", 2)
                if _ALONE not in (kind, self.kind):
                    continue
                # One of this host would have kept `flock` from being granted, if it lived.
                if host != self.host and now - _renewal_of(f"{self.folder}/{name}", now) < _LAPSE[kind]:
                    return False
                files.remove(f"{self.folder}/{name}")
        return True

    def keep(self) -> None:
        _claims.add(self)
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewer.start()

    def _keep_renewing(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are to wake the main thread
        while not self._closed.wait(_RENEWAL):
            with contextlib.suppress(OSError):
                self.renew()

    def close(self) -> None:
        _claims.discard(self)
        self._closed.set()
        if self._renewer and self._renewer.is_alive():
            self._renewer.join()  # the agent forks, and so may have no other thread
        with contextlib.suppress(OSError):
            os.unlink(f"{self.folder}/{self.name}")


def _renewal_of(path: str, now: float) -> float:
    """By opening it, since `stat` may answer from a cache. One that has just gone counts as fresh, for another try."""
    try:
        with open(path, "rb") as file:
            return os.fstat(file.fileno()).st_mtime
    except OSError:
        return now
