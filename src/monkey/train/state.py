"""What passes between processes. Tensors travel as NumPy arrays, which Ray reads in place from shared memory."""

from dataclasses import dataclass, field
from typing import Any

Arrays = dict[str, Any]


@dataclass(frozen=True)
class State:
    """All that a server knows, after `step` updates that were made of `gradients` gradients."""

    step: int
    gradients: int
    parameters: Arrays
    buffers: Arrays
    optimizer: dict[str, Any] | None = None
    """Left out when the state is only for workers."""


@dataclass(frozen=True)
class Gradient:
    """Of one batch, or the sum of `count` of them. A parameter that took no part is absent."""

    parameters: Arrays
    buffers: Arrays
    count: int = 1
    loss: float = 0
    seconds: float = 0

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in (*self.parameters.values(), *self.buffers.values()))


@dataclass(frozen=True)
class Held:
    """A value that the driver has, and its reference if it is in Ray's object store.

    The driver owns the objects, so they outlive the process that made them. Holding the value keeps a copy on the
    driver's machine, so they outlive that process's machine too.
    """

    value: Any
    reference: Any = field(default=None, repr=False)

    @property
    def argument(self) -> Any:
        return self.value if self.reference is None else self.reference
