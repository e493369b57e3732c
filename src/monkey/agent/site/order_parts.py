"""The shapes of the parts of an order. They travel and are stored as JSON, and an empty one means "none"."""

from __future__ import annotations

from typing import Any, Mapping, Sequence, TypedDict


class Gang(TypedDict, total=False):
    launches: list[str]  # By rank.
    roles: list[str]  # By rank, or empty if the job has no roles.
    services: list[int]  # The ranks that only serve the others.


class BatchScript(TypedDict, total=False):
    """The fields of `spec.job.slurm.BatchScript`, which explains them, and what the core adds for one launch."""

    path: str
    name: str
    text: str | None
    chdir: str | None
    logs: Sequence[str]
    appends: bool
    signal: str | None
    nodes: int
    tasks: int
    sweep: str | None
    earlier: str  # A snapshot with the logs of earlier launches.
    earlier_logs: list[str]  # Their names in it, oldest first.


class MemberRequest(TypedDict, total=False):
    cpus: float
    memory: int
    gpus: int
    gpu_type: str | None


class EngineRequest(MemberRequest, total=False):
    """What to ask of Slurm or Kubernetes: the job's GPUs, and job.yml's settings for this provider."""

    members: list[MemberRequest]  # All of its gang, where one allocation holds them.
    build_on: str | None
    time: float | None
    partition: str
    slurm_cluster: str
    sbatch: dict[str, str | bool]  # From job.yml.
    options: dict[str, str | bool]  # From the command line and the batch script.
    image: str
    pod_template: Mapping[str, Any]


class Contest(TypedDict):
    """A choice of a sweep's best trial that the runner must make, since some trials were unfinished at the launch."""

    trials: list[str]  # Oldest first.
    known: dict[str, float]  # The best of those that had succeeded by then has its score here. Higher is better.
    source: str  # The path in the winner's output.
    metric: str


class Choice(TypedDict):
    """The trial that a job took as a sweep's best, as its `runtime` stream records it."""

    trial: str
    metric: str


class Software(TypedDict, total=False):
    """What a job ran with, as its `runtime` stream records it. A rerun's order has the first run's as its pins."""

    platform: list[str]  # The system, the processor and the C library.
    image: str
    python: str
    executable: str
    prefix: str
    isolated: bool  # It is a virtual or conda environment, and not the system's Python.
    sites: list[str]
    paths: list[str]  # The project's folders that were on the search path.
    packages: dict[str, str]  # The names of conda's begin with `conda:`.
    direct: list[str]  # The packages that came from a path or URL.
    sources: dict[str, list[str]]  # The words with which pip installs each of those again.
    conda: list[str]  # The address of each of conda's packages.
    conda_python: list[str]
    conda_asked: list[str]
    from_conda: list[str]
    is_foreign: bool  # The runner sets this in pins that come from another platform.
