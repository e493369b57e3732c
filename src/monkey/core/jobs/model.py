"""What the core knows of a job's progress. The values are immutable; `lifecycle` makes the next ones."""

from dataclasses import field, replace
from enum import StrEnum
from typing import Any

from monkey.common.errors import UsageError
from monkey.common.frozen import frozen
from monkey.spec.job.cloud import Terms
from monkey.spec.job.config import Resources
from monkey.spec.job.gpu_rules import GpuRules
from monkey.spec.job.submission import JobSpec


class State(StrEnum):
    QUEUED = "queued"
    PROVISIONING = "provisioning"
    PREPARING = "preparing"
    RUNNING = "running"
    STOPPING = "stopping"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINAL = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED})


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"


class Stop(StrEnum):
    """Why the core wants a launch stopped."""

    CANCEL = "cancel"
    PAUSE = "pause"
    MOVE = "move"
    PREEMPT = "preempt"
    KILL = "kill"  # a preemption with no warning
    DISBAND = "disband"  # another member of its gang is gone
    REPLACED = "replaced"
    BEHIND = "behind"  # an attempt that was given up has come back, and is further on


class Standing(StrEnum):
    LIVE = "live"  # the job's one current launch
    PEER = "peer"  # of another member of the live launch's gang
    REPLACED = "replaced"  # given up for lost; it may yet go on, or contribute its files
    VOID = "void"  # to be stopped and ignored
    SETTLED = "settled"  # over and accounted for; its files at the site are still to be released
    CLOSED = "closed"


@frozen(slots=True)
class Requirements:
    """All that placement looks at. Jobs with equal needs wait in one line."""

    places: tuple[tuple[str, str | None], ...]  # provider and, if pinned, instance; the preferred one first
    resources: Resources = field(default_factory=Resources)
    priority: int = 0
    unfit: tuple[tuple[str, str, str], ...] = ()  # provider, instance, and why it cannot run there
    terms: Terms = field(default_factory=Terms)
    roles: tuple[Resources, ...] = ()  # for each, `nodes` is its count
    owner: str = ""
    gpu_rules: GpuRules = field(default_factory=GpuRules)
    disk: int = 0  # about what its inputs take on a machine that has none of them
    no_room: tuple[str, ...] = ()  # its launches that found the disk full before they could start
    allocation: int = 1  # the nodes that a batch script holds, each with these resources
    runs_once: bool = False  # it is not placed again after an interruption
    is_shell: bool = False  # other jobs may run on what it holds
    within: str | None = None  # the shell on whose resources it runs, for as long as that has them

    def __hash__(self) -> int:
        return hash((self.places, self.priority, self.owner, self.resources))  # the rest is slow, and seldom differs

    @property
    def held_gpus(self) -> int:
        """What one launch counts towards its provider's `max_gpus`, unless it joins others on a GPU."""
        return self.resources.devices * self.allocation

    @property
    def is_gang(self) -> bool:
        return bool(self.roles) or self.resources.nodes > 1

    @property
    def shares_gpus(self) -> bool:
        return any(each.gpu_share < 1 for each in self.roles or [self.resources])

    @property
    def members(self) -> list[Resources]:
        """By rank."""
        return [one for each in self.roles or [self.resources] for one in [replace(each, nodes=1)] * each.nodes]

    def with_one_gpu(self) -> "Requirements":
        """For each member."""
        roles = tuple(replace(each, gpus=1) for each in self.roles)
        return replace(self, resources=replace(self.resources, gpus=1), roles=roles)


ANY_GPU = -1  # in place of an index, where an engine chooses


@frozen(slots=True)
class Allocation:
    """The part of a machine that the scheduler gives to one launch."""

    provider: str
    instance: str
    cpus: float = 1
    memory: int = 0
    gpus: tuple[int, ...] = ()
    site: str = ""  # as the machine named it then
    unready: bool = field(default=False, compare=False)  # the machine has yet to be made, or to boot
    rank: int = 0
    peers: tuple["Allocation", ...] = field(default=(), compare=False)  # of a gang, until each has its launch
    owner: str = ""  # whose share it counts towards
    within: str | None = None  # the launch of a shell that holds all this, so that it is not counted again
    gpu_share: float = 1  # the part of its one GPU that is its own


@frozen(slots=True)
class Bill:
    """In dollars: what a launch had cost by `since`, and what it costs an hour from then on."""

    cost: float
    rate: float
    since: float

    def at(self, now: float) -> float:
        return self.cost + self.rate * max(0, now - self.since) / 3600


@frozen(slots=True)
class Launch:
    """The core's order to run a job at one site. It has a name, so that sending it twice does no harm."""

    name: str
    allocation: Allocation
    attempt: int  # the number of its first attempt
    standing: Standing = Standing.LIVE
    stop: Stop | None = None
    holds: bool = True  # its allocation, until the site says that no process is left
    checkpointed: bool = False  # its last attempt got beyond the one before
    logs_at_site: bool = False  # too large to bring home
    bill: Bill | None = None
    over_budget: str | None = None  # why it was paused, if the user did not ask


@frozen(slots=True)
class Member:
    rank: int
    host: str
    exit_code: int | None = None
    sizes: dict[str, int] = field(default_factory=dict)  # of its streams, once it is over


@frozen(slots=True)
class Output:
    snapshot: str
    size: int
    provider: str | None = None  # with `instance`: where it was left; None if it came home at once
    instance: str | None = None
    at_home: str | None = None  # what has come since: `snapshot` itself, or its manifests and some of its files
    lost: bool = False  # its site was found to lack some of the rest

    @property
    def is_away(self) -> bool:
        return bool(self.provider) and self.at_home != self.snapshot


@frozen(slots=True)
class Checkpoint:
    number: int
    snapshot: str  # in the home site's checkpoint store
    attempt: int
    at: float = 0
    size: int = 0
    worked: float = 0  # seconds that the attempts behind it had run
    saves: str = ""  # the same for two that differ only in logs and status files
    model: str | None = None  # the newest saved model in it
    rejected: bool = False  # an attempt failed on loading it
    overtaken: bool = False  # the job went on from another, so no later attempt has its files


@frozen(slots=True)
class Attempt:
    """One start of a job's command. An engine may give one launch several."""

    number: int
    launch: str
    members: tuple[Member, ...] = ()
    started_at: float | None = None
    ended_at: float | None = None
    runtime: float = 0
    outcome: Outcome | None = None
    reason: str | None = None
    output: Output | None = None
    folder: str | None = None
    restored_until: int | None = None  # as in `MemberReport`
    started_over: bool = False
    downloads: dict[str, str] = field(default_factory=dict)  # as in `MemberReport`
    culprit_rank: int | None = None  # of the member of its gang that failed first


@frozen(slots=True)
class Job:
    """One job at one moment. `lifecycle` makes each next value from it, and only the job store puts that in force."""

    id: str
    serial: int
    needs: Requirements
    created_at: float
    retries: int = 0
    max_interruptions: int = 20
    timeout: float | None = None
    after: tuple[str, ...] = ()
    state: State = State.QUEUED
    reason: str | None = None
    exit_code: int | None = None
    ended_at: float | None = None
    # These three count from submission or the last `retry`.
    failures: int = 0
    interruptions: int = 0  # in a row, with no progress
    time_used: float = 0
    checkpoint: str | None = None  # the one that its next attempt starts from
    checkpoints: tuple[Checkpoint, ...] = ()  # in the order of their coming
    output: Output | None = None  # its last folder, unless that checkpoint is newer
    launches: tuple[Launch, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    sweep: str | None = None
    trial: int | None = None  # its place in the sweep, from 1
    pruned: bool = False  # it was the sweep's pruner that asked to cancel it
    notifies: bool = False
    after_any: tuple[str, ...] = ()  # those of `after` that need only end, and need not succeed

    @classmethod
    def of(cls, spec: JobSpec, job_id: str, serial: int, needs: Requirements, now: float, **more: Any) -> "Job":
        limits = spec.retries, spec.max_interruptions, spec.timeout
        return cls(job_id, serial, needs, now, *limits, spec.after, after_any=spec.after_any, **more)

    @property
    def live(self) -> Launch | None:
        for launch in reversed(self.launches):
            if launch.standing is Standing.LIVE:
                return launch
        return None

    @property
    def last_launch(self) -> Launch | None:
        """Where it runs or last ran. A launch that made way for a returning one never began."""
        if self.attempts and self.attempts[-1].outcome is Outcome.SUCCEEDED:
            return self.launch(self.attempts[-1].launch)
        return self.live or next(reversed(self.launches), None)

    @property
    def resources(self) -> Resources:
        """What it asked for, with the default GPU unless it went where it gets none."""
        if (rules := self.needs.gpu_rules).default != "one":
            return self.needs.resources
        return replace(
            self.needs.resources, gpus=len(last.allocation.gpus) if (last := self.last_launch) else rules.count or 1
        )

    @property
    def current_checkpoint(self) -> Checkpoint | None:
        return next((each for each in self.checkpoints if each.snapshot == self.checkpoint), None)

    @property
    def is_active(self) -> bool:
        """Whether the core still has something to do for it."""
        return self.state not in FINAL or any(launch.standing is not Standing.CLOSED for launch in self.launches)

    def launch(self, name: str) -> Launch:
        return next(launch for launch in reversed(self.launches) if launch.name == name)

    def times_without_room(self, provider: str, instance: str) -> int:
        allocations = (self.launch(name).allocation for name in self.needs.no_room)
        return sum((each.provider, each.instance) == (provider, instance) for each in allocations)

    def launch_of(self, attempt: Attempt, rank: int) -> Launch:
        """The launches of a gang's other members stand just before rank 0's."""
        if not 0 <= rank < len(self.needs.members):
            raise UsageError(f"{self.id} has no rank {rank}.")
        return self.launches[self.launches.index(self.launch(attempt.launch)) - rank]

    def attempt(self, number: int) -> Attempt | None:
        return next((attempt for attempt in reversed(self.attempts) if attempt.number == number), None)
