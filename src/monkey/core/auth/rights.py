"""What a caller may do to a job, and what a job may ask of the core's own machine."""

from collections.abc import Iterable
from dataclasses import dataclass

from monkey.common.errors import Forbidden
from monkey.core.auth.team import Caller, Team
from monkey.core.jobs.model import Requirements
from monkey.core.launches.registry import Registry
from monkey.core.store.job_store import JobStore
from monkey.providers.loading import capabilities_of
from monkey.spec.job.submission import Environment, JobSpec
from monkey.spec.providers.provider import ProviderSpec

_TURN_ON = "an admin can turn that on with `monkey core start --allow-local`"


@dataclass(eq=False)
class Rights:
    """Services and routes ask this before they act for a caller. A refusal raises Forbidden."""

    _store: JobStore
    _registry: Registry
    _team: Team

    def owns(self, caller: Caller, any_id: str) -> bool:
        return self._store.details(any_id).owner == caller.name

    def require_control(self, caller: Caller, ids: Iterable[str]) -> None:
        for each in () if caller.admin else ids:
            if not self.owns(caller, each):
                raise Forbidden(
                    f"{each} belongs to {self._store.details(each).owner}. Only its owner or an admin can do that."
                )

    def require_log(self, caller: Caller, job_id: str) -> None:
        """That of a terminal has what was typed there, such as a key, so it is as private as the terminal."""
        if not (caller.admin or self.owns(caller, job_id)) and self._store.spec_of(job_id).tty:
            owner = self._store.details(job_id).owner
            raise Forbidden(f"{job_id} belongs to {owner}. Only its owner or an admin can read a terminal's log.")

    def why_off(self, provider: ProviderSpec) -> str | None:
        if self._team.allows_local or not capabilities_of(provider).runs_on_core:
            return None
        return f"{provider.name} runs jobs on the core's own machine, which is off on a shared core; {_TURN_ON}"

    def vet_job(self, caller: Caller, spec: JobSpec, needs: Requirements) -> None:
        """Refuse what would have the core act for a user with its own files or credentials."""
        if not caller.admin and any("pod_template" in choice.options for choice in spec.providers):
            raise Forbidden(
                "A `pod_template` can mount any secret of the cluster, so on a shared core only an admin's job.yml may "
                "have one. Ask an admin to put it in providers.yml."
            )
        self.vet_environment(caller, spec.environment, needs)

    def vet_environment(self, caller: Caller, environment: Environment, needs: Requirements) -> None:
        if caller.admin or self._team.allows_local or environment.type != "docker" or not environment.file:
            return
        for name, _ in needs.places:
            if self._registry.capabilities(name).builds_on_core:
                raise Forbidden(
                    f"For {name}, {environment.file} would be built on the core's own machine, where jobs are off; "
                    f"{_TURN_ON}. Or push the image yourself, and name it as `image` in job.yml."
                )


def vet_notices(caller: Caller, targets: Iterable[str]) -> None:
    if not (caller.admin or all(target.startswith("https://") for target in targets)):
        raise Forbidden(
            "On a shared core, `notify` takes only https:// URLs. For a command, run: monkey wait JOB; COMMAND"
        )
