"""What a client sends to submit a job or a sweep, or to change its course."""

from dataclasses import dataclass, field

from monkey.core.auth.team import Caller
from monkey.core.services import bounds
from monkey.core.store.secrets import Confidential
from monkey.spec.job.submission import JobSpec, LatestCode, Revision
from monkey.spec.sweeps.plan import Plan, Point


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
    tags: tuple[str, ...] = ()
    dry_run: bool = False

    def confidential(self, caller: Caller) -> Confidential:
        """The core runs programs in a job's shell, so it takes one only from its own account."""
        bounds.check_files(self.files)
        shell = None if caller.token else self.shell
        return Confidential(self.secrets, shell, self.notify, trusted=caller.admin, files=self.files)


@dataclass
class SweepSubmission(Submission):
    plan: Plan = field(default_factory=lambda: Plan(0))
    points: list[Point] = field(default_factory=list)


@dataclass
class Action:
    jobs: list[str]
    force: bool = False
    hard: bool = False
    anyway: bool = False  # for a resume
    providers: tuple[str, ...] = ()
    instance: str | None = None
    budget: float | None = None
    may_spill: bool = False
    code: dict[str, LatestCode] = field(default_factory=dict)  # for a retry, by the id of a job or sweep
    files: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)  # the private files of that code
    revision: Revision = field(default_factory=Revision)  # for a retry
