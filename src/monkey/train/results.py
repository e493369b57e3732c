"""What a run reports. Times are seconds since training began, and every figure is counted or measured."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Sample:
    """The run at one moment. Counts are since its start."""

    time: float
    step: int
    accuracy: float | None
    loss: float | None
    train_loss: float | None
    updates_applied: int
    updates_lost: int
    gradients_processed: int
    zookeeper_reads: int
    zookeeper_writes: int
    worker_busy: float | None
    cpu_seconds: float
    memory_bytes: int


@dataclass
class Outage:
    """From a server's death to the first update that its successor acknowledges."""

    start: float
    end: float
    injected: bool
    step_before: int
    step_after: int
    updates_lost: int = 0
    restarted: float | None = None
    """When a server that was killed on purpose had been replaced."""
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    worker_busy: float | None = None


@dataclass(frozen=True)
class Result:
    model: Any = field(repr=False)
    experiment: str
    consistency: str
    recovery: str
    workers: int
    seed: int
    seconds: float
    steps: int
    resumed_from_step: int | None
    final_accuracy: float | None
    final_loss: float | None
    kills: int
    worker_deaths: int
    updates_applied: int
    updates_lost: int
    stall_seconds: list[float]
    gradients_computed: int
    gradients_applied: int
    gradients_lost: int
    backlog_peak: int
    backlog_peak_bytes: int
    zookeeper_reads: int
    zookeeper_writes: int
    worker_busy: float | None
    worker_busy_before: float | None
    worker_busy_during: float | None
    cpu_seconds: float
    peak_memory_bytes: int
    outages: list[Outage]
    timeline: list[Sample] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """All but the model."""
        fields = asdict(replace(self, model=None), dict_factory=_finite)
        del fields["model"]
        return fields


def _finite(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON has no NaN, which is the loss of a run that diverged."""
    return {name: None if isinstance(value, float) and not math.isfinite(value) else value for name, value in pairs}
