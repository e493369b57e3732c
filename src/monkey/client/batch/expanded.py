"""What a command turns out to be, once its batch script has been read."""

from monkey.common.errors import UsageError
from monkey.common.frozen import frozen
from monkey.spec.job.options import RunOptions
from monkey.spec.job.slurm import Batch

ARRAY_PARAM = "array_task"  # This parameter of the sweep stands for SLURM_ARRAY_TASK_ID.


class IsArray(UsageError):
    """One job was asked for, and the script makes many."""


@frozen()
class Array:
    indices: tuple[int, ...]
    at_once: int | None


@frozen()
class Expanded:
    """A command and its options, with all that its batch script asks for."""

    command: list[str]
    options: RunOptions
    array: Array | None = None
    notes: tuple[str, ...] = ()
    batch: Batch | None = None
