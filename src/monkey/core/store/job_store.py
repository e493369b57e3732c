"""Makes each change to a job durable before anything is done about it, many to a transaction."""

import asyncio
import hashlib
import json
import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextvars import ContextVar

from monkey.common.errors import UsageError
from monkey.core.jobs.ids import Counter
from monkey.core.jobs.model import FINAL, Job, State
from monkey.core.scheduler.placement import Pool
from monkey.core.scheduler.state import SchedulerState
from monkey.core.store.ballast import Ballast
from monkey.core.store.db.changes import Changes
from monkey.core.store.db.database import Database
from monkey.core.store.db.line import Unreachable, Unwritable
from monkey.core.store.db.rows import Details
from monkey.spec.job.submission import JobSpec

log = logging.getLogger(__name__)


class JobStore:
    def __init__(
        self,
        db: Database,
        ballast: Ballast,
        pools: Callable[[], Mapping[str, Pool]],
        stored_state: Callable[[str], State | None],
    ) -> None:
        self.db = db
        self.ledger = SchedulerState(self._state_for_ledger)
        self._stored_state = stored_state
        self._unread: set[str] = set()  # jobs that others run after, whose state the database could not give
        self.listeners: list[Callable[[Job | None, Job], None]] = []  # told of each change once it is stored
        # Whose request is being served. Everyone's jobs share the letters, so one's own come first.
        self.asker: ContextVar[str | None] = ContextVar("asker", default=None)
        self.on_notices: Callable[[], None] = lambda: None
        self.trouble: str | None = None
        self.counter = Counter(**db.setting("counter") or {"offset": int.from_bytes(os.urandom(2))})
        self._ballast = ballast
        self._pools = pools
        self.pending = Changes()
        self._unwritten_specs: dict[str, JobSpec] = {}
        self._written: asyncio.Future[Unwritable | None] | None = None
        self._delayed: asyncio.TimerHandle | None = None
        self._watchers: defaultdict[str, set[asyncio.Future[None]]] = defaultdict(set)

    def _state_for_ledger(self, job_id: str) -> State | None:
        """The ledger cannot stop halfway through a change. Those who run after the job wait for the next write."""
        try:
            return self._stored_state(job_id)
        except Unreachable:
            self._unread.add(job_id)
            return State.RUNNING

    def load(self) -> None:
        for job in self.db.active_jobs():
            self.ledger.put(job)
            for listener in self.listeners if job.launches else ():
                listener(job, job)
        self.replan()

    def resolve(self, reference: str, *, sweeps: bool = False) -> str:
        """The id that a user means by an id or its three letters."""
        if reference.isascii() and len(reference) == 3:
            found = self.db.newest_with_letters(reference.lower(), self.asker.get())
        else:
            found = reference if reference.isascii() and self.knows(reference) else None
        if not found:
            kind = "sweep" if reference.startswith("sweep") else "job"
            raise UsageError(f"There is no {kind} {reference!r}. `monkey list {kind}s` shows their ids.")
        if found.startswith("sweep") and not sweeps:
            raise UsageError(f"{found} is a sweep, and this takes one job. `monkey compare {found}` lists its jobs.")
        return found

    def knows(self, any_id: str) -> bool:
        return bool(any_id in self.ledger.jobs or self.db.state_of(any_id) or self.db.has_sweep(any_id))

    def job(self, job_id: str) -> Job:
        job = self.ledger.jobs.get(job_id) or self.db.job(job_id)
        if not job:
            raise UsageError(f"{job_id} has been removed.")
        return job

    def admit(self, newcomers: list[tuple[Job, Details]]) -> None:
        """Queue jobs whose ids `counter` gave. They are accepted only once `written` returns."""
        self.remember("counter", vars(self.counter))
        for job, details in newcomers:
            self.pending.new[job.id] = details
            self._note(None, job)

    def add_spec(self, spec: JobSpec) -> str:
        body = json.dumps(spec, default=vars)
        name = hashlib.sha256(body.encode()).hexdigest()[:24]
        self.pending.specs[name] = body
        self._unwritten_specs[name] = spec
        return name

    def spec(self, name: str) -> JobSpec:
        return self._unwritten_specs.get(name) or self.db.spec(name)

    def annotate(self, job_id: str, **columns: object) -> None:
        """Store something of a job that is no part of its progress."""
        self.pending.columns.setdefault(job_id, {}).update(columns)
        self._schedule()

    def pending_request(self, request: str) -> str | None:
        return next((job_id for job_id, each in self.pending.new.items() if each.request == request), None)

    def being_admitted(self) -> list[Details]:
        return list(self.pending.new.values())

    def change(self, job_id: str, next_value: Callable[[Job], Job], *, urgent: bool = True) -> Job:
        """One that is not `urgent` waits a moment, to share the next transaction."""
        old = self.job(job_id)
        return self.replace(old, next_value(old), urgent=urgent)

    def replace(self, old: Job, job: Job, *, urgent: bool = True) -> Job:
        if job is not old:
            self._note(old, job)
            self._schedule(0 if urgent else 0.05)
        return job

    def remember(self, key: str, value: object) -> None:
        self.pending.settings[key] = value
        self._schedule()

    def replan(self) -> None:
        self.ledger.needs_placing = True
        self._schedule()

    async def written(self) -> None:
        """Wait until every change so far is durable. Raises Unwritable if it cannot be."""
        if self._written:
            self._schedule()
        if self._written and (error := await asyncio.shield(self._written)):
            raise error

    async def stored(self, job_id: str) -> Job | None:
        """The job, once the database agrees with it. None if it is no longer active."""
        while job_id in self.pending.jobs:
            assert self._written
            await asyncio.shield(self._written)
        return self.ledger.jobs.get(job_id)

    async def next_change(self, job_id: str, timeout: float) -> None:
        changed = asyncio.get_running_loop().create_future()
        self._watchers[job_id].add(changed)
        try:
            await asyncio.wait([changed], timeout=timeout)
        finally:
            self._watchers[job_id].discard(changed)
            if not self._watchers[job_id]:
                del self._watchers[job_id]

    def _note(self, old: Job | None, job: Job) -> None:
        stored = self.pending.jobs[job.id][0] if job.id in self.pending.jobs else old
        self.pending.jobs[job.id] = (stored, job)
        self.ledger.put(job)
        if job.notifies and job.state in FINAL and old and old.state not in FINAL:
            self.pending.notices.append(job.id)

    def _schedule(self, delay: float = 0) -> None:
        loop = asyncio.get_running_loop()
        if not self._written:
            self._written = loop.create_future()
        elif self._delayed and not delay and not self.trouble:
            self._delayed.cancel()
        else:
            return
        self._delayed = loop.call_later(delay, self._flush) if delay else None
        if not delay:
            loop.call_soon(self._flush)

    def _flush(self) -> None:
        written, error, self._delayed = self._written, None, None
        assert written
        try:
            if self.ledger.has_work:
                self.ledger.needs_placing = False
                for job in self.ledger.place(self._pools(), time.time()):
                    self._note(self.ledger.jobs[job.id], job)
            self._write()
        except Exception as failure:
            if not isinstance(failure, Unwritable):
                log.exception("could not store a change")
            elif not self.trouble:
                log.error("%s", failure)
            error = failure if isinstance(failure, Unwritable) else Unwritable(f"The core failed: {failure!r}")
        self._written, self.trouble = None, str(error) if error else None
        if error:
            self._turn_away_new_jobs()
            self._schedule(1)
        else:
            if self.ledger.has_work:  # the round was cut short
                self._schedule()
            self._announce()
        written.set_result(error)

    def _write(self) -> None:
        while self.pending:
            try:
                return self.db.write(self.pending)
            except Unreachable as error:
                raise Unwritable(str(error)) from None
            except Unwritable:
                if not self._ballast.drop():
                    raise

    def _turn_away_new_jobs(self) -> None:
        """Their clients are told that they were refused, so they must never run."""
        for job_id in self.pending.new:
            del self.pending.jobs[job_id]
            self.ledger.forget(job_id)
        self.pending.new = {}

    def _announce(self) -> None:
        changes, self.pending = self.pending, Changes()
        self._unwritten_specs = {}
        unread, self._unread = self._unread, set()
        for job_id in unread:
            self.ledger.line_up_dependents(job_id)
            self.ledger.needs_placing = True
            self._schedule(1)
        if changes.notices:
            self.on_notices()
        for stored, job in changes.jobs.values():
            if stored.state is not job.state if stored else not job.sweep:
                log.info("%s %s%s", job.id, job.state, f": {job.reason}" if job.reason else "")
            if not job.is_active:
                self.ledger.forget(job.id)
        for stored, job in changes.jobs.values():
            for listener in self.listeners:
                listener(stored, job)
            for changed in self._watchers.get(job.id, ()):
                if not changed.done():
                    changed.set_result(None)
