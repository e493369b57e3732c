"""Takes batches to Slurm. It is detached, so that a closed lid stops neither a build nor a wait for room."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from collections import Counter
from typing import Callable

from .. import files
from ..filesystems import netfs
from ..messages import Ticket
from ..runner.forks import detach
from ..site.facts import Ending, Facts
from ..site.layout import Launch, Site
from ..site.order import Cause, Order
from . import attempts, prebuild, refusals, results, slurm
from .batch import Batch, Batches, Part, queue_folder, slurm_id
from .verdicts import conclude

_PREBUILDS = 4
_TRIES = 3
_LARGEST_ARRAY = 1000  # Slurm's usual limit


class _Later(Exception):
    """The message says what the batch waits for."""


def ensure_running(site: Site) -> None:
    """See that a submitter is at work. One may die at any point, as login nodes end long processes."""

    def work() -> None:
        with contextlib.suppress(files.Busy):
            while files.names_in(queue_folder(site)):  # once more without the lock, or a newcomer could be missed
                with site.lock(f"{site.path}/slurm/.clerk", timeout=0):
                    _Submitter(site).work()

    _in_background(work)


def _in_background(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        detach(keep=2)
        work()
    finally:
        os._exit(0)


class _Submitter:
    """Works through the site's queue of batches. What Slurm will not take yet waits, and what it refuses fails."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.due: dict[str, float] = {}  # by batch
        self.full: dict[str, tuple[float, str]] = {}  # by sbatch options: until when, and why
        self.prebuilds: dict[str, tuple[int, list[object]]] = {}  # by batch: the pid, and what it prepares
        self.tries: Counter[str] = Counter()  # prebuilds that have ended, by batch
        self.largest = _LARGEST_ARRAY

    def work(self) -> None:
        while entries := sorted(files.names_in(queue_folder(self.site))):
            for name, (pid, _) in list(self.prebuilds.items()):
                if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                    self._note_end(name, ended[1])
            for entry in entries:
                name = entry.partition("-")[2]
                if self.due.get(name, 0) > time.monotonic():
                    continue
                netfs.refresh(f"{self.site.path}/slurm/{name}/batch.json")  # another login node may have submitted it
                if self._advance(Batch(self.site, name)):
                    files.remove(f"{queue_folder(self.site)}/{entry}")
                    self.due.clear()  # others may be queued behind it
            waits_for_room = any(time.monotonic() < until for until, _ in self.full.values())  # which may take days
            time.sleep(0.5 if waits_for_room else 0.02)

    def _note_end(self, name: str, status: int) -> None:
        """Of a prebuild."""
        del self.prebuilds[name]
        self.tries[name] += 1
        self.due.clear()
        if status:
            os.waitpid(_in_background(lambda: prebuild.clear_up(Batch(self.site, name))), 0)

    def _advance(self, batch: Batch) -> bool:
        """Returns whether nothing is left to do for it."""
        self.due[batch.name] = time.monotonic() + 2
        launches = [launch for launch in map(self.site.launch, batch.waiting) if not launch.is_stopped()]
        order = next(filter(None, (launch.order() for launch in launches)), None)
        if not order:
            if batch.name in self.prebuilds:
                os.kill(self.prebuilds[batch.name][0], signal.SIGTERM)
            return True
        try:
            if not (prepared := self._prepare(batch, order)):
                return False
            if failure := prepared.get("failure"):
                self._reject(launches, failure)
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

    def _prepare(self, batch: Batch, order: Order) -> Facts | None:
        """How the prebuild went, once it is over."""
        if source := prebuild.missing_mount(self.site, order):
            return {"failure": {"cause": Cause.UNFIT, "detail": f"has no {source} to mount"}}
        needs = prebuild.needs(order)
        if not needs or (facts := prebuild.facts_of(batch)).get("done"):
            return facts if needs else {"done": True}
        if self.tries[batch.name] >= _TRIES:
            return {"failure": prebuild.failure(f"its build was killed {_TRIES} times, as by a limit on memory or CPU")}
        others = [each for _, each in self.prebuilds.values()]
        if needs not in others and len(others) < _PREBUILDS:
            pid = _in_background(lambda: prebuild.run(batch, self.site.launch(order.launch), order))
            self.prebuilds[batch.name] = pid, needs
        return None

    def _submit_all(self, batch: Batch, order: Order, launches: list[Launch]) -> None:
        until, obstacle = self.full.get(repr(batch.options), (0, ""))
        if time.monotonic() < until:
            raise _Later(obstacle)
        size, is_closed = self.largest, False
        while launches:
            size = min(size, len(launches))
            try:
                self._submit(batch, order, launches[:size], launches[size:])
                del launches[:size]
                is_closed = False
            except slurm.Failed as error:
                said, full = str(error), refusals.FULL.search(str(error))
                if size > 1 and "array specification" in said:
                    size = self.largest = size // 2
                elif size > 1 and full:
                    size //= 2
                elif full and not is_closed and refusals.is_closed(full[0], batch.options):
                    is_closed = True  # once more, since the job that filled it may have ended just now
                elif (full and not is_closed) or refusals.NOT_NOW.search(said):
                    obstacle = f"waiting for room under Slurm's submit limit ({full[0]})" if full else f"sbatch: {said}"
                    self.full[repr(batch.options)] = time.monotonic() + batch.pause, obstacle
                    raise _Later(obstacle) from None
                else:
                    detail = f"refused it: {refusals.explained(said, batch.options)}"
                    return self._reject(launches, {"cause": Cause.UNFIT, "detail": detail})

    def _submit(self, batch: Batch, order: Order, launches: list[Launch], rest: list[Launch]) -> None:
        conditions = self._conditions(batch.cluster, order, [*launches, *rest])
        if conditions is None:
            return
        names = [launch.name for launch in launches]
        part: Part = {"name": _job_name(order, batch), "id": None, "launches": names}
        options = [*batch.options, f"--job-name={part['name']}"]
        if indices := _array_indices(launches):
            part["indices"] = indices
            options.append(f"--array={_spans(indices)}" + (f"%{order.at_once}" if order.at_once else ""))
        if conditions:
            options += [f"--dependency={','.join(conditions)}", "--kill-on-invalid-dep=yes"]
        options.append(f"--output={batch.folder.replace('%', '%%')}/{len(batch.parts)}{'_%a' * bool(indices)}.out")
        batch.parts.append(part)
        batch.waiting = [launch.name for launch in rest]
        batch.save()
        try:
            part["id"] = slurm.submit(options, batch.script)
        except slurm.Failed as error:
            if not (isinstance(error, slurm.NoAnswer) or refusals.IN_DOUBT.search(str(error))):
                batch.parts.pop()
                batch.waiting = names + batch.waiting
                batch.save()
                raise
            # It may have been accepted. The core finds it by its name, or gives these launches up.
        stopped = [ticket for name, ticket in batch.tickets().items() if self.site.launch(name).is_stopped()]
        if late := [slurm_id(each) or "" for each in stopped if each["id"] and each["name"] == part["name"]]:
            with contextlib.suppress(slurm.Failed):  # then each leaves as it starts
                slurm.cancel(late, batch.cluster)
        batch.save()
        self._announce(launches)

    def _conditions(self, cluster: str | None, order: Order, launches: list[Launch]) -> list[str] | None:
        """What Slurm is to wait for. None if that will never come, and the launches are withdrawn."""
        conditions, batches = [], Batches(self.site)
        whole: dict[str, bool] = {}  # by array
        for job, name in order.after.items():
            batch, ticket = batches.of(self.site.launch(name))
            if results.of(self.site, order, job):
                continue
            if not batch:
                self._reject(launches, None)
                return None
            if batch.cluster != cluster:
                raise _Later(f"it runs after {job}, which is on another of the site's clusters")
            if not ticket or self.site.launch(name).is_stopped() or not (found := _look_up(ticket)):
                raise _Later(f"it runs after {job}, which Slurm does not have yet")
            array = ticket["index"] is not None and found.partition("_")[0]
            if array and array not in whole:
                whole[array] = self._awaits_all(order, batch, ticket)
            if array and whole[array]:  # One condition stands for all its tasks, and the runner sees how each ended.
                conditions.append(f"afterany:{array}")
            else:
                conditions.append(f"{'afterany' if job in order.after_any else 'afterok'}:{found}")
        # A throttle holds within one array, so a sweep's arrays take turns.
        for name in files.names_in(f"{self.site.path}/slurm") if order.at_once else ():
            earlier = Batch(self.site, name) if name.startswith(f"{order.sweep}.") else None
            for part in earlier.parts if earlier and earlier.cluster == cluster else ():
                if not all(_is_over(self.site.launch(each)) for each in part["launches"]):
                    found = _look_up({"name": part["name"], "id": part["id"], "index": None, "cluster": cluster})
                    conditions += [f"afterany:{found}"] if found else []
        return list(dict.fromkeys(conditions))

    def _awaits_all(self, order: Order, batch: Batch, ticket: Ticket) -> bool:
        """Whether the order runs after each task that has yet to end of the ticket's array."""
        part = next(part for part in batch.parts if part["name"] == ticket["name"])
        return all(_is_over(self.site.launch(name)) for name in set(part["launches"]) - {*order.after.values()})

    def _reject(self, launches: list[Launch], ending: Ending | None) -> None:
        for launch in launches:
            conclude(launch, ending)

    def _announce(self, launches: list[Launch]) -> None:
        for launch in launches:
            self.site.notify(launch.name)


def _job_name(order: Order, batch: Batch) -> str:
    """The user's name comes first, as squeue shows only eight letters. The rest finds the job if sbatch gave no id."""
    title = re.sub(r"[^\w.+-]+", "_", order.name, flags=re.ASCII).strip("_.-")[:40]
    return ".".join(filter(None, [title, batch.name, str(len(batch.parts))]))


def _array_indices(launches: list[Launch]) -> list[int]:
    """A batch script's own, so that what it tells scontrol means the same task. None if the job is no array."""
    orders = [launch.order() for launch in launches]
    own = [each.env.get("SLURM_ARRAY_TASK_ID", "") for each in orders if each and each.batch_script]
    if all(map(str.isdecimal, own)) and len(set(map(int, own))) == len(launches):
        return list(map(int, own))
    return list(range(len(launches))) if len(launches) > 1 else []


def _spans(indices: list[int]) -> str:
    known = set(indices)
    firsts, lasts = (sorted(each for each in known if each + step not in known) for step in (-1, 1))
    return ",".join(f"{first}-{last}" if last > first else str(first) for first, last in zip(firsts, lasts))


def _look_up(ticket: Ticket) -> str | None:
    with contextlib.suppress(slurm.Failed):
        return slurm_id(ticket, ticket["id"] or slurm.find(ticket["name"], ticket["cluster"]))
    return None


def _is_over(launch: Launch) -> bool:
    return launch.is_stopped() or any(attempts.is_verdict(record.facts) for record in launch.records())
