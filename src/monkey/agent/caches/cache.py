"""What a site keeps only to save time, and which of it must go so that it stays within bounds."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from typing import NamedTuple

from .. import files
from ..site.layout import Site
from ..storage import trees
from . import downloads, inventory
from .datasets import Datasets
from .needed import Needed

INPUT, DOWNLOAD, LAYOUT, ENVIRONMENT = "input", "download", "layout", "environment"
LIFE = 14 * 86400
_LEAST_FREE, _AMPLY_FREE = 32 << 20, 1 << 30


class Item(NamedTuple):
    kind: str
    path: str  # of its note, or of an environment's folder
    used_at: float
    is_needed: bool
    snapshot: str = ""


def items(site: Site, needed: Needed) -> list[Item]:
    """The most lately used first."""

    envs = f"{site.path}/envs"
    stored = [(INPUT, f"{site.used}/{digest}", digest) for digest in files.names_in(site.used)]
    stored += [(DOWNLOAD, note, digest) for note, digest in downloads.notes(site).items()]
    found = [Item(kind, note, _time_of(note), each in needed.snapshots, each) for kind, note, each in stored]
    layouts = Datasets(site).notes().items()
    found += [Item(LAYOUT, note, _time_of(note), each in needed.layouts, each) for note, each in layouts]
    for name in (name for name in files.names_in(envs) if "." not in name):
        found.append(Item(ENVIRONMENT, f"{envs}/{name}", _time_of(f"{envs}/{name}/ready"), name in needed.environments))
    # A layout needs its snapshot, and is quicker to make again, so it is the first of the two to go.
    latest = {item.snapshot: item.used_at for item in sorted(found, key=lambda item: item.used_at) if item.snapshot}
    return sorted(
        found, key=lambda item: (not item.is_needed, -latest.get(item.snapshot, item.used_at), item.kind == LAYOUT)
    )


def is_short_of_room(site: Site, wanted: int) -> bool:
    disk = shutil.disk_usage(site.path)
    return disk.free < _reserve(disk.total) + wanted


def _reserve(disk_size: int) -> int:
    return max(_LEAST_FREE, min(_AMPLY_FREE, disk_size // 20))


def surplus(site: Site, found: list[Item], limit: int | None, wanted: int = 0) -> list[Item]:
    """Those to remove, so that `wanted` more bytes fit.

    With no `limit`, caches may take half of the room that they and the free disk have.
    """
    now, disk = time.time(), shutil.disk_usage(site.path)
    stale = [item for item in found if not item.is_needed and item.used_at < now - LIFE]
    found = [item for item in found if item.is_needed or item.used_at >= now - LIFE]
    reserve = _reserve(disk.total) + wanted

    def budget(total: int) -> int:
        room = total + disk.free
        return min(room - reserve, room // 2 if limit is None else limit)

    at_most = sum(_whole_size(site, item) for item in found)
    if at_most <= budget(at_most):
        return stale
    sized = list(zip(found, sizes(site, found)))
    left = budget(sum(size for _, size in sized))
    # Unless the disk or the user says otherwise, what the last job used stays, or every job would start from nothing.
    spares_newest = limit is None and disk.free >= reserve
    newest = {item.kind: item.used_at for item in sorted(found, key=lambda item: item.used_at)}
    for item, size in sized:
        left -= size
        if left < 0 and not item.is_needed and not (spares_newest and item.used_at == newest[item.kind]):
            stale.append(item)
    return stale


def sizes(site: Site, found: list[Item]) -> list[int]:
    """What each takes beyond those before it, since versions of a snapshot share their files."""
    stored, laid_out = trees.Tally(site.store), trees.Tally(site.store)
    return [
        (laid_out if item.kind == LAYOUT else stored).add(item.snapshot)
        if item.snapshot and site.store.has_tree(item.snapshot)
        else _whole_size(site, item)
        for item in found
    ]


def _whole_size(site: Site, item: Item) -> int:
    with contextlib.suppress(OSError):
        if item.kind in (INPUT, DOWNLOAD):
            return trees.total_size(site.store, item.snapshot)
        folder, note = (item.path, f"{item.path}/ready") if item.kind == ENVIRONMENT else Datasets.paths_of(item.path)
        known = inventory.read(note)
        return int(known["size"]) if known else files.disk_use(folder)
    return 0


def discard(site: Site, doomed: list[Item]) -> None:
    """Quickly, into the site's trash. The caller holds the store's lock alone."""
    for item in doomed:
        if item.kind == ENVIRONMENT:
            with contextlib.suppress(files.Busy), contextlib.ExitStack() as held:
                if os.path.exists(f"{item.path}.use"):  # a job that an earlier version started holds only this
                    held.enter_context(files.locked(f"{item.path}.use", timeout=0))
                site.throw_away(item.path)
        elif item.kind == LAYOUT:
            Datasets(site).discard(item.path)
        else:
            files.remove(item.path)


def _time_of(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0
