"""What the file system under a site does, for `monkey provider check`."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import time
from typing import Any, Callable

from .. import files
from ..site.layout import Site, checked_name
from . import netfs

_NETWORKED = re.compile(r"nfs\d?|lustre|gpfs|beegfs|ceph|cifs|smb\w*|afs|panfs|wekafs|dvs|9p|virtiofs|fuse(\..*)?")
_TIMEOUT = 10.0


def describe(site: Site) -> dict[str, Any]:
    """`locks` is how far `flock` reaches: `none`, `node`, `all`, or `unknown` without a trial from two hosts."""
    kind, options = _mount_of(site.path)
    facts = {"type": kind, "is_networked": bool(_NETWORKED.fullmatch(kind)), "hard_links": True}
    facts["locks"] = _reach_of_locks(kind, options)
    path = f"{site.host_folder}/.probe-{files.unique_name()}"
    with contextlib.suppress(OSError), open(path, "xb") as file:  # a full disk tells nothing
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            facts["locks"] = "none"
        try:
            os.link(path, f"{path}.link")
        except OSError as error:
            facts["hard_links"] = files.is_out_of_space(error)
    for each in (path, f"{path}.link"):
        with contextlib.suppress(OSError):
            os.unlink(each)
    return facts


def _mount_of(path: str) -> tuple[str, set[str]]:
    """Its type and options, where Linux tells."""
    found: tuple[str, set[str]] = ("", set())
    longest = -1
    with contextlib.suppress(OSError, ValueError), open("/proc/mounts", errors="surrogateescape") as mounts:
        for _, point, kind, options, *_ in map(str.split, mounts):
            point = re.sub(r"\\(\d{3})", lambda match: chr(int(match[1], 8)), point).rstrip("/")
            if f"{path}/".startswith(f"{point}/") and len(point) >= longest:
                found, longest = (kind, set(options.split(","))), len(point)
    return found


def _reach_of_locks(kind: str, options: set[str]) -> str:
    if kind == "gpfs" or options & {"localflock", "nolock", "local_lock=flock", "local_lock=all"}:
        return "node"
    return "all" if kind in ("nfs", "nfs4", "ceph") or (kind == "lustre" and "flock" in options) else "unknown"


def hold_lock(site: Site, name: str) -> None:
    """Until another host has tried to take it too."""
    path = f"{site.path}/.probe-{checked_name(name)}"
    try:
        with files.locked(f"{path}.draft"):
            os.rename(f"{path}.draft", path)
            _wait_until(lambda: not netfs.refresh(path))
    finally:
        files.remove(path)


def try_lock(site: Site, name: str) -> str:
    """How far the lock that `hold_lock` has on another host reaches."""
    path = f"{site.path}/.probe-{checked_name(name)}"
    if not _wait_until(lambda: netfs.refresh(path)):
        return "unknown"
    try:
        with files.locked(path, timeout=0):
            return "node"
    except files.Busy:
        return "all"
    finally:
        files.remove(path)


def _wait_until(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
