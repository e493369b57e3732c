"""What users ask of jobs and sweeps that exist, to change their course."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from monkey.agent.site.layout import Site
from monkey.common.errors import Forbidden, MonkeyError
from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Caller
from monkey.core.billing import spending
from monkey.core.billing.cost_tracker import CostTracker
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import FINAL, Job, Requirements, State, Stop
from monkey.core.launches.registry import Registry
from monkey.core.services import admission, bounds
from monkey.core.services.requirements import RequirementsResolver, sent_to
from monkey.core.services.retrying import Retry, for_trial
from monkey.core.services.submission import Action
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import SecretStore
from monkey.spec.job.submission import LatestCode
from monkey.spec.sweeps.plan import is_sweep

_MOMENT = 3  # most commands stop at once, and a script's next line then finds them stopped
_HALTS = {"cancel": "cancelled", "pause": "paused", "resume": None, "retry": None}


@dataclass(eq=False)
class Control:
    """Cancels, pauses, resumes, retries, moves and preempts. A refusal raises MonkeyError and changes nothing."""

    _store: JobStore
    _registry: Registry
    _site: Site
    _secret_store: SecretStore
    _rights: Rights
    _costs: CostTracker
    _resolver: RequirementsResolver

    async def act(
        self, caller: Caller, verb: str, action: Action, say: Callable[[str, list[str]], None] = lambda *_: None
    ) -> list[str]:
        """Do it to all of the jobs or, if one refuses, to none. Of a sweep, to the trials that it can be done to.

        `say` is given each id that is moved, with what its new place may cost.
        """
        ids, now = self._store.resolve_all(action.jobs), time.time()
        self._rights.require_control(caller, ids)
        self._vet_code(caller, action.code)
        for files in action.files.values():
            bounds.check_files(files)
        needs: dict[str, Requirements] = {}
        for each in ids if verb == "move" else ():
            details = self._store.details(each)
            spec = self._store.spec(details.spec)
            needs[each] = await self._resolver.needs_of(sent_to(spec, action.providers, action.instance), details.owner)
            self._rights.vet_job(caller, spec, needs[each])
            own = self._store.needs_of(each).terms
            agreed = replace(own, may_spill=own.may_spill or action.may_spill)
            say(each, spending.notes_on(self._registry, replace(needs[each], terms=replace(agreed, cluster=None))))
        parts = self._store, self._registry, self._rights, self._secret_store, self._resolver
        retry = Retry(*parts, ids, action.code, action.files, action.revision)
        for each, notes in (await retry.check(caller, action.may_spill)).items() if verb == "retry" else ():
            say(each, notes)
        await self._store.written()
        terms = spending.amend(self._store, self._costs, ids, action.budget, action.may_spill)
        moves: dict[str, Callable[[Job], Job]] = {
            "cancel": lambda job: lifecycle.cancel(job, now, force=action.force),
            "pause": lifecycle.pause,
            "resume": lambda job: spending.amended(lifecycle.resume(job, anyway=action.anyway), terms),
            "retry": retry.moved,
            "move": lambda job: spending.amended(
                lifecycle.move(job, for_trial(self._store, job, needs.get(job.id) or needs[job.sweep or ""])), terms
            ),
            "preempt": lambda job: lifecycle.preempt(job, hard=action.hard),
        }
        changes: dict[str, tuple[Job, Job]] = {}
        for each in ids:
            if is_sweep(each):
                changes.update((old.id, (old, new)) for old, new in self._trials(each, verb, moves[verb]))
            else:
                changes[each] = (job := self._store.job(each), moves[verb](job))
        if verb == "retry":
            retry.apply(changes)
        for each in ids:
            if is_sweep(each):
                self._steer(each, verb, needs.get(each), terms[each])
                if verb == "resume" and action.anyway:
                    self._need_only_ends(each)
        for old, new in changes.values():
            self._store.replace(old, new)
        await self._store.written()
        deadline = time.monotonic() + _MOMENT
        for each in (*changes, *filter(is_sweep, ids)):
            while self._is_ending(each) and (left := deadline - time.monotonic()) > 0:
                await self._store.next_change(each, left)
        return ids

    def _is_ending(self, any_id: str) -> bool:
        if sweep := self._store.sweeps.get(any_id):
            has_no_more = sweep.halt == "cancelled" or not sweep.plan.space
            return has_no_more and not self._store.gate(any_id).unfinished
        return any_id in self._store.active and self._store.active[any_id].state is State.STOPPING

    def _vet_code(self, caller: Caller, code: dict[str, LatestCode]) -> None:
        admission.require_snapshots(self._site, (each for latest in code.values() for each in latest.snapshots()))
        for reference, latest in code.items():
            each = self._store.resolve(reference, sweeps=True)
            if not self._rights.owns(caller, each):
                raise Forbidden(f"New code would be given the secrets of {each}, so only its owner can do that.")
            if latest.environment.type == "docker":
                everyone = [each, *self._store.history.with_trials([each])]  # A trial may have been moved.
                for needs in set(map(self._store.needs_of, everyone)):
                    self._rights.vet_environment(caller, latest.environment, needs)

    def _trials(self, sweep_id: str, verb: str, move: Callable[[Job], Job]) -> list[tuple[Job, Job]]:
        store, sweep = self._store, self._store.sweep(sweep_id)
        unfinished = store.unfinished_trials(sweep_id)
        if verb == "retry":
            ended = store.history.jobs(store.history.trials(sweep_id, states=[State.FAILED, State.CANCELLED]))
            trials = [store.active.get(j.id, j) for j, _ in ended if not (j.pruned and j.state is State.CANCELLED)]
            if sweep.ended_at and not (trials or sweep.halt):
                raise MonkeyError(f"{sweep_id} has no failed or cancelled trial to retry.")
            paused = [j for j in unfinished if j.state is State.PAUSED or (j.live and j.live.stop is Stop.PAUSE)]
            return [(j, move(j)) for j in trials if j.state in FINAL] + [(j, lifecycle.resume(j)) for j in paused]
        if sweep.ended_at and verb != "cancel":
            raise MonkeyError(
                f"{sweep_id} has ended. `monkey retry {sweep_id}` queues its failed and cancelled trials again."
            )
        changes = []
        for job in unfinished:
            with contextlib.suppress(MonkeyError):
                changes.append((job, move(job)))
        return changes

    def _need_only_ends(self, sweep_id: str) -> None:
        """This is for the trials that the sweep has yet to make."""
        spec = self._store.spec_of(sweep_id)
        name = self._store.add_spec(replace(spec, after_any=spec.after))
        self._store.change_sweep(sweep_id, details=replace(self._store.details(sweep_id), spec=name))

    def _steer(self, sweep_id: str, verb: str, needs: Requirements | None, terms: Mapping[str, Any]) -> None:
        sweep = self._store.sweep(sweep_id)
        if not sweep.ended_at:
            stays_cancelled = sweep.halt == "cancelled" and verb != "retry"  # Some trials may have been retried alone.
            is_held = bool(self._store.gate(sweep_id).hold)
            # A move leaves its cluster.
            kept = replace(sweep.needs.terms, cluster=None) if needs else sweep.needs.terms
            self._store.change_sweep(
                sweep_id,
                released=verb != "retry" and (sweep.released or (verb == "resume" and is_held)),
                halt=sweep.halt if stays_cancelled else _HALTS.get(verb, sweep.halt),
                needs=replace(needs or sweep.needs, terms=replace(kept, **terms)),
            )
