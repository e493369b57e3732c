"""Makes each change to a job durable before anything is done about it, many to a transaction."""

import asyncio
import contextlib
import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from monkey._errors import UsageError
from monkey.core.ballast import Ballast
from monkey.core.db.database import Changes, Database, Unwritable
from monkey.core.db.rows import Details
from monkey.core.ids import Counter
from monkey.core.ledger import Ledger
from monkey.core.model import Job
from monkey.core.placement import Pool
from monkey.spec.submission import JobSpec

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, db: Database, ballast: Ballast, pools: Callable[[], Mapping[str, Pool]]) -> None:
        self.db = db
        self.ledger = Ledger(db.state_of)
        self.listeners: list[Callable[[Job | None, Job], None]] = []  # told of each change once it is stored
        self.trouble: str | None = None
        self.counter = Counter(**db.setting("counter") or {"offset": int.from_bytes(os.urandom(2))})
        self._ballast = ballast
        self._pools = pools
        self._changes = Changes()
        self._written: asyncio.Future[Unwritable | None] | None = None
        self._watchers: defaultdict[str, set[asyncio.Future[None]]] = defaultdict(set)

    def load(self) -> None:
        for job in self.db.active_jobs():
            self.ledger.put(job)
            for listener in self.listeners:
                listener(job, job)
        self.replan()

    def resolve(self, reference: str) -> str:
        """The id that a user means by an id or its three letters."""
        if reference.isascii() and len(reference) == 3:
            found = self.db.newest_with_letters(reference.lower())
        else:
            known = reference in self.ledger.jobs or (reference.isascii() and self.db.state_of(reference))
            found = reference if known else None
        if not found:
            raise UsageError(f"There is no job {reference!r}. `monkey list jobs` shows their ids.")
        return found

    def job(self, job_id: str) -> Job:
        job = self.ledger.jobs.get(job_id) or self.db.job(job_id)
        if not job:
            raise UsageError(f"{job_id} has been removed.")
        return job

    def admit(self, job: Job, details: Details, spec: JobSpec) -> Job:
        """Give a job its id and queue it. It is accepted only once `written` returns."""
        job = replace(job, id=self.counter.next_id("monkey", job.created_at), serial=self.counter.serial)
        self._changes.settings["counter"] = vars(self.counter)
        self._changes.new[job.id] = replace(details, spec=self._changes.add_spec(spec))
        self._note(None, job)
        return job

    def pending_request(self, request: str) -> str | None:
        return next((job_id for job_id, each in self._changes.new.items() if each.request == request), None)

    def being_admitted(self) -> list[Details]:
        return list(self._changes.new.values())

    def change(self, job_id: str, next_value: Callable[[Job], Job]) -> Job:
        old = self.job(job_id)
        job = next_value(old)
        if job is not old:
            self._note(old, job)
        return job

    def remember(self, key: str, value: object) -> None:
        self._changes.settings[key] = value
        self._schedule()

    def replan(self) -> None:
        self.ledger.needs_placing = True
        self._schedule()

    async def written(self) -> None:
        """Wait until every change so far is durable. Raises Unwritable if it cannot be."""
        if self._written and (error := await asyncio.shield(self._written)):
            raise error

    async def stored(self, job_id: str) -> Job | None:
        """The job, once the database agrees with it. None if it is no longer active."""
        while job_id in self._changes.jobs:
            with contextlib.suppress(Unwritable):
                await self.written()
        return self.ledger.jobs.get(job_id)

    async def next_change(self, job_id: str, patience: float) -> None:
        changed = asyncio.get_running_loop().create_future()
        self._watchers[job_id].add(changed)
        try:
            await asyncio.wait([changed], timeout=patience)
        finally:
            self._watchers[job_id].discard(changed)
            if not self._watchers[job_id]:
                del self._watchers[job_id]

    def _note(self, old: Job | None, job: Job) -> None:
        stored = self._changes.jobs[job.id][0] if job.id in self._changes.jobs else old
        self._changes.jobs[job.id] = (stored, job)
        self.ledger.put(job)
        self._schedule()

    def _schedule(self, delay: float = 0) -> None:
        if not self._written:
            loop = asyncio.get_running_loop()
            self._written = loop.create_future()
            loop.call_later(delay, self._flush) if delay else loop.call_soon(self._flush)

    def _flush(self) -> None:
        written, error = self._written, None
        assert written
        try:
            if self.ledger.needs_placing and self.ledger.queue:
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
            self._announce()
        written.set_result(error)

    def _write(self) -> None:
        while self._changes.jobs or self._changes.settings:
            try:
                return self.db.write(self._changes)
            except Unwritable:
                if not self._ballast.drop():
                    raise

    def _turn_away_new_jobs(self) -> None:
        """Their clients are told that they were refused, so they must never run."""
        for job_id in self._changes.new:
            del self._changes.jobs[job_id]
            self.ledger.forget(job_id)
        self._changes.new, self._changes.specs = {}, {}

    def _announce(self) -> None:
        changes, self._changes = self._changes, Changes()
        for stored, job in changes.jobs.values():
            if not stored or stored.state is not job.state:
                log.info("%s %s%s", job.id, job.state, f": {job.reason}" if job.reason else "")
            if not job.is_active:
                self.ledger.forget(job.id)
        for stored, job in changes.jobs.values():
            for listener in self.listeners:
                listener(stored, job)
            for changed in self._watchers.get(job.id, ()):
                if not changed.done():
                    changed.set_result(None)
