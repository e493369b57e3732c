"""Requests that may take long. The agent serves each in a child process, so that none delays a start or a stop."""

from __future__ import annotations

import functools
from typing import Callable, Mapping

from .. import files
from ..caches import housekeeping
from ..checkpoints import mending
from ..cloud import heartbeat
from ..cloud.fetch import fetch_packs
from ..filesystems import file_system
from ..folder.workspace import Workspace
from ..hardware import docker_access, machine
from ..site.layout import Site
from ..site.member import Member
from ..storage import trees
from ..wire import Refused
from . import browse


def peek(site: Site, name: str, include: list[str], exclude: list[str]) -> str | None:
    """A snapshot of a running launch's outputs so far, or None if it has no folder now."""
    launch = site.launch(name)
    order, records = launch.order(), launch.records()
    if not order or not records or "started_at" not in records[-1].facts:
        return None
    wanted = trees.glob_filter(include, exclude)
    workspace = Workspace(Member(launch, order, records[-1])).recall()
    output = workspace.collect(wanted, functools.partial(mending.meanwhile, workspace)).ref
    final = launch.records()[-1].facts.get("output")  # if it ended meanwhile, its folder was being removed
    return select(site, final, include, exclude) if final else output


def select(site: Site, snapshot: str, include: list[str], exclude: list[str]) -> str:
    with site.store.writer() as writer:
        return trees.select(writer, snapshot, trees.glob_filter(include, exclude)).ref


def collect_garbage(site: Site, snapshots: list[str], jobs: list[str], caches: bool, unfinished: list[str]) -> int:
    try:
        with site.store.lock(shared=False, timeout=housekeeping.TIMEOUT):
            return housekeeping.collect_garbage(site, snapshots, set(jobs), caches=caches, unfinished=unfinished)
    except files.Busy:
        raise Refused("files are being stored there; try again later") from None


def engine_requests() -> Mapping[str, Callable[..., object]]:
    from ..engines import requests  # most sites have no engine

    return requests.REQUESTS


REQUESTS: dict[str, Callable[..., object]] = {
    "peek": peek,
    "select": select,
    "lease": heartbeat.renew,
    "fetch_packs": fetch_packs,
    "survey": browse.survey,
    "event_files": browse.event_files,
    "collect_garbage": collect_garbage,
    "probe_docker": docker_access.probe,
    "cached": housekeeping.cached,
    "plan_tidying": housekeeping.plan,
    "tidy": housekeeping.tidy,
    "disk_usage": housekeeping.usage,
    "is_whole": housekeeping.is_whole,
    "hold_lock": file_system.hold_lock,
    "try_lock": file_system.try_lock,
    "survey_gpus": machine.survey_gpus,
    "engine": lambda site, ask, **arguments: engine_requests()[ask](site, **arguments),
}
