"""A new job that runs with what another ran with."""

from dataclasses import dataclass, field, replace

from monkey.agent.storage.manifest import EMPTY
from monkey.common.errors import UsageError
from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Caller
from monkey.core.jobs.model import Job
from monkey.core.launches.registry import Registry
from monkey.core.launches.store_lock import StoreLock
from monkey.core.results import outputs
from monkey.core.results.job_views import JobViews
from monkey.core.scheduler import placement
from monkey.core.services.admission import Admission
from monkey.core.services.requirements import RequirementsResolver, kept_at
from monkey.core.services.submission import Submission
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import Confidential, SecretStore
from monkey.spec.job.config import Resources
from monkey.spec.job.shells import ShellRequest
from monkey.spec.job.submission import JobSpec, Revision

_NOT_PINNED = ("host", "hardware", "code", "slurm_job", "slurm_cluster")


@dataclass
class Rerun:
    request: str
    job: str
    name: str | None = None
    command: list[str] | None = None
    providers: tuple[str, ...] = ()
    instance: str | None = None
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    unpinned: bool = False
    shell: ShellRequest | None = None  # in place of its command, and with the files that it left
    revision: Revision = field(default_factory=Revision)  # of that shell


@dataclass(eq=False)
class Reruns:
    """Submits a job again with its stored inputs. It refuses as any submit does, and if secrets are missing."""

    _store: JobStore
    _registry: Registry
    _lock: StoreLock
    _secret_store: SecretStore
    _rights: Rights
    _job_views: JobViews
    _resolver: RequirementsResolver
    _admission: Admission

    async def submit(self, caller: Caller, asked: Rerun) -> tuple[str, list[str]]:
        """Returns the new job's id, and notes on where it cannot be the same."""
        old = self._store.details(original := self._store.resolve(asked.job))
        async with self._lock.held():
            spec, confidential, notes = await self._again(caller, original, asked)
            body = Submission(asked.request, asked.name or old.name, asked.command or old.command, spec)
            job_id, more = await self._admission.submit(
                caller, body, confidential, None if asked.command else old.params
            )
        return job_id, notes + more

    async def _again(self, caller: Caller, job_id: str, asked: Rerun) -> tuple[JobSpec, Confidential, list[str]]:
        providers, instance, unpinned = asked.providers, asked.instance, asked.unpinned
        job, spec, notes = self._store.job(job_id), self._job_views.as_it_ran(job_id), []
        stored = self._secret_store.get(self._store.details(job_id).private)
        confidential = self._confidential(caller, job_id, spec, stored or Confidential(), asked.secrets)
        if not stored:
            notes.append(f"The shell variables and notifications of {job_id} are gone, so this runs without them.")
        ran = self._job_views.ran_with(job)
        # A rerun that stood in for the user's own environment recorded only the packages, and not what it stood in for.
        pins = {} if unpinned else {key: value for key, value in {**spec.pins, **ran}.items() if key not in _NOT_PINNED}
        if spec.earlier_code and not asked.shell:
            notes.append(
                f"{job_id} went on from a checkpoint of earlier code. This runs its latest code from the start."
            )
        ends = tuple(each.job for each in spec.outputs.values() if each.job in job.after_any)
        spec = replace(spec, pins=pins, rerun_of=job_id, after=(), after_any=ends, earlier_code=(), attempt_code=())
        spec = replace(spec, in_job=None)
        if asked.shell:
            spec = self._laid_out_again(job, asked.shell.applied_to(spec).revised(asked.revision))
            confidential = replace(confidential, notify=())
        spec = replace(spec, libraries=replace(spec.libraries, taken_at=self._store.code_taken_at(job)))
        if instance and not providers:
            self._registry.reload_or_refuse()
            providers = tuple(self._resolver.owners_of(instance, self._registry.current))
        if providers:
            # What job.yml asks of a provider, such as a machine type, still holds there.
            kept = (replace(c, options={**c.options, "instance": None}) for c in spec.providers if c.name in providers)
            spec = replace(spec, cluster=None, providers=tuple(kept), only_providers=providers, instance=instance)
        elif last := job.last_launch:  # where it ended up, and else wherever it was allowed
            spec = kept_at(spec, {last.allocation.provider: None} | dict(job.needs.places))
        models = set(filter(None, ran.get("hardware", {}).get("gpus", ())))
        if len(models) == 1 and not (unpinned or asked.shell):
            model = models.pop()
            alike = replace(spec, resources=replace(spec.resources or Resources(), gpu_type=model))
            if await self._has_a_machine(alike):
                spec = alike
            else:
                notes.append(f"{job_id} ran on a {model}, and there is none now, so this may run on another GPU.")
        if spec.mounts or spec.downloads:
            notes.append("Mounts and URLs are no part of a snapshot, so they are used as they are now.")
        return spec, replace(confidential, notify=()) if job.sweep else confidential, notes

    def _laid_out_again(self, job: Job, shell: JobSpec) -> JobSpec:
        """One that wrote nothing is laid out as it began."""
        left, _ = outputs.stored(job, outputs.LAST)
        if left and left.snapshot != EMPTY:
            shell = replace(shell, start_from=job.id, start=None)
        return replace(shell, rerun_of=None, cluster=None if job.needs.is_gang else shell.cluster)

    def _confidential(
        self, caller: Caller, job_id: str, spec: JobSpec, stored: Confidential, given: dict[str, str]
    ) -> Confidential:
        """Nothing of another user's comes along, even for an admin."""
        if not self._rights.owns(caller, job_id):
            if lacking := [name for name in spec.secrets if name not in given]:
                flags = " ".join(f"--secret {name}" for name in lacking)
                raise UsageError(
                    f"{job_id} is another user's, so its secrets stay behind. To give it yours, add {flags}."
                )
            return Confidential({name: given[name] for name in spec.secrets}, trusted=caller.admin)
        secrets = {**stored.secrets, **{name: given[name] for name in spec.secrets if name in given}}
        if lacking := [name for name in spec.secrets if name not in secrets]:  # as after some restores
            raise UsageError(f"The secrets of {job_id} are not here. Export {', '.join(lacking)}, and rerun it.")
        return replace(stored, secrets=secrets, shell=stored.shell if caller.admin else None, trusted=caller.admin)

    async def _has_a_machine(self, spec: JobSpec) -> bool:
        """One that has not said what it has does not count: the rerun might wait for it for ever."""
        try:
            return any(placement.could_run(await self._resolver.needs_of(spec), self._registry.pools()))
        except UsageError:
            return False
