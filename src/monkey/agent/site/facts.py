"""The shapes of a member's record, and of the other things that runners write for the core to read.

All of them are stored or sent as JSON. A key is absent until the runner has come that far.
"""

from __future__ import annotations

from typing import TypedDict


class Ending(TypedDict, total=False):
    """How a member ended. Each has a `cause`, and gets its `at` as it is recorded."""

    cause: str  # A `Cause`.
    at: float
    code: int | None
    detail: str | None
    ran_for: float
    clean: bool  # The command chose when to exit, so its files are as it meant them to be.
    culprit: str  # The member of its gang that failed first.
    culprit_rank: int
    told: bool  # Rank 0 heard of it from the member itself.
    orphaned: bool  # Rank 0 went without a word.


class Meeting(TypedDict):
    """Where rank 0 listens for the rest of its gang."""

    attempt: int
    addresses: list[str]
    port: int
    key: str


class SlurmStep(TypedDict):
    """What srun needs to start a step beside a runner."""

    job: str
    node: str
    python: str


class UsedDatasets(TypedDict):
    generation: str
    snapshots: dict[str, str]  # By the path in the job's folder.
    since_ns: int  # When they were linked, by the file system's own clock.


class Written(TypedDict):
    """What a member had written when it was done, so that another node can tell whether it sees it all."""

    at: float
    sizes: dict[str, int]
    checkpoint: str | None


class Results(TypedDict, total=False):
    output: str
    output_size: int
    uncollected: str  # Why the outputs could not be stored, and where they are.
    unpublished: bool  # They did not reach the bucket.


class Owner(TypedDict, total=False):
    """What lets one host, and only that host, judge whether a runner lives."""

    host: str
    boot: str
    runner: tuple[int, object]  # Its pid, and when that process started.


class Facts(Owner, Results, total=False):
    """A member's record, in the order in which it grows."""

    attempt: int
    rank: int
    token: str  # It marks the command's processes.
    socket: str  # The name of the folder, on its node, in which the runner takes streams.
    slurm_step: SlurmStep
    stage: str | None  # What the member is waiting for.
    meeting: Meeting
    began_at: float
    folder: str
    resumed: bool
    restored_until: int | None
    downloads: dict[str, str]
    datasets: UsedDatasets
    own_data: dict[str, str]  # A writable path, and the layout behind it.
    environments: list[str]  # The names of their folders.
    built: str  # The folder of the environment that Monkey built for it.
    image: str | None
    container: list[str]  # The container engine, and the container's name.
    added: list[str]  # Paths that Monkey put in its folder, which are no outputs.
    adapted: dict[str, int]  # the shell scripts that Monkey changed in the job's folder, each with its mtime
    log_copies: list[str]
    awaits_viewer: bool  # Its terminal is there, though its command may have yet to start.
    taken_ports: list[str]  # The inodes of the sockets that listened on its named ports before its command began.
    started_at: float
    leader: tuple[int, object] | None  # The command's own process.
    job_decides: bool  # The job says when a checkpoint is to be taken.
    commits: bool
    checkpointed: bool
    started_over: bool
    failed_on_loading: bool
    stopping: Ending  # How it will have ended, if the runner is killed while it stops the command.
    ending: Ending
    unkillable: bool
    remark: str
    collected: Results
    failure: Ending | None  # Of a prebuild.
    written: Written
    done: bool
    # The agent adds these two as it reports, and they are never stored.
    sizes: dict[str, int]
    elsewhere: bool


class HeldCheckpoint(TypedDict, total=False):
    digest: str
    attempt: int  # It is 0 for one that the holder was given, and did not make.
    at: float
    saves: str  # It tells which saved models are in it.
    bulky: bool
    before: str | None  # In a report, the checkpoint that the launch made before this one.
