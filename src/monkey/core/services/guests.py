"""What a job asks for when it is to run on the resources that a shell holds."""

from dataclasses import replace

from monkey.common.errors import UsageError
from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Caller
from monkey.core.jobs.model import FINAL, State
from monkey.core.services.requirements import kept_at
from monkey.core.store.job_store import JobStore
from monkey.spec.job.submission import JobSpec


def in_its_shell(store: JobStore, rights: Rights, caller: Caller, spec: JobSpec) -> JobSpec:
    """With the shell's full id and the shell's request, so that it queues for the like if the shell is gone."""
    if not spec.in_job:
        return spec
    shell = store.job(store.resolve(spec.in_job))
    rights.require_control(caller, [shell.id])
    if not shell.needs.is_shell:
        raise UsageError(f"{shell.id} is no shell, and --in takes one. `monkey shell` opens one.")
    if shell.state in (*FINAL, State.PAUSED, State.STOPPING):
        raise UsageError(f"The shell {shell.id} holds no resources now. Leave out --in, or open another shell.")
    if shell.needs.is_gang:
        raise UsageError(f"The shell {shell.id} has several machines, so --in can't use it. Type the command there.")
    if spec.roles or spec.engine or (spec.batch_script and spec.batch_script.nodes > 1):
        raise UsageError("This job needs several machines, and --in gives it one. Leave out --in.")
    its = store.spec_of(shell.id)
    places = dict(shell.needs.places)
    if shell.live:
        places = {shell.live.allocation.provider: None} | places
    for path, source in spec.mounts.items():
        if isinstance(source, dict) and (provider := next(iter(places))) not in source:
            raise UsageError(f"The mount `{path}` is not on {provider}, where the shell {shell.id} is.")
    spec = replace(
        spec,
        in_job=shell.id,
        resources=its.resources,
        unstated=its.unstated,
        gpu_rules=its.gpu_rules,
        may_spill=spec.may_spill or shell.needs.terms.may_spill,
        providers=its.providers,
        only_providers=its.only_providers,
        instance=its.instance,
        cluster=its.cluster,
        sbatch=its.sbatch,
    )
    return spec if shell.needs.terms.cluster else kept_at(replace(spec, cluster=None), places)
