"""Whether a site still has the snapshots that an order names. Others may have purged any of their files."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import time

from .. import files
from ..filesystems import netfs
from ..site.layout import Site
from ..site.order import Order
from ..storage.manifest import EMPTY
from . import downloads
from .datasets import Datasets

_CHECK_TIME = 0.25  # seconds for each snapshot; the agent must go on answering, and the runner finds what is missed


def lacking(site: Site, order: Order) -> list[str]:
    """Those that must be sent. The caller holds the store's lock."""
    _note_use(site, order)
    check, data = _is_usable_for_a_sweep if order.sweep else _is_usable, set(order.data.values())
    # An engine's orders are taken in a process of their own, which may take its time.
    return [each for each in order.snapshots() if not check(site, each, each in data, bool(order.engine))]


def _is_usable(site: Site, digest: str, is_data: bool, has_time: bool) -> bool:
    if site.is_remote and digest != EMPTY and not netfs.refresh(site.store.tree_path(digest)):
        return False
    deadline = math.inf if has_time else time.monotonic() + _CHECK_TIME
    return Datasets(site).can_provide(digest, deadline) if is_data else site.store.is_whole(digest, deadline)


_is_usable_for_a_sweep = functools.lru_cache(64)(_is_usable)  # a thousand trials come in one request


def _note_use(site: Site, order: Order) -> None:
    """At home they are the jobs' history, and no cache."""
    now = time.time()
    for digest in order.snapshots() if site.is_remote else ():
        with contextlib.suppress(OSError):  # on a full disk
            try:
                os.utime(f"{site.used}/{digest}", (now, now))
            except FileNotFoundError:
                netfs.make_folders(site.used)
                os.close(netfs.open_or_create(f"{site.used}/{digest}", os.O_WRONLY))
                os.utime(f"{site.used}/{digest}", (now, now))


def has_checkpoint(site: Site, order: Order) -> bool:
    """The caller holds the lock of the job's checkpoints."""
    store, digest = site.checkpoints(order.job).store, order.checkpoint or EMPTY
    return (digest == EMPTY or netfs.refresh(store.tree_path(digest))) and store.is_whole(digest)


def were_purged(site: Site, order: Order, error: BaseException) -> bool:
    """Whether a runner failed on a file that the core had sent. If so, the job's next launch is sent it again."""
    path = str(getattr(error, "filename", ""))
    stores = (site.store, site.checkpoints(order.job).store)
    folders = tuple(f"{store.path}/{kind}/" for store in stores for kind in ("blobs", "trees"))
    if not (
        isinstance(error, FileNotFoundError)
        and (path.startswith(folders) or path == site.launch(order.launch).private_file)
    ):
        return False
    with contextlib.suppress(OSError, files.Busy), site.store.lock():
        for digest in [*order.snapshots(), *downloads.snapshots_for(site, order)]:
            site.store.forget_damaged(digest)
    return True
