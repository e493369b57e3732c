"""Takes batches to Slurm. It is detached, so that a closed lid stops neither a build nor a wait for room."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from collections import Counter
from typing import Any, Callable

from .. import files
from ..forks import detach
from ..order import Cause, Order
from ..site import Launch, Site
from . import attempts, rehearsal, slurm
from .batch import Batch, Batches, queue_folder, slurm_id
from .verdicts import conclude

_REHEARSALS = 4
_TRIES = 3
_LARGEST_ARRAY = 1000  # Slurm's usual limit
_FULL = re.compile(r"\w*(Max|Grp)Submit\w*|temporarily unavailable|temporarily unable to accept")
_NOT_NOW = re.compile(r"Unable to contact|standby mode|dependency problem|[Ss]ubmissions? disabled|inactive or drain")
_IN_DOUBT = re.compile(r"timed out|Zero Bytes|Connection (reset|closed)|[Uu]nexpected message|Communication .* failure")


class _Later(Exception):
    """The message says what the batch waits for."""


def summon(site: Site) -> None:
    """See that a clerk is at work. One may die at any point, as login nodes end long processes."""

    def work() -> None:
        with contextlib.suppress(files.Busy):
            while files.names_in(queue_folder(site)):  # once more without the lock, or a newcomer could be missed
                with files.locked(f"{site.path}/slurm/.clerk", patience=0):
                    _Clerk(site).work()

    _in_background(work)


def _in_background(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        detach(keep=2)
        work()
    finally:
        os._exit(0)


class _Clerk:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.due: dict[str, float] = {}  # by batch
        self.full: dict[str, tuple[float, str]] = {}  # by sbatch options: until when, and why
        self.rehearsals: dict[str, tuple[int, list[object]]] = {}  # by batch: the pid, and what it prepares
        self.tries: Counter[str] = Counter()  # rehearsals that have ended, by batch
        self.largest = _LARGEST_ARRAY

    def work(self) -> None:
        while entries := sorted(files.names_in(queue_folder(self.site))):
            for name, (pid, _) in list(self.rehearsals.items()):
                if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                    self._note_end(name, ended[1])
            for entry in entries:
                name = entry.partition("-")[2]
                if self.due.get(name, 0) <= time.monotonic() and self._attend_to(Batch(self.site, name)):
                    files.remove(f"{queue_folder(self.site)}/{entry}")
                    self.due.clear()  # others may be queued behind it
            waits_for_room = any(time.monotonic() < until for until, _ in self.full.values())  # which may take days
            time.sleep(0.5 if waits_for_room else 0.02)

    def _note_end(self, name: str, status: int) -> None:
        """Of a rehearsal."""
        del self.rehearsals[name]
        self.tries[name] += 1
        self.due.clear()
        if status:
            os.waitpid(_in_background(lambda: rehearsal.clear_up(Batch(self.site, name))), 0)

    def _attend_to(self, batch: Batch) -> bool:
        """Returns whether nothing is left to do for it."""
        self.due[batch.name] = time.monotonic() + 2
        launches = [launch for launch in map(self.site.launch, batch.waiting) if not launch.is_stopped()]
        order = next(filter(None, (launch.order() for launch in launches)), None)
        if not order:
            if batch.name in self.rehearsals:
                os.kill(self.rehearsals[batch.name][0], signal.SIGTERM)
            return True
        try:
            if not (prepared := self._prepare(batch, order)):
                return False
            if failure := prepared.get("failure"):
                self._turn_down(launches, failure)
            else:
                self._submit_all(batch, order, launches)
        except _Later as later:
            if batch.obstacle != str(later):
                batch.obstacle = str(later)
                batch.save()
                self._announce(launches)
            return False
        except OSError:  # a full disk, or the batch was released meanwhile
            return False
        return True

    def _prepare(self, batch: Batch, order: Order) -> dict[str, Any] | None:
        """How the rehearsal went, once it is over."""
        needs = rehearsal.needs(order)
        if not needs or (facts := rehearsal.facts_of(batch)).get("done"):
            return facts if needs else {"done": True}
        if self.tries[batch.name] >= _TRIES:
            return {
                "failure": rehearsal.failure(f"its build was killed {_TRIES} times, as by a limit on memory or CPU")
            }
        others = [each for _, each in self.rehearsals.values()]
        if needs not in others and len(others) < _REHEARSALS:
            pid = _in_background(lambda: rehearsal.rehearse(batch, self.site.launch(order.launch), order))
            self.rehearsals[batch.name] = pid, needs
        return None

    def _submit_all(self, batch: Batch, order: Order, launches: list[Launch]) -> None:
        until, obstacle = self.full.get(repr(batch.options), (0, ""))
        if time.monotonic() < until:
            raise _Later(obstacle)
        size = self.largest
        while launches:
            size = min(size, len(launches))
            try:
                self._submit(batch, order, launches[:size], launches[size:])
                del launches[:size]
            except slurm.Failed as error:
                said, full = str(error), _FULL.search(str(error))
                if size > 1 and "array specification" in said:
                    size = self.largest = size // 2
                elif size > 1 and full:
                    size //= 2
                elif full or _NOT_NOW.search(said):
                    obstacle = f"waiting for room under Slurm's submit limit ({full[0]})" if full else f"sbatch: {said}"
                    self.full[repr(batch.options)] = time.monotonic() + batch.pause, obstacle
                    raise _Later(obstacle) from None
                else:
                    return self._turn_down(launches, {"cause": Cause.UNFIT, "detail": f"refused it: {said}"})

    def _submit(self, batch: Batch, order: Order, launches: list[Launch], rest: list[Launch]) -> None:
        conditions = self._conditions(order, [*launches, *rest])
        if conditions is None:
            return
        names = [launch.name for launch in launches]
        part: dict[str, Any] = {"name": f"{batch.name}.{len(batch.parts)}", "id": None, "launches": names}
        options = [*batch.options, f"--job-name={part['name']}"]
        if len(names) > 1:
            options.append(f"--array=0-{len(names) - 1}" + (f"%{order.at_once}" if order.at_once else ""))
        if conditions:
            options += [f"--dependency={','.join(conditions)}", "--kill-on-invalid-dep=yes"]
        options.append(f"--output={batch.folder.replace('%', '%%')}/{len(batch.parts)}{'_%a' * (len(names) > 1)}.out")
        batch.parts.append(part)
        batch.waiting = [launch.name for launch in rest]
        batch.save()
        try:
            part["id"] = slurm.submit(options, batch.script)
        except slurm.Failed as error:
            if not (isinstance(error, slurm.NoAnswer) or _IN_DOUBT.search(str(error))):
                batch.parts.pop()
                batch.waiting = names + batch.waiting
                batch.save()
                raise
            # It may have been accepted. The core finds it by its name, or gives these launches up.
        stopped = [ticket for name, ticket in batch.tickets().items() if self.site.launch(name).is_stopped()]
        if late := [slurm_id(each) or "" for each in stopped if each["id"] and each["name"] == part["name"]]:
            with contextlib.suppress(slurm.Failed):  # then each leaves as it starts
                slurm.cancel(late)
        batch.save()
        self._announce(launches)

    def _conditions(self, order: Order, launches: list[Launch]) -> list[str] | None:
        """What Slurm is to wait for. None if that will never come, and the launches are withdrawn."""
        conditions, batches = [], Batches(self.site)
        for job, name in order.after.items():
            batch, ticket = batches.of(self.site.launch(name))
            if os.path.exists(self.site.result_path(job)):
                continue
            if not batch:
                self._turn_down(launches, None)
                return None
            if not ticket or self.site.launch(name).is_stopped() or not (found := _look_up(ticket)):
                raise _Later(f"it runs after {job}, which Slurm does not have yet")
            conditions.append(f"afterok:{found}")
        # A throttle holds within one array, so a sweep's arrays take turns.
        for name in files.names_in(f"{self.site.path}/slurm") if order.at_once else ():
            for part in Batch(self.site, name).parts if name.startswith(f"{order.sweep}.") else ():
                if not all(_is_over(self.site.launch(each)) for each in part["launches"]):
                    conditions += [f"afterany:{found}" for found in [_look_up({**part, "index": None})] if found]
        return conditions

    def _turn_down(self, launches: list[Launch], ending: dict[str, Any] | None) -> None:
        for launch in launches:
            conclude(launch, ending)

    def _announce(self, launches: list[Launch]) -> None:
        for launch in launches:
            self.site.ring(launch.name)


def _look_up(ticket: dict[str, Any]) -> str | None:
    with contextlib.suppress(slurm.Failed):
        return slurm_id(ticket, ticket["id"] or slurm.find(ticket["name"]))
    return None


def _is_over(launch: Launch) -> bool:
    return launch.is_stopped() or any(attempts.is_verdict(record.facts) for record in launch.records())
