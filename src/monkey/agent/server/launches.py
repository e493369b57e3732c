"""Starting, observing, stopping and releasing launches on this host. Every one of these may be repeated."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any, Callable

from .. import files, processes
from ..caches import downloads, inputs, needed
from ..filesystems import mounts, written
from ..messages import Lacking, Report, Started
from ..runner.forks import Forks
from ..runner.runner import WAKE
from ..site.facts import Facts, Meeting
from ..site.layout import Launch, Site
from ..site.order import Order, Private
from ..site.record import Record


class Launches:
    """Serves the core's requests about runners here. One that has died gets a successor as it is observed."""

    def __init__(self, site: Site, sole_host: bool) -> None:
        """`sole_host`: it is a home, so unless that is shared, another name is this machine as it was called before."""
        self.site = site
        self.sole_host = sole_host
        self.forks = Forks(site)

    def start(self, order: dict[str, Any], private: dict[str, Any]) -> Started | Lacking:
        """Answers with what is `missing` from the site's stores, or else with a `report`."""
        ordered = Order.from_json(order)
        launch = self.site.launch(ordered.launch)
        if not launch.is_stopped() and not launch.records():
            if lacking := accept(launch, ordered, Private(**private)):  # the runner syncs it
                return lacking
            self.forks.start(launch, ordered)
        return {"report": report(launch, self._tend)}

    def stop(self, name: str, hard: bool = False) -> None:
        launch = self.site.launch(name)
        launch.mark_stopped(hard=hard)
        for record in launch.records():
            if self._is_ours(record.facts) and self._is_running(record.facts):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(record.facts["runner"][0], WAKE)

    def tell(self, name: str, meeting: Meeting) -> None:
        """Where the launch is to find the rest of its gang."""
        with contextlib.suppress(FileNotFoundError):
            files.write_json(self.site.launch(name).meeting_file, meeting, durable=False)

    def observe(self, names: list[str]) -> dict[str, Report]:
        return {name: report(self.site.launch(name), self._tend) for name in names}

    def release(self, name: str, keep_logs: bool) -> None:
        release(self.site.launch(name), keep_logs)

    def _tend(self, launch: Launch, record: Record) -> None:
        if not self._is_ours(record.facts):
            record.facts["elsewhere"] = True
        elif self._is_running(record.facts):
            pass
        elif order := launch.order():
            self.forks.fork(launch, order, lambda runner: runner.inherit(record.path))
        else:  # the power failed before the order was synced
            _strike_out(launch, record)
            self.site.notify(launch.name)

    def _is_ours(self, facts: Facts) -> bool:
        return facts.get("host") == self.site.host or (self.sole_host and not mounts.is_on_network(self.site.path))

    def _is_running(self, facts: Facts) -> bool:
        return facts.get("boot") == processes.boot_id() and processes.is_alive(facts["runner"])


def accept(launch: Launch, order: Order, private: Private) -> Lacking | None:
    """Write the order down, unsynced, or else say what it names that the site's stores lack."""
    site, checkpoints = launch.site, launch.site.checkpoints(order.job)
    with contextlib.ExitStack() as locks:
        locks.enter_context(site.store.lock(timeout=None if order.engine else 1))  # the agent must go on answering
        missing = inputs.lacking(site, order)
        if order.checkpoint:
            locks.enter_context(checkpoints.store.lock())
            if not inputs.has_checkpoint(site, order):
                return {"missing": missing, "missing_checkpoint": True}
            checkpoints.commit(launch.name, order.checkpoint)
        unlinked = downloads.unlinked(site, order)
        if missing or unlinked:
            return {"missing": missing, "unlinked": unlinked}
        launch.write(order, private)
    return None


def report(launch: Launch, tend: Callable[[Launch, Record], None] | None = None) -> Report:
    """`tend` is given each member that is not done."""
    # The marker is read before the claims, and a runner claims before it reads the marker. So "stopped, with
    # no member" means that nothing will ever run.
    stopped = launch.is_stopped()
    members: list[Facts] = []
    for record in launch.records():
        facts = record.facts
        if "runner" not in facts:  # emptied by a power failure
            _strike_out(launch, record)
            continue
        if tend and not facts.get("done"):
            tend(launch, record)
        members.append({**facts, "sizes": written.sizes(launch, facts)})
    if any(member.get("commits") and member["host"] != launch.site.host for member in members):
        written.catch_up_with_checkpoints(launch)
    if lagging := written.is_on_its_way(launch, members):
        members[-1]["done"] = False
        members[-1]["stage"] = f"waiting for the file system to show {launch.site.host} all that it wrote"
    checkpoints = launch.site.checkpoints(launch.job)
    if checkpoint := checkpoints.made_by(launch.name):
        checkpoint["before"] = checkpoints.made_before(launch.name)
    return {"stopped": stopped, "members": members, "checkpoint": checkpoint, "lagging": lagging, "now": time.time()}


def _strike_out(launch: Launch, record: Record) -> None:
    """As if it had never begun, so that the core starts it again."""
    attempt, rank, _ = os.path.basename(record.path).split(".")
    scratch = launch.scratch(int(attempt), int(rank))
    for path in (os.path.realpath(scratch), scratch):
        files.remove(path)
    files.remove(record.path)


def release(launch: Launch, keep_logs: bool) -> None:
    """Forget a launch whose results the core has."""
    launch.mark_stopped()
    needed.remember(launch)
    files.remove(launch.folder)
    if not keep_logs:
        files.remove(launch.logs)
    launch.site.checkpoints(launch.job).release(launch.name, launch.part_holder)
