"""Consistency: which batches are computed from which weights, and how their gradients become updates."""

from monkey.train.backlog import Backlog, Update, damping
from monkey.train.crew import Crew, Order
from monkey.train.settings import Plan
from monkey.train.state import Held, State


class Synchronous:
    """A step is the mean of one batch for each worker, all from the same weights, in the order of their numbers."""

    def __init__(self, plan: Plan, start: State) -> None:
        self._workers = plan.workers
        self.backlog = Backlog(1)
        self._arrived: dict[int, Held] = {}

    def feed(self, crew: Crew, state: Held, steps_left: float) -> None:
        if steps_left > 0 and not (crew.orders or self._arrived or self.backlog):
            for shard in range(self._workers):
                crew.order(state.value.gradients + shard, state)

    def deliver(self, order: Order, gradient: Held) -> None:
        self._arrived[order.batch] = gradient
        if len(self._arrived) == self._workers:
            parts = [self._arrived.pop(batch) for batch in sorted(self._arrived)]
            self.backlog.add(Update(parts, order.state.value.gradients))

    def weight(self, update: Update, state: State) -> float:
        return 1 / self._workers

    def discard(self) -> int:
        count = len(self._arrived) + self.backlog.clear()
        self._arrived.clear()
        return count


class Asynchronous:
    """Each gradient is a step, and a worker goes on when its last has been applied."""

    def __init__(self, plan: Plan, start: State) -> None:
        self._workers = plan.workers
        self.backlog = Backlog(plan.workers)
        self._next_batch = start.gradients

    def feed(self, crew: Crew, state: Held, steps_left: float) -> None:
        while crew.has_room and crew.orders + len(self.backlog) < min(steps_left, self._most_under_way()):
            crew.order(self._next_batch, state)
            self._next_batch += 1

    def deliver(self, order: Order, gradient: Held) -> None:
        self.backlog.add(Update([gradient], order.state.value.gradients))

    def weight(self, update: Update, state: State) -> float:
        return 1

    def discard(self) -> int:
        return self.backlog.clear()

    def _most_under_way(self) -> float:
        return self._workers


class Relaxed(Asynchronous):
    """Workers never wait for the server: they go on from the newest weights there are, however old."""

    def __init__(self, plan: Plan, start: State) -> None:
        super().__init__(plan, start)
        self.backlog = Backlog(plan.strategy.backlog)

    def weight(self, update: Update, state: State) -> float:
        # While the server keeps up, a gradient is overtaken by less than two from each worker.
        return damping(state.gradients - update.basis, update.count, tolerance=2 * self._workers)

    def _most_under_way(self) -> float:
        return float("inf")


def feed_for(plan: Plan, start: State) -> Synchronous | Asynchronous:
    if plan.strategy.consistency == "sync":
        return Synchronous(plan, start)
    return (Relaxed if plan.strategy.recovery == "stateless" else Asynchronous)(plan, start)
