"""What a caller may do to a job, and what a job may ask of the core's own machine."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from monkey.common.errors import Forbidden
from monkey.core.auth.team import Caller
from monkey.core.jobs.model import Requirements
from monkey.spec.job.submission import Environment, JobSpec
from monkey.spec.providers.provider import ProviderSpec

if TYPE_CHECKING:
    from monkey.core.app import Core

_TURN_ON = "an admin can turn that on with `monkey core start --allow-local`"


def owns(core: "Core", caller: Caller, any_id: str) -> bool:
    return core.details(any_id).owner == caller.name


def require_control(core: "Core", caller: Caller, ids: Iterable[str]) -> None:
    for each in () if caller.admin else ids:
        if not owns(core, caller, each):
            raise Forbidden(f"{each} belongs to {core.details(each).owner}. Only its owner or an admin can do that.")


def why_off(core: "Core", provider: ProviderSpec) -> str | None:
    """A Slurm provider with no `host` prepares jobs on the core's machine, and so is as local as `local`."""
    runs_here = provider.type == "local" or (provider.type == "slurm" and "host" not in provider.options)
    if core.team.allows_local or not runs_here:
        return None
    return f"{provider.name} runs jobs on the core's own machine, which is off on a shared core; {_TURN_ON}"


def vet_job(core: "Core", caller: Caller, spec: JobSpec, needs: Requirements) -> None:
    """Refuse what would have the core act for a user with its own files or credentials."""
    if not caller.admin and any("pod_template" in choice.options for choice in spec.providers):
        raise Forbidden(
            "A `pod_template` can mount any secret of the cluster, so on a shared core only an admin's job.yml may "
            "have one. Ask an admin to put it in providers.yml."
        )
    vet_environment(core, caller, spec.environment, needs)


def vet_environment(core: "Core", caller: Caller, environment: Environment, needs: Requirements) -> None:
    if caller.admin or core.team.allows_local or environment.type != "docker" or not environment.file:
        return
    for name, _ in needs.places:
        if "registry" in core.registry.get(name).spec.options:
            raise Forbidden(
                f"For {name}, {environment.file} would be built on the core's own machine, where jobs are off; "
                f"{_TURN_ON}. Or push the image yourself, and name it as `image` in job.yml."
            )


def vet_notices(caller: Caller, targets: Iterable[str]) -> None:
    if not (caller.admin or all(target.startswith("https://") for target in targets)):
        raise Forbidden(
            "On a shared core, `notify` takes only https:// URLs. For a command, run: monkey wait JOB; COMMAND"
        )
