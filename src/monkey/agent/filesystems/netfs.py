"""Sees what another node wrote, on a file system that caches sizes, names and absences for up to a minute.

Three things reach the server on all of them: listing a folder, creating a name exclusively, and a first look-up.
All else may be answered from a cache. Some of these calls list a whole folder, so keep them for where it matters.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from typing import IO, Callable, TypeVar

T = TypeVar("T")

LONGEST_LAG = 180.0  # three times what NFS caches anything for by default
_OF_A_STALE_CACHE = (errno.ENOENT, errno.EEXIST, errno.ESTALE)


def refresh(path: str) -> bool:
    """Have this node forget what it has cached about a path, and say whether that exists."""
    folder, name = os.path.split(os.path.abspath(path))
    try:
        return _look_again(folder, name)
    except OSError:
        with contextlib.suppress(OSError):
            return bool(name) and refresh(folder) and _look_again(folder, name)
    return False


def _look_again(folder: str, name: str) -> bool:
    with os.scandir(folder) as entries:  # this is enough for NFS
        is_there = any(entry.name == name for entry in entries)
        _look_up_afresh(folder, name)
    return is_there


def _look_up_afresh(folder: str, name: str) -> None:
    """FUSE does so before it creates a name. This creates nothing, as a folder can't be linked."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.link(folder, f"{folder}/{name}")


def refresh_tree(folder: str) -> None:
    """Have this node forget what it has cached of all below a folder, less environments and git's own files."""
    try:
        with os.scandir(folder) as listed:
            entries = list(listed)
    except OSError:
        return
    if any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
        return
    for entry in entries:
        _look_up_afresh(folder, entry.name)
        with contextlib.suppress(OSError):
            if entry.is_file(follow_symlinks=False):
                _size_once_open(entry.path)
            elif entry.is_dir(follow_symlinks=False) and entry.name not in (".git", "__pycache__"):
                refresh_tree(entry.path)


def exists(path: str) -> bool:
    """As `os.path.lexists`, but an absence is not taken from a cache."""
    return os.path.lexists(path) or refresh(path)


def retry(use: Callable[[], T], path: str) -> T:
    """Call `use`, and once more if it may have failed only on what this node had cached about `path`."""
    try:
        return use()
    except OSError as error:
        if error.errno not in _OF_A_STALE_CACHE:
            raise
    refresh(path)
    return use()


def open_existing(path: str) -> IO[bytes]:
    """Open for reading a file that is known to have been written."""
    return retry(lambda: open(path, "rb"), path)


def open_or_create(path: str, flags: int) -> int:
    return retry(lambda: os.open(path, flags | os.O_CREAT, 0o600), path)


def make_folders(path: str, mode: int = 0o777) -> None:
    """`os.makedirs` fails if another node has made one of them since this one found it absent."""
    try:
        _make_folder(path, mode)
    except FileNotFoundError:
        make_folders(os.path.dirname(os.path.abspath(path)))
        _make_folder(path, mode)


def _make_folder(path: str, mode: int) -> None:
    try:
        os.mkdir(path, mode)
    except OSError as error:
        if isinstance(error, FileExistsError) and not os.path.isdir(path):
            refresh(path)
        if not os.path.isdir(path):
            raise


def size_of(path: str, expected: int = 0) -> int:
    """A file's size, or 0 if it is absent. The server is asked again if it is less than `expected`."""
    size = _size_once_open(path)
    return _size_once_open(path) if size < expected and refresh(path) else size


def _size_once_open(path: str) -> int:
    """NFS answers `stat` from its cache, but checks a file as it is opened."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return 0
    try:
        return os.fstat(descriptor).st_size
    finally:
        os.close(descriptor)
