"""Sweeps as users see them in JSON."""

import time
from typing import TYPE_CHECKING

from monkey.common.tables import command_line
from monkey.core.jobs.model import State
from monkey.core.results import comparison
from monkey.core.results.views import View, moment
from monkey.core.store.db.schema import jobs
from monkey.core.sweeps.model import Sweep
from monkey.spec.sweeps import ranking

if TYPE_CHECKING:
    from monkey.core.app import Core


def sweep_view(core: "Core", sweep: Sweep) -> View:
    tally, controller, plan = core.sweeps.tally(sweep.id), core.sweeps.controllers.get(sweep.id), sweep.plan
    state, reason = core.sweeps.state_of(sweep.id, tally), None
    if controller and controller.gate.inside and tally[State.QUEUED] == len(controller.gate.unfinished):
        state = State.QUEUED
    if controller and state is State.PAUSED:
        reason = f"paused; `monkey resume {sweep.id}` goes on"
    elif controller:
        first = state is State.QUEUED and core.db.ids(jobs.c.sweep == sweep.id, jobs.c.state == state.value, limit=1)
        reason = (
            controller.trouble
            or controller.gate.hold
            or sweep.needs.terms.spent
            or (core.engine.ledger.reason(core.engine.job(first[0])) if first else None)
        )
    elif state is not State.SUCCEEDED:
        counts = [f"{tally[each]} {each}" for each in (State.FAILED, State.CANCELLED) if tally[each]]
        reason = f"{' and '.join(counts) or 'stopped short'} of {plan.trials} trials; `monkey retry {sweep.id}` goes on"
    return {
        "id": sweep.id,
        "name": sweep.details.name,
        "project": sweep.details.project,
        "owner": sweep.details.owner,
        "command": command_line(sweep.details.command),
        "state": "held" if controller and controller.is_held and state is not State.PAUSED else state.value,
        "reason": reason,
        "trials": plan.trials,
        "counts": dict(tally),
        "search": "tpe" if plan.space else "fixed",
        "goal": plan.goal and vars(plan.goal),
        "pruner": plan.pruner,
        "seed": plan.seed,
        "max_parallel": plan.max_parallel,
        "cost": core.costs.sweep_cost(sweep.id),
        "budget": sweep.needs.terms.sweep_budget,
        "created_at": moment(sweep.created_at),
        "ended_at": moment(sweep.ended_at),
        "elapsed": round((sweep.ended_at or time.time()) - sweep.created_at, 3),
    }


def full_sweep_view(core: "Core", sweep: Sweep) -> View:
    compared = comparison.compare(core.db, core.db.results(jobs.c.sweep == sweep.id))
    view, spec = sweep_view(core, sweep), core.engine.spec(sweep.details.spec)
    goal, doubts = compared.goal, compared.warnings
    scored = [each for each in compared.jobs if goal and ranking.score(each, goal.metric) is not None]
    if not goal and view["counts"].get(State.SUCCEEDED):
        silent = sweep.plan.goal and f"no trial reported `{sweep.plan.goal.metric}`; they report nothing"
        doubts = [*doubts, compared.goal_note or silent or ""]
    if view["state"] != "held":  # A hold has said the same already.
        view["reason"] = "; ".join(filter(None, [view["reason"], *doubts])) or None
    return {
        **view,
        "folder": spec.origin,
        "job_file": spec.job_file,
        "not_code": spec.not_code(),
        "libraries": spec.libraries.shown(),
        **spec.extras.shown(),
        "ranked_by": vars(ranked_by) if (ranked_by := goal or sweep.plan.goal) else None,
        "best": ranking.ranked(scored, goal)[0] if goal and scored else None,
        "jobs": [each["id"] for each in compared.jobs],
    }
