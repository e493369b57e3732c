"""Where a job goes that has a batch script or Slurm settings of its own, and what its user is told."""

import shutil
from collections.abc import Sequence

from monkey.common.errors import UsageError
from monkey.providers.loading import capabilities_of
from monkey.spec.job import slurm
from monkey.spec.job.submission import JobSpec
from monkey.spec.providers.provider import ProviderSpec

_OF_RESOURCES = {*slurm.CPUS, *slurm.MEMORY, *slurm.GPUS, "gres", "nodes", "ntasks", "ntasks-per-node"}


def check(spec: JobSpec) -> None:
    """The command has checked this too, but any program may call the API."""
    try:
        slurm.checked_options((name, value) for name, value in spec.sbatch.items() if name != "clusters")
        slurm.checked_cluster(str(spec.sbatch.get("clusters", "any")))
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    if spec.batch_script and spec.roles:
        raise UsageError(f"job.yml has `roles`, and {spec.batch_script.path} lays out its own tasks. Keep one of them.")


def narrowed(spec: JobSpec, allowed: Sequence[ProviderSpec], *, is_listed: bool) -> list[str]:
    """The providers to use, of those that the job may. Unless it has listed them, that is only one."""
    script, usual = spec.batch_script, [each.name for each in (allowed if is_listed else allowed[:1])]
    if not (script or spec.sbatch):
        return usual
    clusters = [each.name for each in allowed if capabilities_of(each).batch_scripts]
    if script and script.nodes > 1:
        if not clusters:
            raise UsageError(
                f"{script.path} asks for {script.nodes} nodes, which only Slurm's srun can reach, and {usual[0]} is no "
                "Slurm cluster. Choose one with -p, or run it on one machine with --nodes 1."
            )
    elif spec.only_providers or not (script.needs_slurm if script else spec.sbatch):
        return usual
    elif not clusters:
        if capabilities_of(allowed[0]).runs_on_core and shutil.which("sbatch"):  # a login node, where no job belongs
            raise UsageError(
                "This machine has sbatch, but the job has no Slurm provider and would run right here. "
                f"Add one with `monkey provider add slurm`, or insist with -p {usual[0]}."
            )
        return usual
    return clusters if is_listed else clusters[:1]


def notes(spec: JobSpec, first: ProviderSpec) -> list[str]:
    """What does not apply on the provider that the job tries first."""
    script = spec.batch_script
    if not (script or spec.sbatch) or capabilities_of(first).batch_scripts:
        return []
    heeded = {"no-requeue", *(_OF_RESOURCES if script else ())}
    unused = ", ".join(f"--{name}" for name in spec.sbatch if name not in heeded)
    if unused and not script:
        limit = " --timeout limits a job anywhere." * ("time" in spec.sbatch)
        return [f"{first.name} is no Slurm cluster, so the job runs there without {unused}.{limit}"]
    if not (script and (unused or script.needs_slurm)):
        return []
    without = unused and f", without {unused}"
    return [f"{first.name} is no Slurm cluster, so {script.path} runs there as a plain job{without}."]


def advice(spec: JobSpec) -> str:
    """For a job that no machine can run."""
    script = spec.batch_script
    return f" --cpus, --memory and --gpus override the #SBATCH lines of {script.path}." if script else ""
