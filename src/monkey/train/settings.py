"""What the user asks for: what to learn, how to survive, and which failures to cause on purpose."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from monkey import UsageError

Consistency = Literal["sync", "async"]
Recovery = Literal["none", "disk", "object_store", "chain", "stateless"]


def check_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int) or value < least:
        raise UsageError(f"`{name}` must be a whole number, {least} or more, not {value!r}.")


def check_amount(name: str, value: object) -> None:
    if not isinstance(value, (int, float)) or not 0 <= value < math.inf:
        raise UsageError(f"`{name}` must be a number, 0 or more, not {value!r}.")


@dataclass(frozen=True)
class Task:
    """What to learn. It is pickled and sent to every worker and server."""

    model: Any
    """A `torch.nn.Module`, or a function that makes one, which is then called under the seed."""
    data: Any
    """A map-style dataset of (input, target), or a function that makes one, which each worker calls."""
    loss: Callable[[Any, Any], Any]
    """Of the model's output and the targets: the mean over the batch."""
    optimizer: Callable[[Any], Any]
    """Makes a `torch.optim.Optimizer` from the model's parameters."""
    _: KW_ONLY
    test_data: Any = None
    """As `data`. Only the driver reads it."""
    batch_size: int = 32
    """Of one worker."""
    schedule: Callable[[int], float] | None = None
    """The factor on the learning rate, given the number of steps taken so far."""
    reduction: Literal["mean", "sum"] = "mean"
    """Of the workers' gradients in a synchronous step. In a sum each counts as much as in an asynchronous run."""

    def __post_init__(self) -> None:
        if self.reduction not in ("mean", "sum"):
            raise UsageError(f"`reduction` must be mean or sum, not {self.reduction!r}.")
        check_count("batch_size", self.batch_size)
        if not callable(self.optimizer):
            raise UsageError("`optimizer` must make one: optimizer=lambda params: torch.optim.SGD(params, lr=0.01)")


@dataclass(frozen=True)
class Strategy:
    """When the server applies gradients, and where its successor finds what it knew."""

    consistency: Consistency = "sync"
    recovery: Recovery = "object_store"
    _: KW_ONLY
    checkpoint_interval: int = 100
    """Steps between checkpoints."""
    replication_interval: int = 1
    """Steps between copies down the chain."""
    backlog: int = 8
    """Model-sized sums in which gradients may wait for a stateless server."""

    def __post_init__(self) -> None:
        for name, choices in (("consistency", get_args(Consistency)), ("recovery", get_args(Recovery))):
            if getattr(self, name) not in choices:
                raise UsageError(f"`{name}` must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        check_count("checkpoint_interval", self.checkpoint_interval)
        check_count("replication_interval", self.replication_interval)
        check_count("backlog", self.backlog, least=2)


PRESETS = {
    "SYNC_CONTROL": Strategy("sync", "none"),
    "ASYNC_CONTROL": Strategy("async", "none"),
    "DEBUG_NO_CHECKPOINTING": Strategy("sync", "none"),
    "DEBUG_DISK_CHECKPOINTING": Strategy("sync", "disk"),
    "DEBUG_OBJECT_STORE_CHECKPOINTING": Strategy("sync", "object_store"),
    "SYNC_CHECKPOINTING": Strategy("sync", "object_store"),
    "ASYNC_CHECKPOINTING": Strategy("async", "object_store"),
    "SYNC_CHAIN_REPLICATION": Strategy("sync", "chain"),
    "ASYNC_CHAIN_REPLICATION": Strategy("async", "chain"),
    "ASYNC_RELAXED_CONSISTENCY": Strategy("async", "stateless"),
}


@dataclass(frozen=True, kw_only=True)
class Kills:
    """Failures to cause on purpose, each with SIGKILL."""

    times: int = 0
    """How often to kill the server by the clock."""
    after: float = 30
    """Seconds from the start, and from each restart, to the next of those."""
    down: float = 10
    """Seconds for which a server that was killed on purpose is not replaced."""
    server_at_steps: Sequence[int] = ()
    worker_at_steps: Sequence[int] = ()

    def __post_init__(self) -> None:
        check_count("times", self.times, least=0)
        check_amount("after", self.after)
        check_amount("down", self.down)
        for step in (*self.server_at_steps, *self.worker_at_steps):
            check_count("a step to kill at", step)


@dataclass(frozen=True)
class Plan:
    """The rest of `fit`'s arguments."""

    experiment: str
    strategy: Strategy
    workers: int
    steps: int | None
    duration: float | None
    seed: int
    kills: Kills
    threads: int = 1
    gpus: float = 0
    sample_interval: float = 2

    def __post_init__(self) -> None:
        check_count("workers", self.workers)
        check_count("seed", self.seed, least=0)
        check_count("threads", self.threads)
        check_amount("gpus", self.gpus)
        check_amount("sample_interval", self.sample_interval)
        if self.seed >= 2**63:
            raise UsageError(f"`seed` must be less than 2**63, not {self.seed}.")
        if self.steps is None and self.duration is None:
            raise UsageError("Say how long to train, with `steps` or `duration`.")
        if self.steps is not None:
            check_count("steps", self.steps)
        if self.duration is not None:
            check_amount("duration", self.duration)
