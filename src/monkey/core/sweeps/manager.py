"""All sweeps: accepting, finding and storing them, with a pilot for each that is under way."""

import asyncio
import importlib.util
import time
from collections import Counter
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement

from monkey.common.errors import UsageError
from monkey.core.jobs.model import Job, Requirements, State
from monkey.core.store.db.line import Unwritable
from monkey.core.store.db.rows import Details
from monkey.core.store.db.schema import sweeps
from monkey.core.sweeps.controller import SweepController
from monkey.core.sweeps.model import Sweep, read_sweep
from monkey.spec.sweeps.plan import Plan, Point
from monkey.spec.sweeps.space import refuse_too_many

if TYPE_CHECKING:
    from monkey.core.app import Core


class Sweeps:
    def __init__(self, core: "Core") -> None:
        self.core = core
        self.engine = core.engine
        self.controllers: dict[str, SweepController] = {}
        core.engine.listeners.append(lambda _, job: self.hear_of(job))

    def load(self) -> None:
        for sweep in self.find(sweeps.c.ended_at.is_(None)):
            self.controllers[sweep.id] = SweepController(self.core, sweep)

    def hear_of(self, job: Job) -> None:
        if job.sweep and (controller := self.controllers.get(job.sweep)):
            controller.wake(job)

    def find(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Sweep]:
        found = self.core.db.read(sweeps.select().where(*conditions).order_by(sweeps.c.serial.desc()).limit(limit))
        return [self.controllers[row.id].sweep if row.id in self.controllers else read_sweep(row) for row in found]

    def get(self, sweep_id: str) -> Sweep:
        found = self.find(sweeps.c.id == sweep_id)
        if not found:
            raise UsageError(f"There is no sweep {sweep_id!r}. `monkey list sweeps` shows their ids.")
        return found[0]

    async def accept(
        self, details: Details, plan: Plan, points: list[Point], needs: Requirements, *, notifies: bool
    ) -> Sweep:
        """The sweep and all its known trials become durable together, or none does."""
        refuse_too_many(max(plan.trials, len(points)))
        if (plan.space or plan.pruner) and not (plan.goal and importlib.util.find_spec("optuna")):
            raise UsageError("TPE and pruning need the `sweeps` extra. Where Monkey is installed: pip install optuna")
        known = [
            controller.sweep
            for controller in self.controllers.values()
            if controller.sweep.details.request == details.request
        ]
        if known := known or self.find(sweeps.c.request == details.request):
            await self.engine.written()
            return known[0]
        now, counter = time.time(), self.engine.counter
        sweep = Sweep(counter.next_id("sweep", now), counter.serial, plan, details, needs, now, notifies)
        trials = self._trials(sweep, points, 1)  # first, since a value may be refused
        self.controllers[sweep.id] = SweepController(self.core, sweep)
        self.save(sweep)
        self.engine.admit(trials)
        try:
            await self.engine.written()
        except Unwritable:
            self.engine.pending.sweeps.pop(sweep.id, None)
            self.controllers.pop(sweep.id).task.cancel()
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
        if controller := self.controllers.get(sweep.id):
            controller.gate.released = sweep.released or sweep.plan.runs_all
            controller.wake()

    def end(self, sweep: Sweep) -> None:
        del self.controllers[sweep.id], self.engine.ledger.gates[sweep.id]
        sweep.ended_at = time.time()
        self.save(sweep, announce=True)
        self.engine.ledger.line_up_dependents(sweep.id)

    def reopen(self, sweep_id: str) -> Sweep:
        """Before any of its jobs is retried."""
        sweep = self.get(sweep_id)
        if sweep_id not in self.controllers:
            sweep.ended_at = None
            self.controllers[sweep_id] = SweepController(self.core, sweep)
            self.save(sweep)
        return sweep

    def tally(self, sweep_id: str) -> Counter[str]:
        """How many trials are in each state, with `pruned` apart from `cancelled`."""
        return self.core.db.tally(sweep_id)

    def state_of(self, sweep_id: str, tally: Counter[str] | None = None) -> State:
        """A pruned trial is no failure."""
        if controller := self.controllers.get(sweep_id):
            return (
                State.PAUSED
                if controller.sweep.halt == "paused"
                else State.RUNNING
                if controller.gate.inside
                else State.QUEUED
            )
        tally = self.tally(sweep_id) if tally is None else tally
        sweep = self.get(sweep_id)
        if sweep.halt == "cancelled" and (tally[State.CANCELLED] or tally.total() < sweep.plan.trials):
            return State.CANCELLED
        return State.FAILED if tally[State.FAILED] else State.CANCELLED if tally[State.CANCELLED] else State.SUCCEEDED

    async def close(self) -> None:
        for controller in self.controllers.values():
            controller.task.cancel()
        await asyncio.gather(*(controller.task for controller in self.controllers.values()), return_exceptions=True)
