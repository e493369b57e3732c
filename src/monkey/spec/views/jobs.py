"""A job, its attempts and its checkpoints."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict, final

from monkey.spec.views.usage import UseSummary

Metrics = dict[str, float | str]  # NaN and the infinities travel as text, since JSON has no numbers for them.
Params = Mapping[str, str | float | bool | None]


class Status(TypedDict):
    """What every view of a job or a sweep says."""

    id: str
    state: str
    reason: str | None


class Summary(Status):
    """What the rows of `monkey list jobs` and `monkey list sweeps` have in common."""

    name: str
    project: str
    owner: str
    command: str
    created_at: str
    ended_at: str | None
    elapsed: float
    cost: float | None
    budget: float | None
    tags: list[str]
    note: str | None
    notes: NotRequired[list[str]]  # The answer to an action, such as a retry, may have these for the user.


class MemberView(TypedDict):
    rank: int
    instance: str
    host: str
    exit_code: int | None


class AttemptView(TypedDict):
    number: int
    provider: str
    instance: str
    node: str | None  # Slurm or Kubernetes chose it.
    gpus: list[int]
    members: list[MemberView]  # Only a job on several machines has any.
    output_size: int | None
    culprit_rank: int | None  # This member of its gang failed first.
    started_over: bool
    outcome: str | None
    reason: str | None
    exit_code: int | None
    started_at: str | None
    ended_at: str | None
    runtime: float


class CheckpointView(TypedDict):
    number: int
    attempt: int
    snapshot: str
    size: int | None
    model: str | None
    rejected: bool
    taken_at: str | None
    current: bool


class JobView(Summary):
    """A row of `monkey list jobs`."""

    pruned: bool  # Its sweep cancelled it for doing worse than other trials.
    argv: list[str] | None  # A shell line has none.
    exit_code: int | None
    provider: str | None
    instance: str | None
    started_at: str | None
    runtime: float
    sweep: str | None
    params: Params
    metrics: Metrics
    attempts: list[AttemptView]
    output_instance: str | None
    output_warning: str | None


class ResourcesView(TypedDict):
    cpus: float
    memory: int
    gpus: float  # This is a count, or below 1 a share of one.
    gpu_type: str | None
    nodes: int


class EnvironmentView(TypedDict):
    type: str
    file: str | None
    image: str | None
    remote_only: bool
    is_found: bool


class SearchView(TypedDict):
    sites: tuple[str, ...]
    paths: tuple[str, ...]
    words: tuple[str, ...]
    guesses: tuple[str, ...]
    workdir: str


class LibrariesView(TypedDict):
    folders: list[str]
    search: SearchView


class TakenView(TypedDict):
    """Data that is another job's output."""

    job: str | None  # A sweep's best trial is not known until the job starts.
    path: str
    best_of: str | None
    metric: str | None  # The best trial was chosen by this.


class Origin(TypedDict):
    """Where the files of a job or a sweep came from, which is all that a retry needs to take them again."""

    folder: str
    job_file: str | None
    not_code: list[str]
    libraries: LibrariesView
    included: Sequence[str]
    taken: Sequence[str]
    staying: dict[str, str]
    mine: NotRequired[bool]  # The route adds this, since it knows who asks.


@final
class FullJobView(JobView, Origin, UseSummary):
    """What `monkey info job` shows."""

    workdir: str
    snapshot: str
    earlier_code: Sequence[str]
    rerun_of: str | None
    in_job: str | None  # the shell that it was sent to run in
    idle_timeout: float | None  # Only a shell has one.
    follows: bool
    ran_with: dict[str, Any]  # This is whatever the runner recorded of the machine and its packages.
    commit: str | None
    dirty: bool
    resources: ResourcesView
    roles: dict[str, int]
    engine: str | None
    priority: int
    providers: list[str]
    after: Sequence[str]
    after_any: Sequence[str]  # These of them need only end.
    timeout: float | None
    retries: int
    environment: EnvironmentView
    use_env: str | None
    mounts: dict[str, str | dict[str, str]]
    tty: bool
    ports: Sequence[int]
    sbatch: dict[str, str | bool]
    env: dict[str, str]
    secrets: Sequence[str]
    persist: Sequence[str]
    no_persist: bool
    resume_with: Sequence[str]
    resume_from: str | None
    started_from: str | None
    warning: str | None
    checkpoints: list[CheckpointView]
    data: list[str]
    taken_from: dict[str, TakenView]
    checkpoint: str | None
    output_size: int | None


class LogSizes(TypedDict):
    attempt: int
    rank: int
    instance: str
    log: int
    notes: int


class LogStatus(Status):
    """A job's state and the length of its logs."""

    exit_code: int | None
    ended: dict[str, str | None]  # Each attempt that is over has its reason here, under its number.
    ranks: int
    members: list[LogSizes]
    tag: str  # A request that gives this back is answered once something has changed.
