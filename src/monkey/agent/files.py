"""File operations that survive a crash, and locks that end with their holder."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import functools
import json
import os
import stat
import sys
import time
from typing import Any, Callable, Iterator

from .filesystems import netfs

CHUNK = 1 << 20
_FICLONE = 0x40049409
_SMALL = 1 << 16
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)  # the last is what Cray's DVS says
_F_FULLFSYNC = 51
_SYNCS_AT_ONCE = 16


def unique_name() -> str:
    return os.urandom(10).hex()


def is_out_of_space(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def sync(descriptor: int) -> None:
    """Put a file on the disk. On macOS, `fsync` only hands it to the drive's cache."""
    if sys.platform == "darwin":
        with contextlib.suppress(OSError):  # network volumes have no such call
            fcntl.fcntl(descriptor, _F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_path(path: str, how: Callable[[int], None] = sync) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        how(descriptor)
    finally:
        os.close(descriptor)


@functools.lru_cache(maxsize=None)
def linux_libc() -> Any:
    """For the calls that only Linux has. None elsewhere, or in a Python built without ctypes."""
    try:
        import ctypes
    except ImportError:
        return None
    return ctypes.CDLL(None) if sys.platform == "linux" else None


def start_writing_out(path: str) -> None:
    """Have the disk work on a file while the next is hashed, so that the sync after them has little left to do."""
    if libc := linux_libc():
        import ctypes

        descriptor, write_only = os.open(path, os.O_RDONLY), 2
        libc.sync_file_range(descriptor, ctypes.c_int64(0), ctypes.c_int64(0), write_only)
        os.close(descriptor)


def sync_paths(paths: list[str]) -> None:
    """Make files or folders of one file system durable, and nobody else's.

    A disk serves syncs that wait together with one flush, and the last one empties its cache for all of them.
    """

    def hand_over(share: list[str]) -> None:
        for path in share:
            sync_path(path, os.fsync)

    if len(paths) <= _SYNCS_AT_ONCE:
        hand_over(paths[:-1])
    else:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
            list(pool.map(hand_over, (paths[first:-1:_SYNCS_AT_ONCE] for first in range(_SYNCS_AT_ONCE))))
    for path in paths[-1:]:
        sync_path(path)


def sync_folder(folder: str) -> None:
    """Make a folder and all that is below it durable."""
    below = [f"{parent}/{name}" for parent, folders, names in os.walk(folder) for name in (*folders, *names)]
    plain = [path for path in below if stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFREG, stat.S_IFDIR)]
    sync_paths([*(path for path in plain if os.access(path, os.R_OK)), folder])


def write_atomically(path: str, data: bytes, *, durable: bool = True, mode: int = 0o600) -> None:
    temporary = os.path.join(os.path.dirname(path), f".{unique_name()}.tmp")
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                sync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        remove(temporary)
        raise
    if durable:
        sync_path(os.path.dirname(path))


def write_json(path: str, value: Any, *, durable: bool = True) -> None:
    write_atomically(path, json.dumps(value).encode(), durable=durable)


def read_json(path: str) -> Any:
    """The value in a file, or None if it is absent or was cut short by a power failure."""
    try:
        with open(path, "rb") as file:
            return json.load(file)
    except (FileNotFoundError, ValueError):
        return None


def names_in(folder: str) -> list[str]:
    """The entries of a folder that may not exist, less those being written."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except FileNotFoundError:
        return []


def size_of(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def last_text(path: str, size: int) -> str:
    """The last `size` bytes of a log, or nothing if it cannot be read."""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - size))
            return file.read(size).decode(errors="replace")
    except OSError:
        return ""


def made_at(path: str) -> int | None:
    """When a file was created, in nanoseconds, if this system tells."""
    libc = linux_libc()
    if not hasattr(libc, "statx"):
        with contextlib.suppress(OSError, AttributeError):
            return int(os.lstat(path).st_birthtime * 1e9)  # type: ignore[attr-defined,unused-ignore]
        return None
    import ctypes
    import struct

    found, here, birth = ctypes.create_string_buffer(256), -100, 0x800
    if libc.statx(here, os.fsencode(path), 0, birth, found) or not struct.unpack_from("I", found)[0] & birth:
        return None
    seconds, nanoseconds = struct.unpack_from("qI", found, 80)
    return int(seconds * 10**9 + nanoseconds)


def disk_use(folder: str, seen: set[int] | None = None) -> int:
    """A file with several names counts once, and not at all if its inode was `seen` in another folder."""
    total, seen = 0, set() if seen is None else seen
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                found = os.lstat(f"{parent}/{name}")
                total += 0 if found.st_ino in seen else found.st_size
                seen.update([found.st_ino] if found.st_nlink > 1 else ())
    return total


def copy_file(source: str, target: str) -> None:
    """Copy content into a new file, sharing blocks where the file system can."""
    reader = netfs.retry(lambda: os.open(source, os.O_RDONLY), source)
    try:  # File objects would cost more than the copy of a small file does.
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            if len(head := os.read(reader, _SMALL + 1)) <= _SMALL and not os.read(reader, 1):
                while head:
                    head = head[os.write(writer, head) :]
                return
            if sys.platform == "linux":
                with contextlib.suppress(OSError):
                    fcntl.ioctl(writer, _FICLONE, reader)
                    return
        finally:
            os.close(writer)
    finally:
        os.close(reader)
    import shutil

    shutil.copyfile(source, target)


def open_up(folder: str) -> None:
    """Give the owner back the rights to everything in a folder, which a job may have taken away."""
    os.chmod(folder, 0o700)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            open_up(entry.path)
        elif entry.is_file(follow_symlinks=False) and not entry.stat().st_mode & stat.S_IRUSR:
            os.chmod(entry.path, entry.stat().st_mode | stat.S_IRUSR)


def remove(path: str) -> None:
    """Remove whatever is at a path, read-only folders included. Links are not followed."""
    try:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        import shutil

        try:
            shutil.rmtree(path)
        except PermissionError:
            open_up(path)
            shutil.rmtree(path)
    except FileNotFoundError:
        pass


class Busy(Exception):
    """Someone else holds the lock."""


@contextlib.contextmanager
def locked(path: str, *, shared: bool = False, timeout: float | None = None) -> Iterator[int]:
    """Hold a lock file, waiting for ever or for `timeout` seconds."""
    descriptor = netfs.open_or_create(path, os.O_RDWR)
    try:
        try:
            take_lock(descriptor, shared=shared, timeout=timeout)
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            os.dup2(stand_in := _stand_in_for(path), descriptor, inheritable=False)
            os.close(stand_in)
            take_lock(descriptor, shared=shared, timeout=timeout)
        try:
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if a child inherited it
    finally:
        os.close(descriptor)


def _stand_in_for(path: str) -> int:
    """A lock file on this host's own disk, for one on a file system that has no flock."""
    import hashlib

    name = hashlib.sha256(os.fsencode(path)).hexdigest()[:24]
    return os.open(f"/tmp/.monkey-{os.getuid()}-{name}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def take_lock(descriptor: int, *, shared: bool = False, timeout: float | None = None) -> None:
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if timeout is None:
        fcntl.flock(descriptor, kind)
        return
    deadline = time.monotonic() + timeout
    while True:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise Busy from None
            time.sleep(0.01)
