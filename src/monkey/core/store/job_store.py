"""Makes each change to a job or a sweep durable before anything is done about it, many to a transaction."""

import asyncio
import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack
from weakref import WeakValueDictionary

from monkey.common.errors import UsageError
from monkey.core.jobs.details import Details
from monkey.core.jobs.ids import Counter
from monkey.core.jobs.model import FINAL, Job, Requirements, State
from monkey.core.jobs.sweep import Sweep
from monkey.core.scheduler.fit import Pool
from monkey.core.scheduler.gate import OPENERS, Gate
from monkey.core.scheduler.state import SchedulerState
from monkey.core.scheduler.usage import Usage
from monkey.core.store import references
from monkey.core.store.ballast import Ballast
from monkey.core.store.db.changes import Changes, DetailChanges
from monkey.core.store.db.database import Database
from monkey.core.store.errors import NotFound, Unreachable, Unwritable
from monkey.core.store.history import History
from monkey.core.store.signals import Signal
from monkey.providers.provisioning.market import MachineOrders
from monkey.providers.transport.timeouts import wait_at_most
from monkey.spec.job.submission import JobSpec
from monkey.spec.sweeps.plan import is_sweep

log = logging.getLogger(__name__)

_asker: ContextVar[str | None] = ContextVar("asker", default=None)


class SweepChanges(TypedDict, total=False):
    details: Details
    needs: Requirements
    ended_at: float | None
    halt: str | None
    released: bool
    announced_hold: bool


class JobStore:
    """The one way to read or change a job or a sweep.

    A change shows at once in what the store returns, and is committed on the loop's next turn, with all others and
    with the placements that follow from them. Only then are listeners told, so nothing is done on a change that a
    crash could undo. The queue, the machines' usage and the sweeps' gates are derived here, and nowhere else.

    If a commit fails, `written` raises Unwritable, new jobs and sweeps are dropped, and the rest is tried again each
    second. `trouble` has the reason meanwhile.
    """

    def __init__(
        self, db: Database, ballast: Ballast, pools: Callable[[], Mapping[str, Pool]], chains: Callable[[str], bool]
    ) -> None:
        """`chains` tells whether a provider's engine can queue one job behind another."""
        self.history: History = db
        self.job_changed: Signal[[Job | None, Job]] = Signal()  # As it was stored before, and as it is now.
        self.sweep_changed: Signal[[Sweep]] = Signal()
        self.metrics_changed: Signal[[str]] = Signal()
        self.labels_changed: Signal[[]] = Signal()  # The tags or the note of some job are new.
        self.machines_ordered: Signal[[Mapping[str, MachineOrders]]] = Signal()  # This alone comes before the commit.
        self.notices_due: Signal[[]] = Signal()
        self._db = db
        self._ballast = ballast
        self._pools = pools
        self._scheduler = SchedulerState(self._state_for_scheduler)
        self._scheduler.chains = chains
        self._sweeps: dict[str, Sweep] = {}
        self._counter = Counter(**db.setting("counter") or {"offset": int.from_bytes(os.urandom(2))})
        self._pending = Changes()
        self._unread: set[str] = set()  # Others run after these, and the database could not give their state.
        self._trouble: str | None = None
        self._written: asyncio.Future[Unwritable | None] | None = None
        self._delayed: asyncio.TimerHandle | None = None
        self._watched: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    def load(self) -> None:
        """Take up what is unfinished. Listeners hear of each sweep, and of each job that has launches."""
        for sweep in reversed(self._db.sweeps(under_way=True)):
            self._put_sweep(sweep)
        for job in self._db.active_jobs():
            self._scheduler.put(job)
            if job.launches:
                self.job_changed.emit(job, job)
        for sweep in self._sweeps.values():
            self.sweep_changed.emit(sweep)
        self.replan()

    # Reading

    @property
    def trouble(self) -> str | None:
        return self._trouble

    @property
    def active(self) -> Mapping[str, Job]:
        """The jobs for which the core still has something to do."""
        return self._scheduler.jobs

    @property
    def sweeps(self) -> Mapping[str, Sweep]:
        """Those that are under way, oldest first. One leaves only once its end is stored."""
        return self._sweeps

    @property
    def usage(self) -> Usage:
        return self._scheduler.usage

    @property
    def has_queue(self) -> bool:
        return bool(self._scheduler.queue)

    def serve(self, user: str) -> None:
        """Say whose request this task serves. Everyone's jobs share letters and names, so `resolve` prefers theirs."""
        _asker.set(user)

    def resolve(self, reference: str, *, sweeps: bool = False) -> str:
        """The id that a user means by an id, its three letters or a name."""
        is_id = reference.isascii() and "-" in reference and self.knows(reference)
        found = reference if is_id else references.find(self._db, reference, _asker.get())
        if is_sweep(found) and not sweeps:
            raise UsageError(f"{found} is a sweep, and this takes one job. `monkey compare {found}` lists its jobs.")
        return found

    def resolve_all(self, given: Iterable[str]) -> list[str]:
        """Of jobs and sweeps, without repeats."""
        return list(dict.fromkeys(self.resolve(each, sweeps=True) for each in given))

    def knows(self, any_id: str) -> bool:
        if is_sweep(any_id):
            return any_id in self._sweeps or bool(self._db.sweep(any_id))
        return bool(self.state_of(any_id))

    def job(self, job_id: str) -> Job:
        if not (job := self.active.get(job_id) or self._db.job(job_id)):
            raise UsageError(f"{job_id} has been removed.")
        return job

    def sweep(self, sweep_id: str) -> Sweep:
        if not (sweep := self._sweeps.get(sweep_id) or self._db.sweep(sweep_id)):
            raise NotFound(f"There is no sweep {sweep_id!r}. `monkey list sweeps` shows their ids.")
        return sweep

    def needs_of(self, any_id: str) -> Requirements:
        return (self.sweep(any_id) if is_sweep(any_id) else self.job(any_id)).needs

    def details(self, any_id: str) -> Details:
        if is_sweep(any_id):
            return self.sweep(any_id).details
        found = self._pending.new.get(any_id) or self._db.details(any_id)
        return replace(found, **changed) if (changed := self._pending.details.get(any_id)) else found

    def spec(self, name: str) -> JobSpec:
        return self._pending.specs.get(name) or self._db.spec(name)

    def code_taken_at(self, job: Job) -> float:
        """A trial has its sweep's code, a rerun its original's, and a retry may have later code."""
        return self.spec_of(job.id).libraries.taken_at or (self.sweep(job.sweep) if job.sweep else job).created_at

    def spec_of(self, any_id: str) -> JobSpec:
        return self.spec(self.details(any_id).spec)

    def state_of(self, any_id: str) -> State | None:
        """None if there is no such job or sweep. A sweep has a final state only once its end is stored."""
        if job := self.active.get(any_id):
            return job.state
        if sweep := self._sweeps.get(any_id):
            is_running = bool(self.gate(any_id).inside)
            return State.PAUSED if sweep.halt == "paused" else State.RUNNING if is_running else State.QUEUED
        if not is_sweep(any_id):
            return self._db.state_of(any_id)
        return ended.final_state(self._db.tally(any_id)) if (ended := self._db.sweep(any_id)) else None

    def id_for_request(self, request: str, kind: Literal["job", "sweep"]) -> str | None:
        """What a submit with that request id has made, be it stored yet or not."""
        unstored = self._pending.new if kind == "job" else {key: each.details for key, each in self._sweeps.items()}
        found = next((any_id for any_id, each in unstored.items() if each.request == request), None)
        return found or self._db.id_for_request(request, kind)

    def secrets_in_use(self) -> set[str | None]:
        """The names in the secret store that a job or a sweep has."""
        unstored = [*self._pending.new.values(), *(each.details for each in self._sweeps.values())]
        changed = (each.get("private") for each in self._pending.details.values())
        return {*self._db.secrets(), *(each.private for each in unstored), *changed}

    def gate(self, sweep_id: str) -> Gate:
        """Of a sweep that is under way. Only the store changes it."""
        return self._scheduler.gates[sweep_id]

    def unfinished_trials(self, sweep_id: str) -> list[Job]:
        return [self.active[each] for each in self.gate(sweep_id).unfinished] if sweep_id in self._sweeps else []

    def last_trial(self, sweep_id: str) -> int:
        """Its number, be it stored yet or not."""
        return max([self._db.last_trial(sweep_id), *(job.trial or 0 for job in self.unfinished_trials(sweep_id))])

    def reason(self, job: Job) -> str | None:
        return self._scheduler.reason(job)

    def leads(self, job: Job, provider: str) -> dict[str, str] | None:
        return self._scheduler.leads(job, provider)

    def throttles(self, job: Job) -> bool:
        return self._scheduler.throttles(job)

    def setting(self, key: str) -> Any:
        return self._pending.settings[key] if key in self._pending.settings else self._db.setting(key)

    # Changing

    def next_id(self, kind: str, now: float) -> tuple[str, int]:
        """An id that has never been given, and its serial number."""
        return self._counter.next_id(kind, now), self._counter.serial

    def add_spec(self, spec: JobSpec) -> str:
        name = hashlib.sha256(json.dumps(spec, default=vars).encode()).hexdigest()[:24]
        self._pending.specs[name] = spec
        return name

    def admit(self, newcomers: Iterable[tuple[Job, Details]]) -> None:
        """Queue new jobs. They are accepted only once `written` returns."""
        self.remember("counter", vars(self._counter))
        for job, details in newcomers:
            self._pending.new[job.id] = details
            self._note(None, job)

    def admit_sweep(self, sweep: Sweep, trials: Iterable[tuple[Job, Details]]) -> None:
        """The sweep and these trials become durable together, or none does."""
        self._pending.new_sweeps.add(sweep.id)
        self._pending.sweeps[sweep.id] = sweep
        self._put_sweep(sweep)
        self.admit(trials)

    def extend_sweep(self, sweep: Sweep, trials: Iterable[tuple[Job, Details]]) -> None:
        """The sweep's new plan and these trials become durable together, or it stays as it was."""
        self._pending.extended.setdefault(sweep.id, self.sweep(sweep.id))
        self._replace_sweep(sweep)
        self.admit(trials)

    def change(self, job_id: str, next_value: Callable[[Job], Job], *, urgent: bool = True) -> Job:
        old = self.job(job_id)
        return self.replace(old, next_value(old), urgent=urgent)

    def replace(self, old: Job, job: Job, *, urgent: bool = True) -> Job:
        """A change that is not `urgent` waits a moment, to share the next transaction."""
        if job is not old:
            self._note(old, job)
            self._schedule(0 if urgent else 0.05)
        return job

    def set_details(self, job_id: str, **changes: Unpack[DetailChanges]) -> None:
        self._pending.details.setdefault(job_id, {}).update(changes)
        self._schedule()

    def set_awaited(self, job_id: str, awaited: bool) -> None:
        """Note whether `monkey wait` has told its owner of the job's failure."""
        self._pending.awaited[job_id] = awaited
        self._schedule()

    def change_sweep(self, sweep_id: str, **changes: Unpack[SweepChanges]) -> None:
        """To take up one that has ended, set `ended_at` to None before any of its trials is changed."""
        self._replace_sweep(replace(self.sweep(sweep_id), **changes))

    def _replace_sweep(self, sweep: Sweep) -> None:
        old, self._pending.sweeps[sweep.id] = self.sweep(sweep.id), sweep
        self._put_sweep(sweep)
        if old.ended_at and not sweep.ended_at:
            self._scheduler.wait_again_for(sweep.id)
        has_news = (sweep.ended_at and not old.ended_at) or (sweep.announced_hold and not old.announced_hold)
        if has_news and sweep.notifies:
            self._pending.notices.append(sweep.id)
        self.replan()

    def set_doubt(self, sweep_id: str, why: str | None) -> None:
        """Hold a sweep for a reason that its search has found, or no longer. A new core finds that again."""
        if (gate := self.gate(sweep_id)).doubt != why:
            gate.doubt = why
            self.replan()

    def remember(self, key: str, value: object) -> None:
        self._pending.settings[key] = value
        self._schedule()

    def replan(self) -> None:
        self._scheduler.needs_placing = True
        self._schedule()

    def remove(self, ids: Collection[str]) -> None:
        """Delete jobs and sweeps that have ended, at once."""
        self._ballast.make_room()
        self._db.delete(ids)
        for job_id in self.active.keys() & ids:
            self._pending.jobs.pop(job_id, None)
            self._scheduler.forget(job_id)
            self.replan()

    def mark_notice(self, notice: int, tried: Collection[int]) -> None:
        """Store at once which of its targets have been tried."""
        self._db.mark_notice(notice, tried)

    def drop_notice(self, notice: int) -> None:
        self._db.drop_notice(notice)

    # Waiting

    async def written(self) -> None:
        """Wait until every change so far is durable. Raises Unwritable if it cannot be."""
        if self._written:
            self._schedule()
        if self._written and (error := await asyncio.shield(self._written)):
            raise error

    async def stored(self, job_id: str) -> Job | None:
        """The job, once the database agrees with it. None if it is no longer active."""
        while job_id in self._pending.jobs:
            assert self._written
            await asyncio.shield(self._written)
        return self.active.get(job_id)

    async def intended(self, job_id: str) -> Job | None:
        """As `stored`, but only its launches are waited for. What was merely seen of them may follow later."""
        stored, job = self._pending.jobs.get(job_id, (None, None))
        return job if stored and job and stored.launches == job.launches else await self.stored(job_id)

    async def next_change(self, any_id: str, timeout: float) -> None:
        await wait_at_most(timeout, self._watched.setdefault(any_id, asyncio.Event()))

    # Committing

    def _state_for_scheduler(self, any_id: str) -> State | None:
        """The scheduler cannot stop halfway through a change. Those who run after it wait for the next write."""
        try:
            return self.state_of(any_id)
        except Unreachable:
            self._unread.add(any_id)
            return State.RUNNING

    def _note(self, old: Job | None, job: Job) -> None:
        stored = self._pending.jobs[job.id][0] if job.id in self._pending.jobs else old
        self._pending.jobs[job.id] = (stored, job)
        self._scheduler.put(job)
        if job.notifies and job.state in FINAL and old and old.state not in FINAL:
            self._pending.notices.append(job.id)

    def _put_sweep(self, sweep: Sweep) -> None:
        if sweep.id not in self._sweeps:
            gate = Gate(sweep.id, sweep.plan.max_parallel, released=False)
            for job in () if sweep.id in self._pending.new_sweeps else self._db.opening_trials(sweep.id, OPENERS):
                gate.note(self.active.get(job.id, job))
            gate.unsuccessful.update(self._db.unsuccessful_trials(sweep.id))
            self._scheduler.gates[sweep.id] = gate
        self._sweeps[sweep.id] = sweep
        self.gate(sweep.id).released = sweep.released or sweep.plan.runs_all
        self.gate(sweep.id).has_all_trials = not sweep.plan.space

    def _forget_sweep(self, sweep_id: str) -> None:
        del self._sweeps[sweep_id], self._scheduler.gates[sweep_id]
        self._scheduler.line_up_dependents(sweep_id)
        self.replan()

    def _schedule(self, delay: float = 0) -> None:
        loop = asyncio.get_running_loop()
        if not self._written:
            self._written = loop.create_future()
        elif self._delayed and not delay and not self._trouble:
            self._delayed.cancel()
        else:
            return
        self._delayed = loop.call_later(delay, self._flush) if delay else None
        if not delay:
            loop.call_soon(self._flush)

    def _flush(self) -> None:
        written, self._delayed = self._written, None
        assert written
        has_placed = self._try_placing()
        error = self._try_writing()
        self._written, self._trouble = None, str(error) if error else None
        if error or self._scheduler.has_work:  # A round may have been cut short.
            self._schedule(0 if has_placed and not error else 1)
        try:
            self._turn_away_newcomers() if error else self._announce()
        finally:
            written.set_result(error)

    def _try_placing(self) -> bool:
        """A fault in placement must not keep a result or a cancel from being stored."""
        try:
            if self._scheduler.has_work:
                self._place()
        except Exception:
            log.exception("could not place the queued jobs")
            self._scheduler.needs_placing = True
            return False
        return True

    def _place(self) -> None:
        self._scheduler.needs_placing = False
        jobs, machines = self._scheduler.place(self._pools(), time.time())
        for job in jobs:
            self._note(self.active[job.id], job)
        if machines:
            self.machines_ordered.emit(machines)

    def _try_writing(self) -> Unwritable | None:
        while self._pending:
            try:
                self._db.write(self._pending)
                break
            except (Unreachable, Unwritable) as error:
                if isinstance(error, Unwritable) and self._ballast.drop():
                    continue
                if not self._trouble:
                    log.error("%s", error)
                return Unwritable(str(error))
            except Exception as error:
                log.exception("could not store a change")
                return Unwritable(f"The core failed: {error!r}")
        return None

    def _turn_away_newcomers(self) -> None:
        """Their clients are told that they were refused, so they must never run."""
        pending = self._pending
        for job_id in pending.new:
            del pending.jobs[job_id]
            self._scheduler.forget(job_id)
        for sweep_id in pending.new_sweeps:
            del pending.sweeps[sweep_id]
            self._forget_sweep(sweep_id)
        for old in pending.extended.values():
            sweep = replace(self._sweeps[old.id], plan=old.plan)
            if old.halt == "cancelled" and all(job.state is State.STOPPING for job in self.unfinished_trials(old.id)):
                sweep = replace(sweep, halt=old.halt)
            if old.ended_at and not self.gate(old.id).unfinished:  # A retry may have come with the extension.
                sweep = replace(sweep, ended_at=old.ended_at)
            pending.sweeps[old.id] = sweep
            self._put_sweep(sweep)
        pending.new, pending.new_sweeps, pending.extended = {}, set(), {}

    def _announce(self) -> None:
        changes, self._pending = self._pending, Changes()
        unread, self._unread = self._unread, set()
        for any_id in unread:
            self._scheduler.line_up_dependents(any_id)
            self._scheduler.needs_placing = True
            self._schedule(1)
        for stored, job in changes.jobs.values():
            if stored.state is not job.state if stored else not job.sweep:
                log.info("%s %s%s", job.id, job.state, f": {job.reason}" if job.reason else "")
            if not job.is_active:
                self._scheduler.forget(job.id)
        for sweep in changes.sweeps.values():
            if sweep.ended_at:
                self._forget_sweep(sweep.id)
            self.sweep_changed.emit(sweep)
        for stored, job in changes.jobs.values():
            self.job_changed.emit(stored, job)
        for job_id, changed in changes.details.items():
            if "metrics" in changed:
                self.metrics_changed.emit(job_id)
        if any("tags" in changed or "note" in changed for changed in changes.details.values()):
            self.labels_changed.emit()
        if changes.notices:
            self.notices_due.emit()
        for any_id in (*changes.jobs, *changes.sweeps) if self._watched else ():
            if event := self._watched.pop(any_id, None):
                event.set()
