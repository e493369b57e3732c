"""What running jobs use. Sizes are in bytes, and a figure that could not be measured is None."""

from typing import TypedDict


class GpuUseView(TypedDict):
    index: int
    use: int | None  # This is the job's own, in percent of the time.
    memory: int | None  # This is the job's own.
    idle: bool
    idle_for: float | None
    shared: bool
    total_use: int | None  # These two count all who are on the GPU.
    total_memory: int | None
    capacity: int | None


class UseView(TypedDict):
    """A row of `monkey top`: a job, or one member of a job on several machines."""

    id: str
    name: str
    owner: str
    state: str
    rank: int | None
    provider: str | None
    host: str | None
    runtime: float
    cpus: float | None
    cpus_reserved: float | None
    memory: int | None
    memory_reserved: int | None
    gpus: list[GpuUseView]
    sampled_at: str | None
    caveat: str | None  # This says why the figures are missing, old or partial.


class UseSummary(TypedDict):
    """Of all attempts and members. A peak is that of one machine, or of one GPU."""

    peak_memory: int | None
    peak_gpu_memory: int | None
    mean_gpu_use: float | None  # This is in percent.
