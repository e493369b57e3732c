"""A submit, apart from the framework that receives it."""

from dataclasses import dataclass, field
from typing import Any

from monkey.core.app import Core
from monkey.core.auth.team import Caller
from monkey.core.results import views
from monkey.core.services import admission, bounds
from monkey.core.store.secrets import Confidential
from monkey.spec.job.submission import JobSpec


@dataclass
class Submission:
    request: str  # chosen by the client, so that it can safely send this again
    name: str
    command: list[str]
    spec: JobSpec
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    shell: dict[str, str] | None = field(default=None, repr=False)
    notify: tuple[str, ...] = field(default=(), repr=False)
    files: dict[str, str] = field(default_factory=dict, repr=False)
    dry_run: bool = False

    def confidential(self, caller: Caller) -> Confidential:
        """The core runs programs in a job's shell, so it takes one only from its own account."""
        bounds.check_files(self.files)
        shell = None if caller.token else self.shell
        return Confidential(self.secrets, shell, self.notify, trusted=caller.admin, files=self.files)


async def accept(core: Core, caller: Caller, body: Submission) -> dict[str, Any]:
    if body.dry_run:
        return await admission.dry_run(core, caller, body.name, body.command, body.spec)
    job_id, notes = await admission.submit(
        core, caller, body.request, body.name, body.command, body.spec, body.confidential(caller)
    )
    return {"job": views.job_view(core, core.engine.job(job_id), core.db.details(job_id)), "notes": notes}
