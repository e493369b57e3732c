"""Starting, observing, stopping and releasing launches on this host. Every one of these may be repeated."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any

from . import files, processes
from .forks import Forks
from .order import Order, Private
from .runner import WAKE
from .site import Launch, Site


class Launches:
    def __init__(self, site: Site, sole_host: bool) -> None:
        """`sole_host`: no other machine uses this site, whatever this one was called before."""
        self.site = site
        self.sole_host = sole_host
        self.forks = Forks(site)

    def start(self, order: dict[str, Any], private: dict[str, Any]) -> dict[str, Any]:
        """Answers with what is `missing` from the site's stores, or else with a `report`."""
        ordered = Order.from_json(order)
        launch = self.site.launch(ordered.launch)
        if not launch.is_stopped() and not launch.records():
            checkpoints = self.site.checkpoints(ordered.job)
            with contextlib.ExitStack() as locks:
                locks.enter_context(self.site.store.lock())
                missing = [digest for digest in ordered.snapshots() if not self.site.store.has_tree(digest)]
                if ordered.checkpoint:
                    locks.enter_context(checkpoints.store.lock())
                    if not checkpoints.store.has_tree(ordered.checkpoint):
                        return {"missing": missing, "missing_checkpoint": True}
                    checkpoints.commit(launch.name, ordered.checkpoint)
                if missing:
                    return {"missing": missing}
                launch.write(ordered, Private(**private))
            self.forks.start(launch, ordered)
        return {"report": self._report(launch)}

    def stop(self, name: str, hard: bool = False) -> None:
        launch = self.site.launch(name)
        launch.mark_stopped(hard=hard)
        for record in launch.records():
            if self._is_ours(record.facts) and self._is_running(record.facts):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(record.facts["runner"][0], WAKE)

    def observe(self, names: list[str]) -> dict[str, Any]:
        return {name: self._report(self.site.launch(name)) for name in names}

    def release(self, name: str, keep_logs: bool) -> None:
        """Forget a launch whose results the core has."""
        launch = self.site.launch(name)
        launch.mark_stopped()
        files.remove(launch.folder)
        if not keep_logs:
            files.remove(launch.logs)
        self.site.checkpoints(launch.job).release(name)

    def _report(self, launch: Launch) -> dict[str, Any]:
        # The marker is read before the claims, and a runner claims before it reads the marker. So "stopped, with
        # no member" means that nothing will ever run.
        stopped = launch.is_stopped()
        members = []
        for record in launch.records():
            facts = record.facts
            if "runner" not in facts:  # emptied by a power failure
                files.remove(record.path)
                continue
            if not facts.get("done"):
                if not self._is_ours(facts):
                    facts["elsewhere"] = True
                elif not self._is_running(facts) and (order := launch.order()):
                    self.forks.fork(launch, order, lambda runner, path=record.path: runner.inherit(path))  # type: ignore[misc]
            members.append({**facts, "sizes": launch.stream_sizes(facts["attempt"], facts["rank"])})
        held = self.site.checkpoints(launch.job).held_by(launch.name)
        checkpoint = held[-1] if held and held[-1]["attempt"] else None
        return {"stopped": stopped, "members": members, "checkpoint": checkpoint, "now": time.time()}

    def _is_ours(self, facts: dict[str, Any]) -> bool:
        return self.sole_host or facts.get("host") == self.site.host

    def _is_running(self, facts: dict[str, Any]) -> bool:
        return facts.get("boot") == processes.boot_id() and processes.is_alive(facts["runner"])
