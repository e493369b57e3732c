"""Sweeps as users see them in JSON."""

import time
from dataclasses import dataclass

from monkey.agent.site.layout import Site
from monkey.common.tables import command_line
from monkey.core.billing.cost_tracker import CostTracker
from monkey.core.jobs.model import State
from monkey.core.results import comparison, tables
from monkey.core.results.job_views import moment, origin_of
from monkey.core.results.tables.notes import on_winners
from monkey.core.store.job_store import JobStore
from monkey.core.sweeps.manager import Sweeps
from monkey.providers.transport.connection import in_thread
from monkey.spec.results.query import Query
from monkey.spec.sweeps import ranking
from monkey.spec.views.results import TableView
from monkey.spec.views.sweeps import FullSweepView, SweepView


@dataclass(eq=False)
class SweepViews:
    """Builds the views of sweeps, from the store and from what their controllers know. It changes nothing."""

    _store: JobStore
    _site: Site
    _sweeps: Sweeps
    _costs: CostTracker

    def brief(self, sweep_id: str) -> SweepView:
        sweep, tally = self._store.sweep(sweep_id), self._store.history.tally(sweep_id)
        plan, state, reason = sweep.plan, sweep.final_state(tally), None
        if sweep.halt == "paused" and not sweep.ended_at:
            state, reason = State.PAUSED, f"paused; `monkey resume {sweep.id}` goes on"
        elif not sweep.ended_at:
            gate = self._store.gate(sweep.id)
            state = State.RUNNING if gate.inside and tally[State.QUEUED] != len(gate.unfinished) else State.QUEUED
            reason = self._sweeps.trouble(sweep.id) or gate.hold or sweep.needs.terms.spent
            if not reason and state is State.QUEUED and (trial := self._store.history.last_queued_trial(sweep.id)):
                reason = self._store.reason(self._store.job(trial))
        elif state is not State.SUCCEEDED:
            counts = [f"{tally[each]} {each}" for each in (State.FAILED, State.CANCELLED) if tally[each]]
            reason = (
                f"{' and '.join(counts) or 'stopped short'} of {plan.trials} trials; `monkey retry {sweep.id}` goes on"
            )
        return {
            "id": sweep.id,
            "name": sweep.details.name,
            "project": sweep.details.project,
            "owner": sweep.details.owner,
            "tags": sweep.details.tags,
            "note": sweep.details.note,
            "command": command_line(sweep.details.command),
            "state": "held" if self._sweeps.is_held(sweep.id) and state is not State.PAUSED else state.value,
            "reason": reason,
            "trials": plan.trials,
            "counts": dict(tally),
            "search": "tpe" if plan.space else "fixed",
            "goal": comparison.goal_view(plan.goal),
            "pruner": plan.pruner,
            "seed": plan.seed,
            "max_parallel": plan.max_parallel,
            "cost": self._costs.sweep_cost(sweep.id),
            "budget": sweep.needs.terms.sweep_budget,
            "created_at": moment(sweep.created_at),
            "ended_at": moment(sweep.ended_at),
            "elapsed": round((sweep.ended_at or time.time()) - sweep.created_at, 3),
        }

    async def table(self, sweep_id: str) -> TableView:
        """Its trials as `monkey compare` ranks them."""
        runs = self._runs(sweep_id)
        return await in_thread(lambda: tables.tabulate(runs, Query()))

    def _runs(self, sweep_id: str) -> tables.Runs:
        return tables.gather(self._store.history, self._site, self._store.history.results_of_sweep(sweep_id))

    async def full(self, sweep_id: str) -> FullSweepView:
        view, sweep, runs = self.brief(sweep_id), self._store.sweep(sweep_id), self._runs(sweep_id)
        compared = runs.compared
        goal, doubts = compared.goal, compared.warnings
        rows = await in_thread(lambda: [runs.row(job, goal) for job in compared.jobs]) if goal else []
        scored = [each for each in rows if goal and ranking.score(each, goal.metric) is not None]
        if not goal and view["counts"].get(State.SUCCEEDED):
            silent = sweep.plan.goal and f"no trial reported `{sweep.plan.goal.metric}`; they report nothing"
            doubts = [*doubts, compared.goal_note or silent or ""]
        if view["state"] != "held":  # A hold has said the same already.
            view["reason"] = "; ".join(filter(None, [view["reason"], *doubts])) or None
        return {
            **view,
            **origin_of(self._store.spec(sweep.details.spec)),
            "ranked_by": comparison.goal_view(goal or sweep.plan.goal),
            "best": ranking.ranked(scored, goal)[0] if goal and scored else None,
            "winners_note": on_winners(rows, goal),
            "jobs": [each["id"] for each in compared.jobs],
        }
