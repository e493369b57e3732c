"""Prepares a batch's environment and data on the login node, since compute nodes may have no network."""

from __future__ import annotations

import contextlib
import glob
import os
from dataclasses import replace

from .. import files, processes
from ..runner.ownership import owner
from ..runner.runner import Runner
from ..site.facts import Ending, Facts
from ..site.layout import Launch, Site
from ..site.order import Cause, Order
from ..site.record import Record
from .batch import Batch


def needs(order: Order) -> list[object]:
    """What there is to prepare. Launches for which this is equal would mostly wait for each other."""
    if order.request.get("build_on") == "compute":
        return []
    found = [order.env_type != "none" and order.env_type, order.env_file, order.image, order.setup, order.downloads]
    return [each for each in [*found, order.data, order.use_env] if each]


def missing_mount(site: Site, order: Order) -> str | None:
    """A source that no node can have, since it would be on the file system that they share with this one."""
    for source in () if order.after else order.mounts.values():  # an earlier job may yet make it
        path = nearest = os.path.realpath(os.path.expanduser(source))
        while not os.path.exists(nearest):
            nearest = os.path.dirname(nearest)
        if nearest not in (path, "/") and os.stat(nearest).st_dev == os.stat(site.path).st_dev:
            return source
    return None


class _Prebuilder(Runner):
    """Goes as far as the start of the command."""

    def _stop_cause(self) -> str | None:
        return Cause.SIGNALLED if self.warned else None  # the other launches need it, even if this one is stopped

    def _start(self, argv: list[str], env: dict[str, str]) -> Ending | None:
        return None

    def _clear(self) -> None:
        self.member.vacate_folder()
        files.remove(self.member.scratch)

    def build(self, path: str) -> None:
        files.remove(path)
        record = Record.claim(path, attempt=self.order.attempt, rank=0, token=files.unique_name(), **owner(self.launch))
        assert record
        self._take_charge(record)
        self._clear()
        with contextlib.ExitStack() as held:
            ending = self._prepare_and_start(held)
        self.command.stop(0)
        self._clear()
        # A tool that the login node lacks may well be on the compute nodes, but a user's environment is on both.
        detail = ending["detail"] if ending and ending["cause"] == Cause.BROKEN else None
        lacks = ending if ending and ending["cause"] == Cause.UNFIT and self.order.use_env else None
        no_room = ending if ending and ending["cause"] == Cause.NO_ROOM else None
        if not self.warned:
            self.member.report(done=True, failure=failure(detail) if detail else lacks or no_room)


def failure(detail: str) -> Ending:
    remedy = "`build_on: compute` prepares it elsewhere, and --use-env takes an environment that is already there"
    return {"cause": Cause.BROKEN, "detail": f"on the login node, {detail} ({remedy})"}


def clear_up(batch: Batch) -> None:
    """End the build steps of a prebuild that was killed. Call it in a process that has no children."""
    if token := facts_of(batch).get("token"):
        processes.kill_family(token)
    # Only this host can tell that a lock's holder is dead, which it does as it takes the lock. Others would wait.
    for lock in glob.glob(f"{glob.escape(batch.site.path)}/envs/*.build"):
        with contextlib.suppress(files.Busy, OSError), batch.site.lock(lock, timeout=0):
            pass


def run(batch: Batch, launch: Launch, order: Order) -> None:
    with batch.site.lock(f"{batch.prebuild_record}.lock"):
        if not facts_of(batch).get("done"):
            bare = replace(order, gang={}, ray=False, mounts={}, outputs={}, no_persist=True, start=None, seed=None)
            bare.batch_script = order.batch_script and {**order.batch_script, "logs": ()}
            _Prebuilder(launch, bare).build(batch.prebuild_record)


def facts_of(batch: Batch) -> Facts:
    return Record(batch.prebuild_record).facts if os.path.exists(batch.prebuild_record) else {}
