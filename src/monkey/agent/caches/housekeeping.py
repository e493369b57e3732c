"""Giving a site's disk back: all that can go when the user asks, and otherwise only what is not an only copy."""

from __future__ import annotations

import contextlib
import glob
import os
import time
from typing import Collection, Iterable

from .. import files
from ..folder import spare
from ..messages import Tidied, TidyPlan
from ..site.layout import Site
from . import cache, downloads
from .datasets import Datasets
from .needed import Needed

_DAY = 86400
_MARKER_LIFE = 30 * _DAY
TIMEOUT = 30
_BRIEF_TIMEOUT = 1


def collect_garbage(
    site: Site, snapshots: Iterable[str], jobs: set[str], *, caches: bool, unfinished: Collection[str] = ()
) -> int:
    """Remove all that neither the core nor a launch needs, and return the bytes freed.

    The caller holds the store's lock alone. `jobs` are those whose logs and checkpoints stay.
    With `caches`, idle environments and downloads go too, however lately they were used.
    """
    for launch in site.launches():  # of a job that was removed by force; it holds that job's secrets
        if launch.job not in jobs and all(record.facts.get("done") for record in launch.records()):
            launch.mark_stopped()
            files.remove(launch.folder)
    needed, used_after = Needed(site, unfinished), time.time() - (0 if caches else cache.LIFE)

    def stays(item: cache.Item) -> bool:
        return item.is_needed or (item.kind in (cache.DOWNLOAD, cache.ENVIRONMENT) and item.used_at > used_after)

    found = cache.items(site, needed)
    cache.discard(site, [item for item in found if not stays(item)])
    Datasets(site).discard_generations(needed.generations)
    kept = [item.snapshot for item in found if item.snapshot and stays(item)]
    freed = site.store.sweep([*needed.snapshots, *snapshots, *kept])
    jobs = jobs | needed.jobs
    doomed = [f"logs/{name}" for name in _names(site, "logs") if name.rpartition(".")[0] not in jobs]
    doomed += [f"checkpoints/{name}" for name in _names(site, "checkpoints") if name not in jobs]
    in_use = needed.launches | needed.jobs  # a folder has a launch's name or a job's
    doomed += [f"work/{name}" for name in _names(site, "work") if name.rsplit(".", 2)[0] not in in_use]
    for path in doomed:
        with contextlib.suppress(OSError):  # a runner may be removing its own folder
            freed += _remove(f"{site.path}/{path}")
    _remove_leftovers(site, needed, unfinished)
    return freed + _empty_trash(site)


def cached(site: Site) -> dict[str, list[str]]:
    """The inputs that an order would find here."""
    stored = [digest for digest in files.names_in(site.used) if site.store.has_tree(digest)]
    return {"stored": stored, "laid_out": list(Datasets(site).notes().values())}


def plan(
    site: Site, limit: int | None, unfinished: Collection[str] = (), incoming: Collection[str] = (), wanted: int = 0
) -> TidyPlan:
    """What `tidy` could free. The core says which of the `snapshots` and the jobs' `checkpoints` it has at home.

    `wanted` is the room to make for an order, and `incoming` are that order's snapshots.
    """
    needed = Needed(site, unfinished, incoming)
    found = cache.items(site, needed)
    surplus = cache.surplus(site, found, limit, wanted)
    answer: TidyPlan = {"surplus": sorted({item.kind for item in surplus}), "snapshots": [], "checkpoints": []}
    if files.names_in(site.trash) or Datasets(site).has_idle_retired(needed.generations):
        answer["surplus"].append(cache.LAYOUT)
    if site.is_remote:
        answer["surplus"] += [cache.INPUT] * cache.is_short_of_room(site, wanted)  # which may have come only in part
        kept = {item.snapshot for item in set(found) - set(surplus)}
        answer["snapshots"] = sorted(site.store.tops() - needed.snapshots - kept)
        answer["checkpoints"] = sorted(set(_names(site, "checkpoints")) - needed.jobs)
    return answer


def tidy(
    site: Site,
    limit: int | None,
    drop: list[str],
    keep: list[str],
    checkpoints: list[str],
    unfinished: Collection[str] = (),
    incoming: Collection[str] = (),
    wanted: int = 0,
) -> Tidied:
    """Bring the caches within bounds, and free what the core has chosen from the `plan`."""
    freed = 0
    try:
        with site.store.lock(shared=False, timeout=_BRIEF_TIMEOUT):
            needed = Needed(site, unfinished, incoming)
            found = cache.items(site, needed)
            surplus = cache.surplus(site, found, limit, wanted)
            cache.discard(site, surplus)
            Datasets(site).discard_generations(needed.generations)
            roots = [*needed.snapshots, *keep, *(item.snapshot for item in set(found) - set(surplus) if item.snapshot)]
            fetched = [item.snapshot for item in surplus if item.kind == cache.DOWNLOAD]
            # A layout of another job's output has a top of its own, and the core is yet to judge what is below that.
            tops = [item.snapshot for item in surplus if item.kind == cache.LAYOUT and site.is_remote]
            freed += site.store.drop([*drop, *fetched], roots, tops=tops)
            for job in set(checkpoints) - needed.jobs:
                site.checkpoints(job).prune()
                if not site.checkpoints(job).store.tops():
                    site.throw_away(site.checkpoints(job).path)
            _remove_leftovers(site, needed, unfinished)
            if site.is_remote and not surplus and cache.is_short_of_room(site, wanted):
                freed += site.store.sweep(site.store.tops())  # what transfers that broke off have left
    except files.Busy:
        return {"freed": _empty_trash(site), "again": True}
    return {"freed": freed + _empty_trash(site), "again": bool(surplus)}


def is_whole(site: Site, snapshot: str, job: str | None = None) -> bool:
    """Of the main store, or of a job's checkpoints."""
    return site.store_for(job).is_whole(snapshot)


def usage(site: Site) -> dict[str, int]:
    """The bytes that each kind of thing takes. A file that two kinds share counts for the first."""
    found = cache.items(site, Needed(site))
    seen: set[int] = set()

    def size(*folders: str) -> int:
        return sum(files.disk_use(f"{site.path}/{folder}", seen) for folder in folders)

    environments = [item for item in found if item.kind == cache.ENVIRONMENT]
    return {
        "store": size("store"),
        "checkpoints": size("checkpoints"),
        "datasets": size("datasets"),
        "environments": sum(cache.sizes(site, environments)),
        "logs": size("logs"),
        "work": size("work", "uncollected"),
    }


def _remove_leftovers(site: Site, needed: Needed, unfinished: Collection[str]) -> None:
    now = time.time()
    downloads.remove_lapsed_links(site)
    for job in set(_names(site, "results")) - needed.awaited:
        files.remove(site.result_path(job))
    for path in glob.glob(f"{glob.escape(site.path)}/work/{spare.PREFIX}*"):  # of runners that were killed while idle
        with contextlib.suppress(FileNotFoundError):
            if os.stat(path).st_ctime < now - _DAY:
                site.throw_away(path)
    for name in () if needed.launches else _names(site, "agents"):  # a job runs on with the version that started it
        with contextlib.suppress(FileNotFoundError):
            if f"/{name}/" not in __file__ and os.stat(f"{site.path}/agents/{name}").st_ctime < now - cache.LIFE:
                site.throw_away(f"{site.path}/agents/{name}")
    for folder, in_use in (("stopped", needed.launches), ("resumable", unfinished)):
        for name in set(_names(site, folder)).difference(in_use):
            with contextlib.suppress(FileNotFoundError):
                if os.stat(f"{site.path}/{folder}/{name}").st_mtime < now - _MARKER_LIFE:
                    files.remove(f"{site.path}/{folder}/{name}")


def _empty_trash(site: Site) -> int:
    freed = 0
    for name in files.names_in(site.trash):
        with contextlib.suppress(OSError):  # another host may be at it too
            freed += _remove(f"{site.trash}/{name}")
    Datasets(site).trim_pools()
    return freed


def _names(site: Site, folder: str) -> list[str]:
    return files.names_in(f"{site.path}/{folder}")


def _remove(folder: str) -> int:
    size = 0 if os.path.islink(folder) else files.disk_use(folder)
    files.remove(folder)
    return size
