"""A launch as the site sees it: all that a runner needs, with nothing secret in it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Sequence

if TYPE_CHECKING:  # Making these classes would slow the start of every command.
    from .facts import Facts
    from .order_parts import BatchScript, Choice, Contest, EngineRequest, Gang, Software

VERSION = 1


def _nothing() -> Any:
    """An empty part of any shape."""
    return {}


@dataclass
class Order:
    """An order tells a runner all that it needs for one launch. The core composes it, and it holds no secret.

    It is stored at the site, where a later version may read it, so each new field needs a default.
    """

    launch: str
    job: str
    attempt: int  # the number of the launch's first attempt
    command: list[str]
    code: str
    shell: bool = False  # the command is one shell line, not an argv
    tty: bool = False  # the command runs on a pseudo-terminal
    workdir: str = "."
    origin: str = ""  # the project's folder on the machine that submitted it
    submitted_code: str = ""  # `code` without the in-place builds that it may hold
    commit: str | None = None
    dirty: bool = False
    repositories: dict[str, str] = field(default_factory=dict)  # a folder of the project: a snapshot of its `.git`
    folders: list[str] = field(default_factory=list)  # that git ignores, and that are made empty
    private_files: dict[str, str] = field(default_factory=dict)  # that come with its secrets: `env` or another kind
    left_out: dict[str, str] = field(default_factory=dict)  # a path of the project that it lacks: the kind of path
    libraries: dict[str, str] = field(default_factory=dict)  # a folder outside the code, by its full path: a snapshot
    local_libraries: dict[str, str] = field(default_factory=dict)  # those that only the submitting shell imports
    editable_sites: list[str] = field(default_factory=list)  # that shell's site-packages with editable installs
    persist: list[str] = field(default_factory=list)  # the job's state; with none, that is all that it writes
    no_persist: bool = False  # it has no state
    start: str | None = None  # another job's files to start with, in the site's store
    start_is_own: bool = False  # those are this job's, which were too large for a checkpoint
    resume_with: list[str] = field(default_factory=list)
    resume_from: str | None = None
    copy_limit: int = 1 << 30  # bytes of results, with no saved model, that a checkpoint may duplicate
    seed: str | None = None  # the persisted folders as submitted, in the site's store
    checkpoint: str | None = None  # replaces the seed; in the job's checkpoint store
    data: dict[str, str] = field(default_factory=dict)  # path: a snapshot with one entry
    downloads: dict[str, str] = field(default_factory=dict)  # path: URL
    versions: dict[str, str] = field(default_factory=dict)  # of those in a bucket: a digest of what is there
    downloaded: dict[str, str] = field(default_factory=dict)  # path: the snapshot that the attempt before had there
    mounts: dict[str, str] = field(default_factory=dict)  # path: path on the machine
    env_type: str = "none"
    env_file: str | None = None
    env_is_found: bool = False  # nobody asked for it, so an environment that `before` activates comes first
    image: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    installer: str | None = None  # a snapshot holding a pip wheel, for a Python that has none
    cpus: float = 1
    cpus_given: bool = True  # by the user; if not, `cpus` is only the default
    sharing: dict[str, float] = field(default_factory=dict)  # the machine's `cpus`, its `jobs`, and the CPUs `reserved`
    memory: int = 0
    gpus: dict[str, str] = field(default_factory=dict)  # index: UUID, or "" for a GPU that was only declared
    gpu_share: float = 1  # the part of its one GPU that is its own
    use_busy_gpus: bool = False  # other processes may be on them
    hide_gpus: bool = False  # the machine has GPUs and none is this job's
    timeout: float | None = None  # the running time that is left
    ports: list[int] = field(default_factory=list)  # that it named, for its servers
    idle_timeout: float | None = None  # Only a shell has one.
    within: str | None = None  # the launch of the shell whose resources it runs on
    grace: float = 30
    checkpoint_every: float = 1
    gpu_names: list[str] = field(default_factory=list)
    output_metrics: bool = True
    metric_patterns: list[str] = field(default_factory=list)
    watched: bool = False  # a pruner waits for each metric
    goal: str = ""  # the metric that its sweep is judged by
    goal_is_high: bool = True
    goal_is_best: bool = False  # and not the last value
    choices: dict[str, Choice] = field(default_factory=dict)  # path: the trial whose output `data` has there
    pins: Software = field(default_factory=_nothing)  # of a rerun: what the first run recorded of its environment
    local_environments: list[str] = field(default_factory=list)  # where the project had virtual environments
    name: str = ""  # the job's
    submitted_at: float = 0
    follows: bool = False  # it waited for other jobs, which may have written files for it
    use_env: str | None = None  # an environment that is already on the machine: its name or its folder
    batch_script: BatchScript = field(default_factory=_nothing)
    rank: int = 0
    gang: Gang = field(default_factory=_nothing)
    ray: bool = False
    # The rest is for a site where Slurm or Kubernetes starts the runner, and may do so again with the core away.
    engine: str | None = None
    request: EngineRequest = field(default_factory=_nothing)
    secrets: list[str] = field(default_factory=list)  # their names
    interruptions: int = 0  # in a row with no progress, before this launch
    max_interruptions: int = 20
    runs_once: bool = False  # once its command has started, there is no further attempt
    after: dict[str, str] = field(default_factory=dict)  # a job that has yet to succeed at this site: its launch
    after_any: list[str] = field(default_factory=list)  # those of them that need only end
    is_last_try: bool = False  # it has no retry left
    contests: dict[str, Contest] = field(default_factory=dict)  # by path
    outputs: dict[str, list[str]] = field(default_factory=dict)  # path: one of those jobs, and a path in its output
    sweep: str | None = None
    at_once: int | None = None  # the most trials of that sweep that may run
    batch: str | None = None  # the launches that it was handed over with
    v: int = VERSION

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Order:
        known = {each.name for each in fields(cls)}
        return cls(**{key: item for key, item in value.items() if key in known})

    @property
    def gpu_count(self) -> int:
        return int(self.request.get("gpus", len(self.gpus)))

    def gpu_variables(self) -> dict[str, str]:
        """MONKEY_GPUS is for the hook in the job's Python, since a script may change the others."""
        given = ",".join(f"{index}={uuid}" for index, uuid in self.gpus.items())
        return {"CUDA_VISIBLE_DEVICES": ",".join(self.gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "MONKEY_GPUS": given}

    @property
    def has_project(self) -> bool:
        """A home folder is no project, so `cd ~` stays what it is."""
        return self.origin not in ("", "/", os.path.realpath(os.path.expanduser("~")))

    @property
    def needs_container(self) -> bool:
        """Whether the runner starts a container for the command. On Kubernetes the pod is that already."""
        return self.env_type == "docker" and self.engine != "kubernetes" and bool(self.image or self.env_file)

    @property
    def persist_only(self) -> list[str]:
        """The paths to which a checkpoint is limited, if any. In a shell, what was written by hand counts too."""
        return [] if self.idle_timeout else self.persist

    def persists(self, path: str) -> bool:
        return not self.no_persist and is_persisted(path, self.persist_only)

    def snapshots(self) -> list[str]:
        """What must be in the site's store before it starts."""
        optional = [
            *self.libraries.values(),
            *self.local_libraries.values(),
            self.installer,
            self.batch_script.get("earlier"),
            None if self.checkpoint else self.seed,
        ]
        optional += [None if self.checkpoint and not self.persist else self.start]
        return [self.code, *self.repositories.values(), *self.data.values(), *filter(None, optional)]


@dataclass
class Private:
    """What is kept in owner-only files and never printed."""

    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    shell: dict[str, str] | None = field(default=None, repr=False)  # replaces the machine's own environment
    files: dict[str, str] = field(default_factory=dict, repr=False)  # a path in the project: its bytes, in base64
    masked: list[str] = field(default_factory=list, repr=False)  # what looks like a key in those files
    file: str | None = None  # where the runner finds these instead, so that they stay off the site's disk

    def portable(self) -> dict[str, object]:
        """What a job gets on any machine; empty if there is nothing."""
        return {name: getattr(self, name) for name in ("secrets", "files", "masked") if getattr(self, name)}


class Cause:
    """Why a member ended."""

    EXITED = "exited"  # by itself
    TIMEOUT = "timeout"
    IDLE = "idle"  # a shell had nothing to do; its record says that it exited
    BROKEN = "broken"  # its folder or environment could not be prepared, or its command not started
    STOPPED = "stopped"  # the core asked
    SIGNALLED = "signalled"  # the machine asked, as when it shuts down
    RUNNER_DIED = "runner_died"
    REBOOTED = "rebooted"
    DECLINED = "declined"  # someone else has its GPUs, or its gang did not gather; nothing was run
    UNFIT = "unfit"  # the machine lacks a mount or a tool; nothing was run
    PURGED = "purged"  # files that it needed were deleted at the site; nothing that it made since is kept
    NO_ROOM = "no_room"  # the disk filled up as it was being prepared; nothing was run
    TIME_LIMIT = "time_limit"  # the engine's, not the job's own `timeout`
    PEER = "peer"  # another member of its gang failed or was interrupted
    DISMISSED = "dismissed"  # it served the other members, and they are done
    OUT_OF_MEMORY = "out_of_memory"
    VANISHED = "vanished"  # its node or pod went, and the runner with it
    CANCELLED = "cancelled"  # with the engine's own tools
    PREEMPTED = "preempted"  # its cloud machine was taken back, or has had to end
    BUDGET = "budget"  # its cloud machine stopped it at a deadline that the core had set


def is_persisted(path: str, persist: Sequence[str]) -> bool:
    return not persist or any(f"{path}/".startswith(f"{each}/") for each in persist)


def has_succeeded(member: Facts) -> bool:
    ending = member.get("ending", {})
    return ending.get("cause") == Cause.EXITED and not ending["code"]


class Unprepared(Exception):
    """The job's folder or environment cannot be made. The message is the user's to read."""


class OutOfSpace(Unprepared):
    """A build step said that the disk is full."""


class Unfit(Exception):
    """This machine lacks what the job needs, and another may have it. The message follows the machine's name."""
