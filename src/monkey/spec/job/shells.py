"""What makes a job a shell."""

from dataclasses import replace

from monkey.common.frozen import frozen
from monkey.spec.job.config import Resources, Resume
from monkey.spec.job.submission import JobSpec

IDLE_TIMEOUT = 30 * 60


@frozen()
class ShellRequest:
    idle_timeout: float = IDLE_TIMEOUT
    follows: bool = False
    timeout: float | None = None

    def applied_to(self, spec: JobSpec) -> JobSpec:
        """It has one machine of those that the job would have, and none of what is meant for the job's command."""
        resources = spec.resources and replace(spec.resources, nodes=1)
        if spec.roles:
            resources = replace(resources or Resources(), **spec.roles[0].resources)
        sbatch = {name: value for name, value in spec.sbatch.items() if not name.startswith(("nodes", "ntasks"))}
        return replace(
            spec,
            **vars(self),
            tty=True,
            resources=resources,
            roles=(),
            engine=None,
            batch_script=None,
            sbatch=sbatch if spec.batch_script else spec.sbatch,
            retries=0,
            resume=Resume(),
            metrics=replace(spec.metrics, from_output=False, patterns=()),
        )
