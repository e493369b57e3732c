"""All sweeps: accepting, finding and storing them, with a pilot for each that is under way."""

import asyncio
import importlib.util
import time
from collections import Counter
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement

from monkey.common.errors import UsageError
from monkey.core.jobs.model import Job, Needs, State
from monkey.core.store.db.line import Unwritable
from monkey.core.store.db.rows import Details
from monkey.core.store.db.schema import sweeps
from monkey.core.sweeps.controller import Pilot
from monkey.core.sweeps.model import Sweep, read_sweep
from monkey.spec.sweeps.plan import Plan, Point
from monkey.spec.sweeps.space import refuse_too_many

if TYPE_CHECKING:
    from monkey.core.app import Core


class Sweeps:
    def __init__(self, core: "Core") -> None:
        self.core = core
        self.engine = core.engine
        self.pilots: dict[str, Pilot] = {}
        core.engine.listeners.append(lambda _, job: self.hear_of(job))

    def load(self) -> None:
        for sweep in self.find(sweeps.c.ended_at.is_(None)):
            self.pilots[sweep.id] = Pilot(self.core, sweep)

    def hear_of(self, job: Job) -> None:
        if job.sweep and (pilot := self.pilots.get(job.sweep)):
            pilot.wake(job)

    def find(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Sweep]:
        found = self.core.db.read(sweeps.select().where(*conditions).order_by(sweeps.c.serial.desc()).limit(limit))
        return [self.pilots[row.id].sweep if row.id in self.pilots else read_sweep(row) for row in found]

    def get(self, sweep_id: str) -> Sweep:
        found = self.find(sweeps.c.id == sweep_id)
        if not found:
            raise UsageError(f"There is no sweep {sweep_id!r}. `monkey list sweeps` shows their ids.")
        return found[0]

    async def accept(self, details: Details, plan: Plan, points: list[Point], needs: Needs, *, notifies: bool) -> Sweep:
        """The sweep and all its known trials become durable together, or none does."""
        refuse_too_many(max(plan.trials, len(points)))
        if (plan.space or plan.pruner) and not (plan.goal and importlib.util.find_spec("optuna")):
            raise UsageError("TPE and pruning need the `sweeps` extra. Where Monkey is installed: pip install optuna")
        known = [pilot.sweep for pilot in self.pilots.values() if pilot.sweep.details.request == details.request]
        if known := known or self.find(sweeps.c.request == details.request):
            await self.engine.written()
            return known[0]
        now, counter = time.time(), self.engine.counter
        sweep = Sweep(counter.next_id("sweep", now), counter.serial, plan, details, needs, now, notifies)
        trials = self._trials(sweep, points, 1)  # first, since a value may be refused
        self.pilots[sweep.id] = Pilot(self.core, sweep)
        self.save(sweep)
        self.engine.admit(trials)
        try:
            await self.engine.written()
        except Unwritable:
            self.engine.pending.sweeps.pop(sweep.id, None)
            self.pilots.pop(sweep.id).task.cancel()
            del self.engine.ledger.gates[sweep.id]
            raise
        return sweep

    def add_trials(self, sweep: Sweep, points: list[Point], *, first: int) -> None:
        self.engine.admit(self._trials(sweep, points, first))

    def _trials(self, sweep: Sweep, points: list[Point], first: int) -> list[tuple[Job, Details]]:
        spec, counter, now = self.engine.spec(sweep.details.spec), self.engine.counter, time.time()
        return [
            sweep.trial(counter.next_id("monkey", now), counter.serial, number, point, spec)
            for number, point in enumerate(points, first)
        ]

    def save(self, sweep: Sweep, *, announce: bool = False) -> None:
        self.engine.pending.sweeps[sweep.id] = sweep.row()
        if announce and sweep.notifies:
            self.engine.pending.notices.append(sweep.id)
        self.engine.replan()
        if pilot := self.pilots.get(sweep.id):
            pilot.gate.released = sweep.released or sweep.plan.runs_all
            pilot.wake()

    def end(self, sweep: Sweep) -> None:
        del self.pilots[sweep.id], self.engine.ledger.gates[sweep.id]
        sweep.ended_at = time.time()
        self.save(sweep, announce=True)
        self.engine.ledger.line_up_dependents(sweep.id)

    def reopen(self, sweep_id: str) -> Sweep:
        """Before any of its jobs is retried."""
        sweep = self.get(sweep_id)
        if sweep_id not in self.pilots:
            sweep.ended_at = None
            self.pilots[sweep_id] = Pilot(self.core, sweep)
            self.save(sweep)
        return sweep

    def tally(self, sweep_id: str) -> Counter[str]:
        """How many trials are in each state, with `pruned` apart from `cancelled`."""
        return self.core.db.tally(sweep_id)

    def state_of(self, sweep_id: str, tally: Counter[str] | None = None) -> State:
        """A pruned trial is no failure."""
        if pilot := self.pilots.get(sweep_id):
            return (
                State.PAUSED if pilot.sweep.halt == "paused" else State.RUNNING if pilot.gate.inside else State.QUEUED
            )
        tally = self.tally(sweep_id) if tally is None else tally
        sweep = self.get(sweep_id)
        if sweep.halt == "cancelled" and (tally[State.CANCELLED] or tally.total() < sweep.plan.trials):
            return State.CANCELLED
        return State.FAILED if tally[State.FAILED] else State.CANCELLED if tally[State.CANCELLED] else State.SUCCEEDED

    async def close(self) -> None:
        for pilot in self.pilots.values():
            pilot.task.cancel()
        await asyncio.gather(*(pilot.task for pilot in self.pilots.values()), return_exceptions=True)
