"""What is in a folder right now, as cheap stamps that change whenever a file does."""

from __future__ import annotations

import contextlib
import operator
import os
import stat
from typing import Callable, Dict, Iterator, Tuple, Union

from .manifest import check_depth

# Mode, size, mtime, ctime and inode. No program can set ctime, so it shows an edit that keeps size and mtime.
Stamp = Tuple[int, int, int, int, int]
Listing = Dict[str, Union[Stamp, "Listing"]]
Skip = Callable[[str, "os.DirEntry[str]"], bool]


_ONLY_AS_A_PLACE = getattr(os, "O_PATH", os.O_RDONLY)  # a file may be readable in a folder that is not

stamp_of: Callable[[os.stat_result], Stamp] = operator.attrgetter(
    "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino"
)


def is_storable(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def list_folder(folder: str, skip: Skip | None = None, prefix: str = "") -> Listing:
    """Files, links and folders, less sockets, devices and whatever vanishes meanwhile."""
    check_depth(prefix)
    listing: Listing = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if skip and skip(prefix + entry.name, entry):
                continue
            try:
                if entry.is_dir(follow_symlinks=False):
                    listing[entry.name] = list_folder(entry.path, skip, f"{prefix}{entry.name}/")
                else:
                    found = entry.stat(follow_symlinks=False)
                    if is_storable(found.st_mode):
                        listing[entry.name] = stamp_of(found)
            except FileNotFoundError:
                continue
    return listing


def stamp_names(folder: str, names: list[str]) -> dict[str, Stamp]:
    """The quickest way through many entries of one folder. Those that have vanished are left out."""
    descriptor = os.open(folder, _ONLY_AS_A_PLACE)
    try:
        with contextlib.suppress(FileNotFoundError):
            return {name: stamp_of(os.lstat(name, dir_fd=descriptor)) for name in names}
        found = {}
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                found[name] = stamp_of(os.lstat(name, dir_fd=descriptor))
        return found
    finally:
        os.close(descriptor)


def list_paths(root: str, paths: list[str]) -> Listing:
    """A listing of `root` that holds only these paths. A path that is itself a link is followed."""
    listing: Listing = {}
    for path in paths:
        full = os.path.join(root, path)
        if os.path.isdir(full):
            insert(listing, path, list_folder(full))
        elif os.path.isfile(full):
            insert(listing, path, stamp_of(os.stat(full)))
    return listing


def insert(listing: Listing, path: str, value: Stamp | Listing) -> None:
    *folders, name = path.split("/")
    for folder in folders:
        below = listing.get(folder)
        if not isinstance(below, dict):
            below = listing[folder] = {}
        listing = below
    listing[name] = value


def stamps(listing: Listing, prefix: str = "") -> Iterator[tuple[str, Stamp]]:
    for name, value in listing.items():
        if isinstance(value, dict):
            yield from stamps(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value


def empty_folders(listing: Listing, prefix: str = "") -> Iterator[str]:
    for name, value in listing.items():
        if isinstance(value, dict):
            yield from empty_folders(value, f"{prefix}{name}/") if value else [prefix + name]


def pruned(listing: Listing, is_left_out: Callable[[str, Stamp], bool] = lambda *_: False, prefix: str = "") -> Listing:
    """Less the files whose path and stamp are left out, and less every folder that then holds no file."""
    kept: Listing = {}
    for name, value in listing.items():
        if isinstance(value, dict):
            if below := pruned(value, is_left_out, f"{prefix}{name}/"):
                kept[name] = below
        elif not is_left_out(prefix + name, value):
            kept[name] = value
    return kept


def listed_size(listing: Listing) -> int:
    return sum(listed_size(value) if isinstance(value, dict) else value[1] for value in listing.values())


def is_environment(folder: str) -> bool:
    return any(os.access(f"{folder}/{sign}", os.F_OK) for sign in ("pyvenv.cfg", "conda-meta"))
