"""What users ask of jobs and sweeps that exist, to change their course."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from monkey.common.errors import Forbidden, MonkeyError
from monkey.core.app import Core
from monkey.core.auth import rights
from monkey.core.auth.team import Caller
from monkey.core.billing import spending
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import FINAL, Job, Requirements, State, Stop
from monkey.core.results import views
from monkey.core.services import admission, bounds
from monkey.core.services.retrying import Retry, for_trial
from monkey.core.store.db.schema import jobs
from monkey.core.sweeps.views import sweep_view
from monkey.spec.job.submission import LatestCode, Revision
from monkey.spec.sweeps.plan import is_sweep

_MOMENT = 3  # most commands stop at once, and a script's next line then finds them stopped
_HALTS = {"cancel": "cancelled", "pause": "paused", "resume": None, "retry": None}


@dataclass
class Action:
    jobs: list[str]
    force: bool = False
    hard: bool = False
    providers: tuple[str, ...] = ()
    instance: str | None = None
    budget: float | None = None
    may_spill: bool = False
    code: dict[str, LatestCode] = field(default_factory=dict)  # for a retry, by the id of a job or sweep
    files: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)  # the private files of that code
    revision: Revision = field(default_factory=Revision)  # for a retry


def resolve_all(core: Core, references: list[str]) -> list[str]:
    return list(dict.fromkeys(core.engine.resolve(each, sweeps=True) for each in references))


def job_ids(core: Core, ids: list[str]) -> list[str]:
    """With each sweep's trials in its place."""
    expanded = (core.db.ids(jobs.c.sweep == each)[::-1] if is_sweep(each) else [each] for each in ids)
    return list(dict.fromkeys(job_id for group in expanded for job_id in group))


def views_of(core: Core, ids: list[str]) -> list[views.View]:
    found = {view["id"]: view for view in views.of_jobs(core, ids)}
    return [sweep_view(core, core.sweeps.get(i)) if is_sweep(i) else found[i] for i in ids if i in found or is_sweep(i)]


async def act(
    core: Core, caller: Caller, verb: str, action: Action, say: Callable[[str, list[str]], None] = lambda *_: None
) -> list[str]:
    """Do it to all of the jobs or, if one refuses, to none. Of a sweep, to the trials that it can be done to.

    `say` is given each id that is moved, with what its new place may cost.
    """
    ids, now, engine = resolve_all(core, action.jobs), time.time(), core.engine
    rights.require_control(core, caller, ids)
    _vet_code(core, caller, action.code)
    for files in action.files.values():
        bounds.check_files(files)
    needs: dict[str, Requirements] = {}
    for each in ids if verb == "move" else ():
        details = core.details(each)
        spec = core.db.spec(details.spec)
        moved = replace(spec, cluster=None, providers=(), only_providers=action.providers, instance=action.instance)
        needs[each] = await admission.needs_of(core, moved, details.owner)
        rights.vet_job(core, caller, spec, needs[each])
        own = _needs(core, each).terms
        agreed = replace(own, may_spill=own.may_spill or action.may_spill)
        say(each, spending.notes_on(core, replace(needs[each], terms=replace(agreed, cluster=None))))
    retry = Retry(core, ids, action.code, action.files, action.revision)
    for each, notes in (await retry.check(caller, action.may_spill)).items() if verb == "retry" else ():
        say(each, notes)
    await engine.written()
    terms = spending.amend(core, ids, action.budget, action.may_spill)
    moves: dict[str, Callable[[Job], Job]] = {
        "cancel": lambda job: lifecycle.cancel(job, now, force=action.force),
        "pause": lifecycle.pause,
        "resume": lambda job: spending.amended(lifecycle.resume(job), terms),
        "retry": retry.moved,
        "move": lambda job: spending.amended(
            lifecycle.move(job, for_trial(core, job, needs.get(job.id) or needs[job.sweep or ""])), terms
        ),
        "preempt": lambda job: lifecycle.preempt(job, hard=action.hard),
    }
    changes: dict[str, tuple[Job, Job]] = {}
    for each in ids:
        found = (
            _trials(core, each, verb, moves[verb]) if is_sweep(each) else [(job := engine.job(each), moves[verb](job))]
        )
        changes.update((old.id, (old, new)) for old, new in found)
    if verb == "retry":
        retry.apply(changes)
    for each in ids:
        if is_sweep(each):
            _steer(core, each, verb, needs.get(each), terms[each])
    for old, new in changes.values():
        engine.replace(old, new)
    await engine.written()
    deadline = time.monotonic() + _MOMENT
    for job_id in changes:
        while (
            (active := engine.ledger.jobs.get(job_id))
            and active.state is State.STOPPING
            and (left := deadline - time.monotonic()) > 0
        ):
            await engine.next_change(job_id, left)
    await asyncio.sleep(0.01 if any(is_sweep(each) for each in ids) else 0)  # for a pilot to note its end
    return ids


def _needs(core: Core, any_id: str) -> Requirements:
    return (core.sweeps.get(any_id) if is_sweep(any_id) else core.engine.job(any_id)).needs


def _vet_code(core: Core, caller: Caller, code: dict[str, LatestCode]) -> None:
    admission.require_snapshots(core, (each for latest in code.values() for each in latest.snapshots()))
    for reference, latest in code.items():
        each = core.engine.resolve(reference, sweeps=True)
        if not rights.owns(core, caller, each):
            raise Forbidden(f"New code would be given the secrets of {each}, so only its owner can do that.")
        if latest.environment.type == "docker":
            for needs in {_needs(core, one) for one in (each, *job_ids(core, [each]))}:  # a trial may have been moved
                rights.vet_environment(core, caller, latest.environment, needs)


def _trials(core: Core, sweep_id: str, verb: str, move: Callable[[Job], Job]) -> list[tuple[Job, Job]]:
    live, controller = core.engine.ledger.jobs, core.sweeps.controllers.get(sweep_id)
    if verb == "retry":
        ended = core.db.find(jobs.c.sweep == sweep_id, jobs.c.state.in_([State.FAILED.value, State.CANCELLED.value]))
        trials = [live.get(job.id, job) for job, _ in ended if not (job.pruned and job.state is State.CANCELLED)]
        if not (trials or controller or core.sweeps.get(sweep_id).halt):
            raise MonkeyError(f"{sweep_id} has no failed or cancelled trial to retry.")
        unfinished = [live[job_id] for job_id in controller.gate.unfinished] if controller else []
        paused = [job for job in unfinished if job.state is State.PAUSED or (job.live and job.live.stop is Stop.PAUSE)]
        return [(job, move(job)) for job in trials if job.state in FINAL] + [
            (job, lifecycle.resume(job)) for job in paused
        ]
    if controller:
        trials = [live[job_id] for job_id in controller.gate.unfinished]
    elif verb == "cancel":
        trials = []
    else:
        raise MonkeyError(
            f"{sweep_id} has ended. `monkey retry {sweep_id}` queues its failed and cancelled trials again."
        )
    changes = []
    for job in trials:
        with contextlib.suppress(MonkeyError):
            changes.append((job, move(job)))
    return changes


def _steer(core: Core, sweep_id: str, verb: str, needs: Requirements | None, terms: dict[str, Any]) -> None:
    controller = core.sweeps.controllers.get(sweep_id)
    if controller and not (controller.sweep.halt == "cancelled" and verb != "retry"):
        sweep = controller.sweep
        sweep.released = verb != "retry" and (sweep.released or (verb == "resume" and bool(controller.gate.hold)))
        sweep.halt = _HALTS.get(verb, sweep.halt)
        kept = replace(sweep.needs.terms, cluster=None) if needs else sweep.needs.terms  # a move leaves its cluster
        sweep.needs = replace(needs or sweep.needs, terms=replace(kept, **terms))
        core.sweeps.save(sweep)
