"""What the launches at a site need kept.

A runner writes into its record what it uses, while it shares the store's lock. So to one who has that lock alone, the
launches' own files are the whole truth, whichever hosts they run on and however long they have stood still.
"""

from __future__ import annotations

import contextlib
import glob
import os
from typing import Any, Collection, Iterator

from .. import files
from ..filesystems import netfs
from ..site.facts import Facts
from ..site.layout import Launch, Site
from ..site.order import Order, has_succeeded
from ..site.record import Record
from . import downloads


class Needed:
    """This lists what the site's launches use at one moment. Housekeeping and builders remove nothing that is in it."""

    def __init__(self, site: Site, unfinished: Collection[str] = (), incoming: Collection[str] = ()) -> None:
        """Also what the `unfinished` jobs had when they last ran here, and the snapshots of an `incoming` order."""
        self.snapshots = set(incoming)
        self.layouts = set(incoming)  # the datasets of launches that run or wait
        self.generations: set[str] = set()
        self.environments: set[str] = set()  # the names of their folders
        self.running_in: set[str] = set()  # those of them in which a command has started
        self.launches: set[str] = set()
        self.awaited: set[str] = set()  # the jobs and launches whose results a queued launch may read
        for launch in site.launches():
            self._add_launch(launch)
        for job in set(unfinished).intersection(files.names_in(site.resumable)):
            self._add_resumable(_read(f"{site.resumable}/{job}") or {})
        for facts in _prebuilds(site):
            self.environments.update(facts.get("environments", ()))
            self.snapshots.update(facts.get("datasets", {}).get("snapshots", {}).values())
        for job in self.awaited.intersection(files.names_in(f"{site.path}/results")):
            result = _read(site.result_path(job)) or {}
            named = [result.get("output"), result.get("code"), *result.get("data", {}).values()]
            self.snapshots.update(filter(None, named))

    @property
    def jobs(self) -> set[str]:
        return {name.rpartition(".")[0] for name in self.launches}

    def _add_resumable(self, had: dict[str, list[str]]) -> None:
        self.environments.update(had.get("environments", ()))
        self.snapshots.update(had.get("downloads", ()))

    def _add_launch(self, launch: Launch) -> None:
        self.launches.add(launch.name)
        members = [record.facts for record in _records(launch)]
        unfinished = [facts for facts in members if not facts.get("done")]
        if value := _read(f"{launch.folder}/order.json"):
            order = Order.from_json(value)
            inputs = [*order.snapshots(), *downloads.snapshots_for(launch.site, order)]
            self.snapshots.update(inputs)
            self.layouts.update(inputs if unfinished or not members else ())
            self.awaited.update((order.job, order.launch, *order.after, *order.after.values()))
        self._add_resumable(_to_resume_with(members))
        for facts in members:
            self.snapshots.update(facts.get("datasets", {}).get("snapshots", {}).values())
            self.snapshots.update(filter(None, [facts.get("collected", facts).get("output")]))
        for facts in unfinished:
            if used := facts.get("datasets"):
                self.generations.add(used["generation"])
                self.layouts.update(used["snapshots"].values())
            environments = {*facts.get("environments", ()), os.path.basename(facts.get("built", ""))}
            self.environments |= environments
            self.running_in.update(environments if "leader" in facts else ())


def remember(launch: Launch) -> None:
    """Before its records go. Fetched or built anew, these might differ from what the job began with."""
    with contextlib.suppress(OSError):  # a full disk must not keep a launch from being released
        had = _to_resume_with([record.facts for record in launch.records()])
        if any(had.values()):
            netfs.make_folders(launch.site.resumable)
            files.write_json(f"{launch.site.resumable}/{launch.job}", {"v": 1, **had}, durable=False)


def _to_resume_with(members: list[Facts]) -> dict[str, list[str]]:
    stopped = [facts for facts in members if not has_succeeded(facts)]
    return {
        "environments": sorted({name for facts in stopped for name in facts.get("environments", ())}),
        "downloads": sorted({each for facts in stopped for each in facts.get("downloads", {}).values()}),
    }


def _read(path: str) -> Any:
    return files.read_json(path) if netfs.exists(path) else None


def _record(path: str) -> Iterator[Record]:
    """As it is now, and not as this host has it cached."""
    with contextlib.suppress(FileNotFoundError):
        if netfs.refresh(path):
            yield Record(path)


def _records(launch: Launch) -> Iterator[Record]:
    netfs.exists(launch.folder)
    for name in files.names_in(launch.folder):
        if name.endswith(".record"):
            yield from _record(f"{launch.folder}/{name}")


def _prebuilds(site: Site) -> Iterator[Facts]:
    """A login node builds for jobs that may wait for days, and whose nodes may be unable to build again."""
    for batch in glob.glob(f"{glob.escape(site.path)}/slurm/*/"):
        yield from (record.facts for record in _record(f"{batch}rehearsal.record"))
