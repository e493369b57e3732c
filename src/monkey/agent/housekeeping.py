"""Giving a site's disk back."""

from __future__ import annotations

import contextlib
import glob
import os
import time
from typing import Iterable, Iterator

from . import downloads, files, spare
from .datasets import Datasets
from .site import Site

_DAY = 86400
_CACHE_LIFE = 14 * _DAY
_MARKER_LIFE = 30 * _DAY
PATIENCE = 30


def collect_garbage(site: Site, snapshots: Iterable[str], jobs: set[str], *, caches: bool) -> int:
    """Remove all that neither the core nor a launch needs, and return the bytes freed.

    The caller holds the store's lock alone. `jobs` are those whose logs and checkpoints stay.
    With `caches`, idle environments and downloads go too, however lately they were used.
    """
    now = time.time()
    used_after = now if caches else now - _CACHE_LIFE
    for launch in site.launches():  # of a job that was removed by force; it holds that job's secrets
        if launch.job not in jobs and all(record.facts.get("done") for record in launch.records()):
            launch.mark_stopped()
            files.remove(launch.folder)
    roots = [*_launch_snapshots(site), *_awaited_outputs(site), *snapshots, *downloads.snapshots(site, used_after)]
    downloads.remove_lapsed_links(site)
    freed = site.store.sweep(roots) + Datasets(site).remove_idle(retired_only=False)
    launches = {launch.name for launch in site.launches()}
    needed = jobs | {name.rpartition(".")[0] for name in launches}
    doomed = [f"logs/{name}" for name in _names(site, "logs") if name.rpartition(".")[0] not in needed]
    doomed += [f"checkpoints/{name}" for name in _names(site, "checkpoints") if name not in needed]
    in_use = launches | {name.rpartition(".")[0] for name in launches}  # a folder has a launch's name or a job's
    doomed += [f"work/{name}" for name in _names(site, "work") if name.rsplit(".", 2)[0] not in in_use]
    spares = glob.glob(f"{glob.escape(site.path)}/work/{spare.PREFIX}*")  # of runners that were killed while idle
    with contextlib.suppress(FileNotFoundError):
        doomed += [os.path.relpath(path, site.path) for path in spares if os.stat(path).st_ctime < now - _DAY]
    for path in doomed:
        with contextlib.suppress(OSError):  # a runner may be removing its own folder
            freed += _remove(f"{site.path}/{path}")
    for name in _names(site, "stopped"):
        if os.stat(f"{site.path}/stopped/{name}").st_mtime < now - _MARKER_LIFE and name not in launches:
            files.remove(f"{site.path}/stopped/{name}")
    for name in _names(site, "envs"):
        folder = f"{site.path}/envs/{name}"
        if "." not in name:
            with contextlib.suppress(files.Busy), files.locked(f"{folder}.use", patience=0):
                if not os.path.exists(f"{folder}/ready") or os.stat(f"{folder}/ready").st_mtime < used_after:
                    files.remove(f"{folder}/ready")
                    freed += _remove(folder)
    return freed


def _names(site: Site, folder: str) -> list[str]:
    return files.names_in(f"{site.path}/{folder}")


def _remove(folder: str) -> int:
    size = 0 if os.path.islink(folder) else files.disk_use(folder)
    files.remove(folder)
    return size


def _launch_snapshots(site: Site) -> Iterator[str]:
    for launch in site.launches():
        if order := launch.order():
            yield from order.snapshots()
            yield from downloads.snapshots_for(site, order)
        for record in launch.records():
            yield from record.facts.get("datasets", {}).get("snapshots", {}).values()
            if output := record.facts.get("collected", record.facts).get("output"):
                yield output


def _awaited_outputs(site: Site) -> Iterator[str]:
    """Of the jobs that others are queued behind. The notes of all other jobs' results are removed."""
    orders = filter(None, (launch.order() for launch in site.launches()))
    awaited = {job for order in orders for job in (order.job, *order.after)}
    for job in _names(site, "results"):
        if job not in awaited:
            files.remove(site.result_path(job))
        elif output := (files.read_json(site.result_path(job)) or {}).get("output"):
            yield output
