"""`monkey sweep --extend`: more trials from what a sweep was submitted with."""

import asyncio
from dataclasses import dataclass, field, replace

from monkey.agent.site.layout import Site
from monkey.common.errors import Forbidden, MonkeyError, UsageError
from monkey.common.units import plural
from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Caller
from monkey.core.billing import spending
from monkey.core.billing.cost_tracker import CostTracker
from monkey.core.jobs import money
from monkey.core.jobs.model import State
from monkey.core.jobs.sweep import Sweep
from monkey.core.launches.registry import Registry
from monkey.core.services import admission, bounds
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import SecretStore
from monkey.core.sweeps.manager import Sweeps
from monkey.spec.job.labels import checked_tags
from monkey.spec.sweeps import template
from monkey.spec.sweeps.extension import Extension, More, extend
from monkey.spec.sweeps.plan import is_sweep


@dataclass
class ExtendRequest:
    request: str  # The client chooses this, so that it can safely send the request again.
    sweep: str
    more: More
    budget: float | None = None
    tags: tuple[str, ...] = ()  # These go on the new trials.
    dry_run: bool = False


@dataclass
class Extended:
    sweep: str
    notes: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)  # Only a dry run has these.


@dataclass(eq=False)
class Extender:
    """The new trials and the sweep's new plan become durable together. A refusal raises, and changes nothing."""

    _store: JobStore
    _registry: Registry
    _site: Site
    _secret_store: SecretStore
    _rights: Rights
    _costs: CostTracker
    _sweeps: Sweeps
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # Each request must see the trials of the one before.

    async def extend(self, caller: Caller, asked: ExtendRequest) -> Extended:
        async with self._turn:
            await self._store.written()
            sweep = self._vetted(caller, asked.sweep)
            if asked.request in sweep.plan.extended_by:
                return Extended(sweep.id)
            bounds.check_extension(asked.request, asked.more, asked.budget)
            tags = checked_tags([*sweep.details.tags, *asked.tags])
            sweep, grown = self._planned(sweep, asked.more)
            commands = _commands(sweep, grown)
            result = Extended(sweep.id, self._notes(sweep, grown, asked))
            if asked.dry_run:
                return replace(result, commands=commands)
            if grown.plan.trials > sweep.plan.trials:
                plan = replace(grown.plan, extended_by=(*sweep.plan.extended_by, asked.request))
                sweep = replace(self._with_budget(sweep, asked.budget), plan=plan)
                if not grown.points:  # TPE's trials are made later, and then take the sweep's tags.
                    sweep = replace(sweep, details=replace(sweep.details, tags=tags))
                result.added = await self._sweeps.extend(sweep, grown.points, tags)
            return result

    def _vetted(self, caller: Caller, reference: str) -> Sweep:
        if not is_sweep(found := self._store.resolve(reference, sweeps=True)):
            raise UsageError(f"{found} is a job, and only a sweep can be extended. `monkey list sweeps` shows them.")
        sweep, spec = self._store.sweep(found), self._store.spec_of(found)
        if not self._rights.owns(caller, found):
            raise Forbidden(f"New trials would be given the secrets of {found}, so only its owner can extend it.")
        if not self._secret_store.get(sweep.details.private):  # A backup may have left them out.
            raise MonkeyError(f"The secrets and shell variables of {found} are gone. Submit it again.")
        self._rights.vet_job(caller, spec, sweep.needs)
        admission.require_snapshots(self._site, spec.snapshots())
        return sweep

    def _planned(self, sweep: Sweep, more: More) -> tuple[Sweep, Extension]:
        filled = self._store.history.points_of(sweep.id)
        if sweep.halt == "cancelled" and sweep.plan.space:  # What TPE had yet to choose stays cancelled.
            sweep = replace(sweep, plan=replace(sweep.plan, trials=self._store.last_trial(sweep.id)))
        return sweep, extend(sweep.plan, [template.point_of(each, sweep.plan.switches) for each in filled], more)

    def _with_budget(self, sweep: Sweep, budget: float | None) -> Sweep:
        if budget is None:
            return sweep
        spending.refuse_if_spent(sweep.id, budget, self._costs.sweep_cost(sweep.id))
        for job in self._store.unfinished_trials(sweep.id):
            self._store.replace(job, money.with_terms(job, sweep_budget=budget, spent=None))
        terms = replace(sweep.needs.terms, sweep_budget=budget, spent=None)
        return replace(sweep, needs=replace(sweep.needs, terms=terms))

    def _notes(self, sweep: Sweep, grown: Extension, asked: ExtendRequest) -> list[str]:
        added, tally = grown.plan.trials - sweep.plan.trials, self._store.history.tally(sweep.id)
        had = f" It has {plural(grown.repeated, 'point')} of these already." * bool(grown.repeated)
        if added < (asked.more.trials or 0):
            had = " It has all other points already."
        notes = [f"{sweep.id} {'would get' if asked.dry_run else 'gets'} {plural(added, 'new trial')}.{had}"]
        if lost := tally[State.FAILED] + tally[State.CANCELLED]:
            notes.append(f"{lost} of its trials failed or were cancelled. `monkey retry {sweep.id}` runs those again.")
        if added and sweep.halt == "paused":
            notes.append(f"It is paused, so the new trials wait for `monkey resume {sweep.id}`.")
        if added and sweep.needs.terms.spent and asked.budget is None:
            notes.append(sweep.needs.terms.spent)
        return notes + spending.notes_on(self._registry, sweep.needs) * bool(added)


def _commands(sweep: Sweep, grown: Extension) -> list[list[str]]:
    """A value that cannot be quoted is refused here, and not when TPE chooses it."""
    listed = [{name: value} for name, axis in grown.plan.space.items() for value in axis.values]
    return [
        template.fill_command(sweep.details.command, template.replacements(point, sweep.plan.switches))
        for point in [*listed, *grown.points]
    ][len(listed) :]
