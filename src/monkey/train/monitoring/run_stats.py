"""The run's accounts. It is told what happened and when, and does no I/O."""

import math
from array import array
from bisect import bisect_left

from monkey.train.results import Outage
from monkey.train.state import State


class RunStats:
    """The driver tells this of each update, failure and recovery, and the samples and the result are read from it."""

    def __init__(self, start: State, workers: int) -> None:
        self._workers = workers
        self.step, self._gradients = start.step, start.gradients
        self._gradients_at_start = start.gradients
        self.updates_applied = self.updates_lost = 0
        self.gradients_computed = self.gradients_processed = self.gradients_lost = 0
        self.outages: list[Outage] = []
        self._losses, self._losses_count = 0.0, 0
        self._ends, self._lengths = array("d"), array("d")  # of the workers' computations, by their end
        self._longest = 0.0

    @property
    def gradients_applied(self) -> int:
        """Those of this run that are in the model, by the server's own count."""
        return self._gradients - self._gradients_at_start

    def computed(self, now: float, seconds: float, loss: float) -> None:
        self.gradients_computed += 1
        self._losses, self._losses_count = self._losses + loss, self._losses_count + 1
        self._ends.append(now)
        self._lengths.append(seconds)
        self._longest = max(self._longest, seconds)

    def acknowledged(self, now: float, state: State) -> None:
        self._move_to(state)
        self.end_outages(now)

    def failed(self, when: float, *, injected: bool) -> Outage:
        self.outages.append(Outage(when, math.inf, injected, self.step, self.step))
        return self.outages[-1]

    def recovered(self, state: State) -> None:
        """The successor may be behind what was acknowledged, or one update ahead of it."""
        outage = self.outages[-1]
        outage.updates_lost += max(0, self.step - state.step)
        outage.step_after = state.step
        self._move_to(state)

    def end_outages(self, now: float) -> None:
        for outage in self.outages:
            outage.end = min(outage.end, now)

    def take_train_loss(self) -> float | None:
        """The mean since this was last asked."""
        total, count = self._losses, self._losses_count
        self._losses, self._losses_count = 0.0, 0
        return total / count if count else None

    def busy(self, *spans: tuple[float, float], under_way: float = 0) -> float | None:
        """The share of those times that the workers spent on gradients, with the seconds of unfinished ones."""
        spent = under_way
        for start, end in spans:
            for index in range(bisect_left(self._ends, start), bisect_left(self._ends, end + self._longest)):
                finished = self._ends[index]
                spent += max(0, min(finished, end) - max(finished - self._lengths[index], start))
        available = self._workers * sum(end - start for start, end in spans)
        return spent / available if available > 0 else None

    def _move_to(self, state: State) -> None:
        steps, gradients = state.step - self.step, state.gradients - self._gradients
        if steps > 0:
            self.updates_applied += steps
            self.gradients_processed += gradients
        else:
            self.updates_lost -= steps
            self.gradients_lost -= gradients
        self.step, self._gradients = state.step, state.gradients
