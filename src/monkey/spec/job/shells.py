"""What makes a job a shell."""

from dataclasses import replace

from monkey.common.frozen import frozen
from monkey.spec.job.config import Resources, Resume
from monkey.spec.job.submission import JobSpec

IDLE_TIMEOUT = 30 * 60
USUAL_NAME = "shell"


@frozen()
class ShellRequest:
    idle_timeout: float = IDLE_TIMEOUT
    follows: bool = False
    timeout: float | None = None
    nodes: int = 1

    def applied_to(self, spec: JobSpec) -> JobSpec:
        """Its machines are like the job's first, and it has none of what is meant for the job's command."""
        own = {**(spec.roles[0].resources if spec.roles else {}), "nodes": self.nodes}
        sbatch = {name: value for name, value in spec.sbatch.items() if not name.startswith(("nodes", "ntasks"))}
        return replace(
            spec,
            idle_timeout=self.idle_timeout,
            follows=self.follows,
            timeout=self.timeout,
            tty=True,
            resources=replace(spec.resources or Resources(), **own),
            roles=(),
            engine=None,
            batch_script=None,
            sbatch=sbatch if spec.batch_script else spec.sbatch,
            retries=0,
            no_persist=False,
            resume=Resume(),
            metrics=replace(spec.metrics, from_output=False, patterns=()),
        )
