"""Sweeps as users see them in JSON."""

import math
import time
from typing import TYPE_CHECKING

from monkey._table import command_line
from monkey.core.db.schema import jobs
from monkey.core.model import State
from monkey.core.sweeps.model import Sweep
from monkey.core.views import View, moment
from monkey.spec import ranking

if TYPE_CHECKING:
    from monkey.core.core import Core


def sweep_view(core: "Core", sweep: Sweep) -> View:
    tally, pilot, plan = core.sweeps.tally(sweep.id), core.sweeps.pilots.get(sweep.id), sweep.plan
    state, reason = core.sweeps.state_of(sweep.id, tally), None
    if pilot and pilot.gate.inside and tally[State.QUEUED] == len(pilot.gate.unfinished):
        state = State.QUEUED
    if pilot and state is State.PAUSED:
        reason = f"paused; `monkey resume {sweep.id}` goes on"
    elif pilot:
        first = state is State.QUEUED and core.db.ids(jobs.c.sweep == sweep.id, jobs.c.state == state.value, limit=1)
        reason = (
            pilot.trouble
            or pilot.gate.hold
            or (core.engine.ledger.reason(core.engine.job(first[0])) if first else None)
        )
    elif state is State.FAILED:
        reason = f"{tally[State.FAILED]} of {tally.total()} trials failed; `monkey retry {sweep.id}` runs those again"
    return {
        "id": sweep.id,
        "name": sweep.details.name,
        "project": sweep.details.project,
        "command": command_line(sweep.details.command),
        "state": "held" if pilot and pilot.is_held and state is not State.PAUSED else state.value,
        "reason": reason,
        "trials": plan.trials,
        "counts": dict(tally),
        "search": "tpe" if plan.space else "fixed",
        "goal": plan.goal and vars(plan.goal),
        "pruner": plan.pruner,
        "seed": plan.seed,
        "max_parallel": plan.max_parallel,
        "created_at": moment(sweep.created_at),
        "ended_at": moment(sweep.ended_at),
        "elapsed": round((sweep.ended_at or time.time()) - sweep.created_at, 3),
    }


def full_sweep_view(core: "Core", sweep: Sweep) -> View:
    results, spec = core.db.results(jobs.c.sweep == sweep.id), core.engine.spec(sweep.details.spec)
    goal = sweep.plan.goal or ranking.guess_goal({name: None for each in results for name in each["metrics"]})
    scored = [each for each in results if goal and not math.isnan(ranking.number(each["metrics"].get(goal.metric)))]
    # A trial that failed or was cut short may have stopped on a lucky value.
    contenders = [each for each in scored if each["state"] not in ("failed", "cancelled", "pruned")] or scored
    return {
        **sweep_view(core, sweep),
        "folder": spec.origin,
        "job_file": spec.job_file,
        "not_code": spec.not_code(),
        "ranked_by": goal and vars(goal),
        "best": ranking.ranked(contenders, goal)[0] if goal and contenders else None,
        "jobs": [each["id"] for each in results],
    }
