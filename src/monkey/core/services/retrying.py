"""`monkey retry`: a job goes on from its checkpoint, perhaps with newer code, other resources or another command."""

from dataclasses import dataclass, field, replace

from monkey.agent.runner.masking import conceal
from monkey.common.errors import Forbidden, MonkeyError, UsageError
from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Caller
from monkey.core.billing import spending
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import Job, Requirements
from monkey.core.launches.registry import Registry
from monkey.core.services import bounds, slurm_requests
from monkey.core.services.requirements import RequirementsResolver, kept_at, sent_to
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import SecretStore
from monkey.spec.job import gpu_command
from monkey.spec.job.gpu_rules import VISIBLE
from monkey.spec.job.params import command_params
from monkey.spec.job.submission import JobSpec, LatestCode, Revision
from monkey.spec.sweeps import template
from monkey.spec.sweeps.plan import is_sweep


def for_trial(store: JobStore, job: Job, needs: Requirements) -> Requirements:
    """Needs that were worked out anew come from the sweep's spec, whose bound on GPUs may be a placeholder."""
    if "{" not in (bound := needs.gpu_rules.env_bound or ""):
        return needs
    own = template.fill(bound, store.details(job.id).point)
    return replace(needs, gpu_rules=replace(needs.gpu_rules, env_bound=own))


@dataclass(eq=False, repr=False)
class Retry:
    """One request. `check` may refuse it and changes nothing; `apply` then cannot fail."""

    _store: JobStore
    _registry: Registry
    _rights: Rights
    _secret_store: SecretStore
    _resolver: RequirementsResolver
    ids: list[str]
    code: dict[str, LatestCode]  # By the id of a job or sweep.
    files: dict[str, dict[str, str]]  # The private files that go with that code.
    revision: Revision
    _needs: dict[str, Requirements] = field(default_factory=dict)

    async def check(self, caller: Caller, may_spill: bool) -> dict[str, list[str]]:
        """Returns notes on each id."""
        revision, notes = self.revision, {}
        if revision.checkpoint and (len(self.ids) > 1 or is_sweep(self.ids[0])):
            raise UsageError("--checkpoint is of one job. Name only that.")
        for each in self.ids:
            details = self._store.details(each)
            if not (stored := self._secret_store.get(details.private)):  # a backup may have left them out
                anew = "Submit it again" if is_sweep(each) else f"`monkey rerun {each}` runs it anew"
                raise MonkeyError(f"The secrets and shell variables of {each} are gone, so it cannot go on. {anew}.")
            if revision.changes_what_runs and not self._rights.owns(caller, each):
                raise Forbidden(f"Another command would be given the secrets of {each}, so only its owner can do that.")
            typed_secrets = stored.named_secrets()
            typed = revision.command and [conceal(word, typed_secrets) for word in revision.command]
            env = {name: conceal(text, typed_secrets) for name, text in revision.env.items()}
            if (bound := gpu_command.bound_in(typed or ())) is not None:
                env[VISIBLE] = bound
            revision = self.revision = replace(revision, command=typed, env=env)
            spec = self._store.spec(details.spec).revised(revision)
            bounds.check_spec(spec)
            slurm_requests.check(spec)
            bounds.check_job("retry", revision.command or details.command, spec)
            if revision.changes_where_it_runs:
                notes[each] = await self._place(caller, each, spec, may_spill)
            if revision.sbatch:
                (first, _), *_ = (self._needs.get(each) or self._store.needs_of(each)).places
                if provider := self._registry.current.get(first):
                    notes[each] = [*notes.get(each, ()), *slurm_requests.notes(spec, provider.spec)]
        return notes

    async def _place(self, caller: Caller, any_id: str, spec: JobSpec, may_spill: bool) -> list[str]:
        old = self._store.needs_of(any_id)
        if self.revision.providers or self.revision.instance:
            spec = sent_to(spec, self.revision.providers, self.revision.instance)
        elif not old.terms.cluster:
            spec = kept_at(replace(spec, cluster=None), dict(old.places))
        needs = await self._resolver.needs_of(spec, old.owner)
        self._rights.vet_job(caller, spec, needs)
        self._needs[any_id] = replace(needs, terms=replace(needs.terms, may_spill=may_spill or old.terms.may_spill))
        return spending.notes_on(self._registry, self._needs[any_id])

    def _revised(self, needs: Requirements, owner: str) -> Requirements:
        if not (new := self._needs.get(owner)):
            return needs
        needs = replace(needs, resources=new.resources, roles=new.roles, priority=new.priority, gpu_rules=new.gpu_rules)
        needs = replace(needs, within=None)  # What it asks for now is not what its shell holds.
        terms = replace(needs.terms, may_spill=new.terms.may_spill)
        if self.revision.providers or self.revision.instance:
            return replace(needs, places=new.places, terms=replace(terms, cluster=None))
        return replace(needs, terms=terms)

    def moved(self, job: Job) -> Job:
        return self.revise(lifecycle.retry(job, self.revision.checkpoint))

    def revise(self, job: Job) -> Job:
        revision, needs = self.revision, self._revised(job.needs, job.id if job.id in self.ids else job.sweep or "")
        retries = job.retries if revision.retries is None else revision.retries
        return replace(
            job, needs=for_trial(self._store, job, needs), retries=retries, timeout=revision.timeout or job.timeout
        )

    def apply(self, changes: dict[str, tuple[Job, Job]]) -> None:
        """`changes` has each job as it is and as it will be, and gains a sweep's trials that have yet to start."""
        for sweep_id in {*filter(is_sweep, self.ids), *filter(None, (old.sweep for old, _ in changes.values()))}:
            if (sweep := self._store.sweep(sweep_id)).ended_at:
                self._store.change_sweep(sweep_id, ended_at=None)
            if sweep_id in self.ids and (sweep_id in self.code or self.revision != Revision()):
                details = replace(
                    sweep.details,
                    spec=self._store.add_spec(self._spec(sweep.details.spec, sweep_id, attempts=0, remember=False)),
                    command=self.revision.command or sweep.details.command,
                    private=self._private(sweep.details.private, sweep_id),
                )
                self._store.change_sweep(sweep_id, details=details, needs=self._revised(sweep.needs, sweep_id))
                for job in self._store.unfinished_trials(sweep_id):
                    if not job.live and job.id not in changes:
                        changes[job.id] = (job, self.revise(job))
        renewed: dict[tuple[str, str, int, bool], str] = {}
        for old, new in changes.values():
            self._store.set_awaited(old.id, False)
            owner = old.id if old.id in self.ids else old.sweep or ""
            if owner in self.code or self.revision != Revision():
                details = self._store.details(old.id)
                attempts, resumes = old.attempts[-1].number if old.attempts else 0, bool(new.checkpoint)
                if (key := (owner, details.spec, attempts, resumes)) not in renewed:
                    renewed[key] = self._store.add_spec(
                        self._spec(details.spec, owner, attempts=attempts, remember=resumes)
                    )
                self._store.set_details(old.id, spec=renewed[key], private=self._private(details.private, owner))
                if self.revision.command:
                    command = template.fill_command(self.revision.command, details.point)
                    typed = command_params(details.command).keys() - details.point.keys()
                    params = {name: value for name, value in details.params.items() if name not in typed}
                    self._store.set_details(old.id, command=command, params={**params, **command_params(command)})

    def _private(self, name: str | None, owner: str) -> str | None:
        stored = self._secret_store.get(name)
        if not stored or owner not in self.code:
            return name
        return self._secret_store.put(replace(stored, files=self.files.get(owner, {})))

    def _spec(self, name: str, owner: str, *, attempts: int, remember: bool) -> JobSpec:
        spec = self._store.spec(name).revised(self.revision)
        return spec.with_code(self.code[owner], attempts=attempts, remember=remember) if owner in self.code else spec
