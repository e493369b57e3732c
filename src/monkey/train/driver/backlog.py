"""Gradients on their way to the server. They wait in the driver, which outlives it, until it acknowledges them."""

from collections import deque
from dataclasses import dataclass

from monkey.train.state import Gradient, Held


@dataclass
class Update:
    """One step of the optimiser: a gradient from each worker, or one gradient, or one sum of many."""

    parts: list[Held]
    basis: float
    """How many gradients were in the weights that these were computed from, on average."""

    @property
    def count(self) -> int:
        return sum(part.value.count for part in self.parts)


def damping(staleness: float, count: int, tolerance: int) -> float:
    """The weight of each of `count` gradients in a sum, of which the first is `staleness` gradients out of date.

    Applied one by one, each would be staler than the last. Up to `tolerance` a gradient counts in full, and after that
    by the inverse square, so that a backlog of any length weighs less than 2 * tolerance + 1 fresh gradients.
    """
    return sum((tolerance / max(tolerance, staleness + later)) ** 2 for later in range(count)) / count


class Backlog:
    """A queue of at most `limit` updates. When it is full a gradient is added to the last, so none is dropped."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._updates: deque[Update] = deque()
        self.peak = self.peak_bytes = 0

    def __len__(self) -> int:
        return len(self._updates)

    @property
    def gradients(self) -> int:
        return sum(each.count for each in self._updates)

    @property
    def first(self) -> Update:
        return self._updates[0]

    def add(self, update: Update) -> None:
        if len(self._updates) < self._limit:
            self._updates.append(update)
        else:
            _merge(self._updates[-1], update)
        self.peak = max(self.peak, self.gradients)
        self.peak_bytes = max(self.peak_bytes, sum(part.value.size for each in self._updates for part in each.parts))

    def acknowledge(self) -> None:
        self._updates.popleft()

    def clear(self) -> int:
        """Returns how many gradients went."""
        count = self.gradients
        self._updates.clear()
        return count


def _merge(last: Update, new: Update) -> None:
    (held,), (gradient,) = last.parts, (part.value for part in new.parts)
    sums = held.value.parameters
    if held.value.count == 1:  # still the worker's own, in the object store
        sums = {name: array.copy() for name, array in sums.items()}
    for name, array in gradient.parameters.items():
        if name in sums:
            sums[name] += array
        else:
            sums[name] = array.copy()
    count = last.count + new.count
    last.basis += (new.basis - last.basis) * new.count / count
    last.parts = [Held(Gradient(sums, {name: array.copy() for name, array in gradient.buffers.items()}, count))]
