"""What the file system under a site does, for `monkey provider check`."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from typing import Callable

from .. import files
from ..messages import FileSystem
from ..site.layout import Site, checked_name
from . import mounts, netfs

_TIMEOUT = 10.0


def describe(site: Site) -> FileSystem:
    _, kind, options = mounts.mount_of(site.path)
    is_networked, locks = kind == "virtiofs" or mounts.is_on_network(site.path), _reach_of_locks(kind, options)
    facts: FileSystem = {"type": kind, "is_networked": is_networked, "hard_links": True, "locks": locks}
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


def _reach_of_locks(kind: str, listed: str) -> str:
    options = set(listed.split(","))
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
