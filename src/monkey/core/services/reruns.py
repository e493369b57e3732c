"""What a job ran with, and a new job that runs with the same."""

from dataclasses import asdict, replace

from monkey.common.errors import UsageError
from monkey.core.app import Core
from monkey.core.auth import rights
from monkey.core.auth.team import Caller
from monkey.core.results import views
from monkey.core.scheduler import placement
from monkey.core.services import admission
from monkey.core.store.secrets import Confidential
from monkey.spec.job.config import ProviderChoice, Resources
from monkey.spec.job.submission import JobSpec
from monkey.spec.sweeps import template

_NOT_PINNED = ("host", "hardware", "code", "slurm_job", "slurm_cluster")


def as_it_ran(core: Core, job_id: str) -> JobSpec:
    """With a trial's values in its variables, and in its roles' commands."""
    details = core.db.details(job_id)
    spec = core.db.spec(details.spec)
    env = {name: template.fill(text, details.point) for name, text in spec.env.items()}
    roles = tuple(
        replace(role, command=tuple(template.fill_command(role.command, details.point))) if role.command else role
        for role in spec.roles
    )
    return replace(spec, env=env, roles=roles)


def inputs_of(core: Core, job_id: str) -> views.View:
    """All that went into a job, for comparing it with another."""
    return {**views.full_job_view(core, job_id), "spec": asdict(as_it_ran(core, job_id))}


async def again(
    core: Core,
    caller: Caller,
    job_id: str,
    *,
    providers: tuple[str, ...],
    instance: str | None,
    secrets: dict[str, str],
    unpinned: bool,
) -> tuple[JobSpec, Confidential, list[str]]:
    """The inputs of a rerun, and notes on where it cannot be the same."""
    job, spec, notes = core.engine.job(job_id), as_it_ran(core, job_id), []
    stored = core.secret_store.get(core.db.details(job_id).private)
    confidential = _confidential(core, caller, job_id, spec, stored or Confidential(), secrets)
    if not stored:
        notes.append(f"The shell variables and notifications of {job_id} are gone, so this runs without them.")
    ran = views.ran_with(core, job)
    # A rerun that stood in for the user's own environment recorded only the packages, and not what it stood in for.
    pins = {} if unpinned else {key: value for key, value in {**spec.pins, **ran}.items() if key not in _NOT_PINNED}
    if spec.earlier_code:
        notes.append(f"{job_id} went on from a checkpoint of earlier code. This runs its latest code from the start.")
    spec = replace(spec, pins=pins, rerun_of=job_id, after=(), earlier_code=(), attempt_code=())
    if instance and not providers:
        core.registry.reload_or_refuse()
        providers = tuple(admission.owners_of(core, instance, core.registry.current))
    if providers:
        # What job.yml asks of a provider, such as a machine type, still holds there.
        kept = (replace(c, options={**c.options, "instance": None}) for c in spec.providers if c.name in providers)
        spec = replace(spec, cluster=None, providers=tuple(kept), only_providers=providers, instance=instance)
    elif last := job.last_launch:  # where it ended up, and else wherever it was allowed
        names = [last.grant.provider, *(name for name, _ in job.needs.places)]
        pinned_to = dict(job.needs.places)
        listed = {choice.name: choice.options for choice in spec.providers}
        choices = [
            ProviderChoice(name, {**listed.get(name, {}), "instance": pinned_to.get(name)})
            for name in dict.fromkeys(names)
        ]
        spec = replace(spec, providers=tuple(choices), only_providers=(), instance=None)
    models = set(filter(None, ran.get("hardware", {}).get("gpus", ())))
    if len(models) == 1 and not unpinned:
        model = models.pop()
        alike = replace(spec, resources=replace(spec.resources or Resources(), gpu_type=model))
        if await _has_a_machine(core, alike):
            spec = alike
        else:
            notes.append(f"{job_id} ran on a {model}, and there is none now, so this may run on another GPU.")
    if spec.mounts or spec.downloads:
        notes.append("Mounts and URLs are no part of a snapshot, so they are used as they are now.")
    return spec, replace(confidential, notify=()) if job.sweep else confidential, notes


def _confidential(
    core: Core, caller: Caller, job_id: str, spec: JobSpec, stored: Confidential, given: dict[str, str]
) -> Confidential:
    """Nothing of another user's comes along, even for an admin."""
    if not rights.owns(core, caller, job_id):
        if lacking := [name for name in spec.secrets if name not in given]:
            flags = " ".join(f"--secret {name}" for name in lacking)
            raise UsageError(f"{job_id} is another user's, so its secrets stay behind. To give it yours, add {flags}.")
        return Confidential({name: given[name] for name in spec.secrets}, trusted=caller.admin)
    secrets = {**stored.secrets, **{name: given[name] for name in spec.secrets if name in given}}
    if lacking := [name for name in spec.secrets if name not in secrets]:  # as after some restores
        raise UsageError(f"The secrets of {job_id} are not here. Export {', '.join(lacking)}, and rerun it.")
    return replace(stored, secrets=secrets, shell=stored.shell if caller.admin else None, trusted=caller.admin)


async def _has_a_machine(core: Core, spec: JobSpec) -> bool:
    """One that has not said what it has does not count: the rerun might wait for it for ever."""
    try:
        return any(placement.could_run(await admission.needs_of(core, spec), core.registry.pools()))
    except UsageError:
        return False
