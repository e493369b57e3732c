"""The workers, as the driver sees them. A batch belongs to none of them: when one dies, the next free one takes it."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from monkey import MonkeyError
from monkey.train.driver.calls import Actor, Actors, Calls
from monkey.train.settings import Plan
from monkey.train.state import Held
from monkey.train.workers.worker import Worker

_TRIES = 4


@dataclass(eq=False)
class Order:
    batch: int
    state: Held
    deaths: int = 0
    is_void: bool = False
    sent_at: float = 0


class WorkerPool:
    """The driver's feed orders gradients from this. A worker that dies is replaced, and another computes its batch."""

    def __init__(self, plan: Plan, actors: Actors, calls: Calls, delivered: Callable[[Order, Held], None]) -> None:
        self._plan, self._actors, self._calls, self._delivered = plan, actors, calls, delivered
        self._idle: deque[Actor] = deque()
        self._busy: dict[Actor, Order] = {}
        self._waiting: deque[Order] = deque()
        self._doomed: set[Actor] = set()
        self.deaths = 0
        for _ in range(plan.workers):
            self._start_worker()

    @property
    def is_whole(self) -> bool:
        return len(self._idle) + len(self._busy) == self._plan.workers

    @property
    def is_at_rest(self) -> bool:
        return not (self._waiting or self._busy or self._doomed)

    @property
    def has_room(self) -> bool:
        return bool(self._idle)

    @property
    def orders(self) -> int:
        return len(self._waiting) + sum(not order.is_void for order in self._busy.values())

    def under_way(self) -> list[float]:
        """For how many seconds each worker that is at work has been."""
        return [time.monotonic() - order.sent_at for order in self._busy.values()]

    def order(self, batch: int, state: Held) -> None:
        self._waiting.append(Order(batch, state))
        self._assign()

    def void_orders(self) -> None:
        self._waiting.clear()
        for order in self._busy.values():
            order.is_void = True

    def kill_one(self) -> bool:
        """One that is at work, if any is."""
        victim = next((each for each in (*self._busy, *self._idle) if each not in self._doomed), None)
        if victim:
            self._doomed.add(victim)
            self._actors.kill(victim, lambda: self._note_death(victim))
        return victim is not None

    def _start_worker(self, tries: int = _TRIES) -> None:
        if not tries:
            raise MonkeyError(f"A worker died {_TRIES} times as it started. Is there memory for the model and data?")
        worker = self._actors.start(Worker, self._plan.gpus)

        def died() -> None:
            self._actors.end(worker)
            self._start_worker(tries - 1)

        self._calls.expect(worker.handle.ready.remote(), lambda _: self._free(worker), died)

    def _free(self, worker: Actor) -> None:
        self._idle.append(worker)
        self._assign()

    def _assign(self) -> None:
        while self._idle and self._waiting:
            self._send(self._idle.popleft(), self._waiting.popleft())

    def _send(self, worker: Actor, order: Order) -> None:
        def answered(gradient: Held) -> None:
            if self._busy.pop(worker, None):
                self._delivered(order, gradient)
                self._free(worker)

        self._busy[worker], order.sent_at = order, time.monotonic()
        call = worker.handle.compute.remote(order.state.argument, order.batch)
        self._calls.expect(call, answered, lambda: self._note_death(worker))

    def _note_death(self, worker: Actor) -> None:
        if not worker.is_alive:
            return
        self._actors.end(worker)
        self.deaths += 1
        if worker in self._idle:
            self._idle.remove(worker)
        if (order := self._busy.pop(worker, None)) and not order.is_void:
            order.deaths += worker not in self._doomed
            if order.deaths == _TRIES:
                raise MonkeyError(f"{_TRIES} workers died on batch {order.batch}. Is there memory for a batch?")
            self._waiting.appendleft(order)
        self._doomed.discard(worker)
        self._start_worker()
        self._assign()
