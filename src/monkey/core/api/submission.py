"""A submit, apart from the framework that receives it."""

from dataclasses import dataclass, field
from typing import Any

from monkey.core import admission, views
from monkey.core.core import Core
from monkey.core.vault import Confidential
from monkey.spec.submission import JobSpec


@dataclass
class Submission:
    request: str  # chosen by the client, so that it can safely send this again
    name: str
    command: list[str]
    spec: JobSpec
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    shell: dict[str, str] | None = field(default=None, repr=False)
    notify: tuple[str, ...] = field(default=(), repr=False)
    dry_run: bool = False

    def confidential(self) -> Confidential:
        return Confidential(self.secrets, self.shell, self.notify)


async def accept(core: Core, body: Submission) -> dict[str, Any]:
    if body.dry_run:
        return await admission.dry_run(core, body.name, body.command, body.spec)
    job_id, notes = await admission.submit(core, body.request, body.name, body.command, body.spec, body.confidential())
    return {"job": views.job_view(core, core.engine.job(job_id), core.db.details(job_id)), "notes": notes}
