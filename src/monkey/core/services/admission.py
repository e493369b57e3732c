"""Checks a submission, and either accepts it for good or refuses it with the reason."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from monkey.agent.runner import masking
from monkey.agent.site.layout import Site
from monkey.agent.storage import manifest
from monkey.common.errors import MonkeyError, UsageError
from monkey.core.auth.rights import Rights, vet_notices
from monkey.core.auth.team import Caller
from monkey.core.billing import spending
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import FINAL, Job, Requirements, State
from monkey.core.launches.registry import Registry
from monkey.core.launches.store_lock import StoreLock
from monkey.core.results.outputs import Outputs
from monkey.core.services import bounds, buckets, dependencies, guests, slurm_requests
from monkey.core.services.requirements import RequirementsResolver, use_ssh_agent
from monkey.core.services.submission import Submission, SweepSubmission
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import Confidential, SecretStore
from monkey.core.sweeps.manager import Sweeps
from monkey.providers import sources
from monkey.spec.job.config import Resources
from monkey.spec.job.labels import checked_tags
from monkey.spec.job.params import command_params
from monkey.spec.job.submission import JobSpec
from monkey.spec.views.jobs import Params

_LARGEST_GANG = 512


@dataclass(eq=False)
class Admission:
    """The way in for jobs and sweeps. An id is returned only once it is durable, and a repeated request gets the same.

    A refusal raises UsageError or Forbidden, and nothing is queued.
    """

    _store: JobStore
    _registry: Registry
    _site: Site
    _lock: StoreLock
    _secret_store: SecretStore
    _rights: Rights
    _sweeps: Sweeps
    _outputs: Outputs
    _resolver: RequirementsResolver

    async def check(
        self, caller: Caller, spec: JobSpec, confidential: Confidential | None
    ) -> tuple[JobSpec, Requirements, list[str]]:
        """The spec with full ids in it, what it needs, and notes for its user. A dry run has nothing confidential."""
        bounds.check_spec(spec)
        spec = guests.in_its_shell(self._store, self._rights, caller, spec)
        _refuse_the_unreasonable(spec)
        slurm_requests.check(spec)
        spec = dependencies.resolved(self._store, spec)
        if confidential:
            vet_notices(caller, confidential.notify)
            use_ssh_agent(self._registry, (confidential.shell or {}).get("SSH_AUTH_SOCK"))
        needs = await self._resolver.needs_of(spec, caller.name)
        self._rights.vet_job(caller, spec, needs)
        notes = [] if needs.within else spending.notes_on(self._registry, needs)
        notes += slurm_requests.notes(spec, self._registry.get(needs.places[0][0]).spec)
        notes += dependencies.notes(self._store, self._registry, spec, needs)
        if spec.cluster and not needs.terms.cluster:
            notes.append(
                f"-p or -i sends it elsewhere, so it does not use {spec.cluster.name or 'a cluster of its own'}."
            )
        if confidential:
            notes += await buckets.check(self._registry, spec.downloads, confidential)
        if spec.start_from and not spec.start:
            spec = await self._with_start(spec, self._store.resolve(spec.start_from), is_dry=not confidential)
        return spec, needs, notes

    async def _with_start(self, spec: JobSpec, job_id: str, *, is_dry: bool) -> JobSpec:
        if (state := self._store.job(job_id).state) not in (*FINAL, State.PAUSED):
            raise UsageError(f"{job_id} is {state}, so its files may still change. Wait for it, or `monkey pause` it.")
        async with self._lock.held():
            return replace(spec, start_from=job_id, start=None if is_dry else await self._outputs.as_start(job_id))

    def _details_of(self, caller: Caller, body: Submission, spec: JobSpec, confidential: Confidential) -> Details:
        bounds.check_job(body.request, command := body.command, spec)
        tags = checked_tags(body.tags)
        require_snapshots(self._site, spec.snapshots())
        if secrets := confidential.named_secrets():
            command = [masking.conceal(word, secrets) for word in command]
            spec = replace(spec, env={name: masking.conceal(text, secrets) for name, text in spec.env.items()})
        private, request = self._secret_store.put(confidential), _request_of(caller, body.request)
        name, params = self._store.add_spec(spec), command_params(command)
        return Details(body.name, spec.project, caller.name, command, name, private, request, params, tags=tags)

    async def _repeated(self, caller: Caller, request: str, kind: Literal["job", "sweep"]) -> str | None:
        """What the request made when it first came. A second check could find a name ambiguous by now."""
        if found := self._store.id_for_request(_request_of(caller, request), kind):
            await self._store.written()
        return found

    async def submit(
        self, caller: Caller, body: Submission, confidential: Confidential | None = None, params: Params | None = None
    ) -> tuple[str, list[str]]:
        """Returns the job's id and notes for its user. A rerun gives what is `confidential`, and its `params`."""
        if repeated := await self._repeated(caller, body.request, "job"):
            return repeated, []
        confidential = confidential or body.confidential(caller)
        spec, needs, notes = await self.check(caller, body.spec, confidential)
        if not (job_id := self._store.id_for_request(_request_of(caller, body.request), "job")):
            details = self._details_of(caller, body, spec, confidential)
            job_id, serial = self._store.next_id("monkey", now := time.time())
            job = Job.of(spec, job_id, serial, needs, now, notifies=bool(confidential.notify))
            self._store.admit([(job, replace(details, params=params) if params else details)])
        await self._store.written()
        return job_id, notes

    async def submit_sweep(self, caller: Caller, body: SweepSubmission) -> tuple[str, list[str]]:
        if repeated := await self._repeated(caller, body.request, "sweep"):
            return repeated, []
        bounds.check_sweep(body.plan, body.points)
        confidential = body.confidential(caller)
        spec, needs, notes = await self.check(caller, body.spec, confidential)
        needs = replace(needs, terms=replace(needs.terms, sweep_budget=body.plan.budget))
        details = self._details_of(caller, body, spec, confidential)
        return await self._sweeps.accept(details, body.plan, body.points, needs, notifies=bool(body.notify)), notes


def require_snapshots(site: Site, digests: Iterable[str]) -> None:
    try:
        is_whole = all(site.store.has_tree(manifest.checked_digest(each)) for each in digests)
    except manifest.BadManifest as error:
        raise UsageError(f"The request is damaged: {error}.") from None
    if not is_whole:
        raise MonkeyError(f"The job's files are not in {site.store.path}. Try again.")


def _request_of(caller: Caller, request: str) -> str:
    """So that nobody's request is taken for a repeat of another's."""
    return f"{caller.name}/{request}"


def _refuse_the_unreasonable(spec: JobSpec) -> None:
    if spec.roles and spec.resources and spec.resources.nodes > 1:
        raise UsageError("job.yml has `roles`, each with its own `count`. Leave out `nodes`, or the roles.")
    if (sum(role.count for role in spec.roles) or (spec.resources or Resources()).nodes) > _LARGEST_GANG:
        raise UsageError(f"A job can have {_LARGEST_GANG} members at most. Ask for fewer.")
    for path, url in spec.downloads.items():
        if not (url.startswith(("http://", "https://")) or sources.cloud_at(url)):
            schemes = " or ".join(f"{each}://" for each in ("https", *sources.schemes()))
            raise UsageError(
                f"Monkey cannot fetch `{path}` from {url}. Give a path, or a URL that starts with {schemes}."
            )
