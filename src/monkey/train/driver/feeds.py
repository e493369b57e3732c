"""Consistency: which batches are computed from which weights, and how their gradients become updates."""

from monkey.train.driver.backlog import Backlog, Update, damping
from monkey.train.settings import Plan, Task
from monkey.train.state import Held, State
from monkey.train.workers.worker_pool import Order, WorkerPool


class Synchronous:
    """A step is made of one batch for each worker, all from the same weights, in the order of their numbers."""

    def __init__(self, plan: Plan, weight: float) -> None:
        self._workers, self._weight = plan.workers, weight
        self.backlog = Backlog(1)
        self._arrived: dict[int, Held] = {}

    def feed(self, pool: WorkerPool, state: Held, steps_left: float, *, has_server: bool) -> None:
        if steps_left > 0 and not (pool.orders or self._arrived or self.backlog):
            for shard in range(self._workers):
                pool.order(state.value.gradients + shard, state)

    def deliver(self, order: Order, gradient: Held) -> None:
        self._arrived[order.batch] = gradient
        if len(self._arrived) == self._workers:
            parts = [self._arrived.pop(batch) for batch in sorted(self._arrived)]
            self.backlog.add(Update(parts, order.state.value.gradients))

    def weight(self, update: Update, state: State) -> float:
        return self._weight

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

    def feed(self, pool: WorkerPool, state: Held, steps_left: float, *, has_server: bool) -> None:
        most = self._most_under_way(has_server)
        while pool.has_room and pool.orders + len(self.backlog) < steps_left:
            if pool.orders + self.backlog.gradients >= most:
                break
            pool.order(self._next_batch, state)
            self._next_batch += 1

    def deliver(self, order: Order, gradient: Held) -> None:
        self.backlog.add(Update([gradient], order.state.value.gradients))

    def weight(self, update: Update, state: State) -> float:
        return 1

    def discard(self) -> int:
        return self.backlog.clear()

    def _most_under_way(self, has_server: bool) -> float:
        return self._workers


class Relaxed(Asynchronous):
    """Workers go on from the newest weights there are: through an outage, for as long as it lasts."""

    def __init__(self, plan: Plan, start: State) -> None:
        super().__init__(plan, start)
        self.backlog = Backlog(plan.strategy.backlog)
        self._tolerance = 2 * plan.workers

    def weight(self, update: Update, state: State) -> float:
        return damping(state.gradients - update.basis, update.count, self._tolerance)

    def _most_under_way(self, has_server: bool) -> float:
        """Or a server that is merely slow would have every gradient damped, for the whole run."""
        return self._tolerance if has_server else float("inf")


def feed_for(task: Task, plan: Plan, start: State) -> Synchronous | Asynchronous:
    if plan.strategy.consistency == "sync":
        return Synchronous(plan, 1 / plan.workers if task.reduction == "mean" else 1)
    return (Relaxed if plan.strategy.recovery == "stateless" else Asynchronous)(plan, start)
