"""What a finished folder holds, so that a purge is noticed at the cost of one `stat` for each folder in it.

Removing a file moves its folder's ctime, which nothing can set back. Only a folder whose ctime has moved is listed.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import os
import time
from typing import TypedDict

from .. import files
from ..filesystems import netfs

VERSION = 1
_REMADE = "__pycache__"


class Inventory(TypedDict, total=False):
    size: int
    top: list[str]  # The names in the folder itself.
    folders: dict[str, int]  # The stamp of each folder below it.


def stamp_of(folder: str, *, afresh: bool = False) -> int:
    """Its ctime, or 0 if a change might yet leave that as it is: Lustre and others keep whole seconds."""
    if afresh:  # NFS answers `stat` from its cache, but asks the server as a folder is opened.
        os.close(os.open(folder, os.O_RDONLY))
    changed_ns = os.stat(folder).st_ctime_ns
    return changed_ns if changed_ns % 10**9 or time.time_ns() - changed_ns > 2 * 10**9 else 0


def take(root: str, note: str, size: int) -> None:
    """Write `note`, which says that `root` is finished and takes `size` bytes, and the names beside it."""
    names: dict[str, list[str]] = {}
    stamps: dict[str, int] = {}
    pending = ["."]
    while pending:
        folder = pending.pop()
        stamps[folder] = stamp_of(f"{root}/{folder}")
        entries = [entry for entry in os.scandir(f"{root}/{folder}") if entry.name != _REMADE]
        names[folder] = [entry.name for entry in entries]
        pending += [f"{folder}/{entry.name}" for entry in entries if entry.is_dir(follow_symlinks=False)]
    del stamps["."]  # which moves as `root` is renamed, or as the note is written into it
    files.write_json(f"{note}.names", names, durable=False)
    files.write_json(note, {"v": VERSION, "size": size, "top": names["."], "folders": stamps})


def read(note: str) -> Inventory | None:
    """None if it is absent, and empty if it dates from before there were inventories."""
    try:
        with netfs.open_existing(note) as file:
            found: Inventory = json.loads(file.read() or b"{}")
            return found
    except (OSError, ValueError):
        return None


def taken_at(note: str) -> float:
    """When the folder was finished, or 0 if a purge has taken the file that would tell."""
    return os.stat(f"{note}.names").st_mtime if netfs.exists(f"{note}.names") else 0


def has_its_folders(root: str, note: str) -> bool:
    return all(os.path.isdir(f"{root}/{folder}") for folder in (read(note) or {}).get("folders", ()))


def is_whole(root: str, note: str, deadline: float = math.inf, *, afresh: bool = False) -> bool:
    """Whether all that `root` held is still there, as far as can be seen by then. More may have been added."""
    if not (known := read(note)):
        return False
    stamps = known["folders"]
    try:
        if set(known["top"]).difference(os.listdir(root)):
            return False
        in_time = itertools.takewhile(lambda _: time.monotonic() < deadline, stamps)
        found = {folder: stamp_of(f"{root}/{folder}", afresh=afresh) for folder in in_time}
        if not (moved := {folder: stamp for folder, stamp in found.items() if not stamp or stamp != stamps[folder]}):
            return True
        with netfs.open_existing(f"{note}.names") as file:
            names = json.load(file)
        if any(set(names[folder]).difference(os.listdir(f"{root}/{folder}")) for folder in moved):
            return False
    except (OSError, ValueError, KeyError):
        return False
    with contextlib.suppress(OSError):
        files.write_json(note, {**known, "folders": {**stamps, **moved}})
    return True
