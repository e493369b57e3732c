"""The shapes of what the core and the agent say to each other, in JSON.

The agent builds its replies as these types, and `providers.transport.requests` returns them, so mypy holds both ends
to one shape. The two ends are always of one version, since the core brings its own agent.
"""

from __future__ import annotations

from typing import TypedDict

from .site.facts import Facts, HeldCheckpoint


class FileSystem(TypedDict):
    type: str
    is_networked: bool
    hard_links: bool
    locks: str  # how far `flock` reaches: `none`, `node`, `all`, or `unknown` without a trial from two hosts


class Description(TypedDict, total=False):
    """A machine and its site. It is empty until the agent has answered, and complete from then on."""

    host: str
    site: str
    site_id: str
    pid: int
    uid: int
    python: str
    has_pip: bool
    has_gpus: bool
    system: str
    cpus: int
    memory: int
    load: float
    disk_free: int
    file_system: FileSystem


class GpuState(TypedDict):
    index: int
    uuid: str
    name: str
    memory: int
    busy: bool
    holder: str
    launch: str | None  # of this site, that holds it


class GpuSurvey(TypedDict):
    gpus: list[GpuState]
    trouble: str | None  # why nvidia-smi did not tell


class Lacking(TypedDict, total=False):
    """What an order names and the site does not have. The site takes no order until this is empty."""

    missing: list[str]  # snapshots
    missing_checkpoint: bool
    unlinked: list[str]  # versions of data in buckets, to which it has no signed links


class Report(TypedDict):
    """What a site knows of one launch."""

    stopped: bool
    members: list[Facts]
    checkpoint: HeldCheckpoint | None  # the newest that it committed
    lagging: bool  # some of what it wrote is not to be seen from this node yet
    now: float  # by the site's clock


class Started(Lacking, total=False):
    """The answer to an order: a `report` if the site has taken it, and otherwise what it lacks."""

    report: Report


class Ticket(TypedDict, total=False):
    """What an engine knows a launch by."""

    name: str  # of the Slurm job
    id: str | None  # of that job, once sbatch has answered
    index: int | None  # in its array
    cluster: str | None
    shares_allocation: bool  # it has no Slurm job of its own, and runs in that of rank 0
    within: str  # the launch of the shell whose runner starts it, so that the engine knows nothing of it
    job: str  # in Kubernetes
    pod: str


class Unsent(TypedDict):
    """Why the site has not given a launch to Slurm yet."""

    obstacle: str | None  # Slurm will take no more
    stage: str | None  # its environment is being built


class EngineReport(Report):
    """What a site with an engine knows of one launch."""

    beat: float | None  # its runner's last sign of life
    grace: float
    restartable: bool
    ticket: Ticket | None
    unsent: Unsent | None


class Script(TypedDict):
    """What the site is to give to sbatch."""

    name: str
    options: list[str]
    text: str
    pause: float  # between tries, when Slurm will take no more


class SlurmJobs(TypedDict):
    rows: list[list[str]]  # id, array index, state, nodes, reason and name
    history: dict[str, str]  # the last state of those that the controller has forgotten


class Cached(TypedDict):
    """The inputs that an order would find at a site."""

    stored: list[str]
    laid_out: list[str]


class Limits(TypedDict):
    """What a site goes by as it frees disk."""

    limit: int | None  # bytes that its caches may take
    unfinished: list[str]  # jobs that may go on
    incoming: list[str]  # the snapshots of an order that is on its way
    wanted: int  # the room to make for that order


class TidyPlan(TypedDict):
    """What a site could free. The core says which of the `snapshots` and the jobs' `checkpoints` it has at home."""

    surplus: list[str]  # kinds of cached things
    snapshots: list[str]
    checkpoints: list[str]


class Tidied(TypedDict):
    freed: int
    again: bool  # there may be more to do


class SignedDownload(TypedDict):
    url: str
    headers: dict[str, str]


class SignedUpload(TypedDict):
    url: str
    fields: dict[str, str]  # of a multipart POST; with none, each key is PUT below `url`
    expires_at: float
    headers: dict[str, str]


class Deadline(TypedDict):
    """When a cloud machine's watchdog is to stop a launch, or with no `launch` all of them."""

    after: float  # seconds from now, since the two clocks may differ
    cause: str
    detail: str
    launch: str | None


class WatchdogState(TypedDict, total=False):
    booted: bool
    failure: str  # of the boot script
    closing: str | None  # why the machine is about to end
    used_at: float  # when a terminal last had input
    unused_for: float
