"""The driver's loop. It passes references between workers and the server, and owns all that must outlive them."""

import math
import time
from collections.abc import Callable
from functools import partial

from monkey.train.driver.calls import Actors, Calls
from monkey.train.driver.checkpoints import Checkpoint, Disk
from monkey.train.driver.fault_injector import FaultInjector
from monkey.train.driver.feeds import feed_for
from monkey.train.monitoring.run_stats import RunStats
from monkey.train.monitoring.sampler import Sampler
from monkey.train.results import Outage
from monkey.train.servers.service import Context, Service
from monkey.train.settings import Plan, Task
from monkey.train.state import Held
from monkey.train.workers.evaluator import Evaluator, Score
from monkey.train.workers.worker_pool import Order, WorkerPool

_TICK = 0.02  # seconds, at most, before the clock and ZooKeeper's view are looked at again
_LAST_TIMEOUT = 5  # seconds to wait for a last answer that can be done without


class Driver:
    """`run` makes one driver for a training. It feeds gradients from the workers to the server, in one thread.

    When the server dies, its `Service` asks the driver for the best state that is left, and the driver counts the loss.
    """

    def __init__(self, task: Task, plan: Plan, start: Checkpoint, disk: Disk | None, evaluator: Evaluator) -> None:
        self._plan, self._start, self._disk = plan, start, disk
        self.state = self._checkpoint = Held(start.state)
        self._calls = Calls()
        self.actors = Actors(task, plan, self._calls)
        self.stats = RunStats(start.state, plan.workers)
        self.feed = feed_for(task, plan, start.state)
        self.sampler = Sampler(evaluator, self.stats, self.actors, plan.sample_interval)
        self._fault_injector = FaultInjector(plan.kills, start.state.step)
        self._began: float | None = None
        self._caught_up_at: int | None = None
        self.signal: int | None = None  # that interrupted it

    @property
    def now(self) -> float:
        return 0 if self._began is None else time.monotonic() - self._began

    def assemble(self, make_service: Callable[[Context], Service]) -> None:
        """The clock starts when every process is ready."""
        self.pool = WorkerPool(self._plan, self.actors, self._calls, self._delivered)
        self._service = make_service(Context(self._plan, self.actors, self._calls, self))
        self.sampler.under_way = self.pool.under_way
        self.sampler.traffic = self._service.zookeeper_traffic
        self._until(lambda: self.pool.is_whole and self._service.is_whole)
        self._measure(math.inf)
        self.sampler.begin()
        self._began = time.monotonic()

    def train(self) -> None:
        """Until the end, or until interrupted. At the end, every gradient that was begun has been applied."""
        self.sampler.take(0, self.state.value)
        while not self.signal:
            steps_left = self._steps_left()
            self.feed.feed(self.pool, self.state, steps_left, has_server=self._service.is_up)
            if self._service.is_free and self.feed.backlog:
                self._apply()
            if steps_left > 0:
                is_settled = not self.stats.outages or self.stats.outages[-1].end < math.inf
                self._fault_injector.poll(self.now, self.stats.step, self._service, self.pool, is_settled=is_settled)
            elif self.pool.is_at_rest and self._service.is_free and not self._service.is_being_killed:
                if not self._lacks_state_to_save:
                    break
                self._service.ask_state(self._keep)
            if self._is_time_up:
                self._service.hurry()
            self.sampler.poll(self.now, self.state.value)
            self._calls.wait(_TICK)
            self._service.poll()
        self.seconds = self.now
        self.stats.end_outages(self.seconds)

    def save(self) -> None:
        """The last checkpoint. Should the server of an interrupted run not answer, the one before stands."""
        if self._lacks_state_to_save:
            self._until(lambda: self._service.is_free or not self._service.is_up, _LAST_TIMEOUT)
            if self._service.is_free:
                self._service.ask_state(self._keep)
                self._until(lambda: not self._lacks_state_to_save, _LAST_TIMEOUT)
        if self._disk:
            if not self._lacks_state_to_save:
                self._save(self.state, is_last=True)
            self._disk.flush()

    def take_last_sample(self) -> None:
        self._measure(_LAST_TIMEOUT)
        self.sampler.take(self.seconds, self.state.value)
        self.sampler.finish()

    def close(self) -> None:
        self.sampler.close()
        self.actors.close()

    def fallback(self) -> Held:
        recovery = self._plan.strategy.recovery
        if recovery == "stateless":
            return self.state
        if recovery == "object_store":
            return self._checkpoint
        saved = self._disk.read(like=self._start.state) if self._disk and self._began and recovery != "none" else None
        return Held((saved or self._start).state)

    def failed(self, killed_at: float | None) -> None:
        if self._began is not None:
            when = self.now if killed_at is None else killed_at - self._began
            outage = self.stats.failed(when, injected=killed_at is not None)
            self.sampler.take(self.now, self.state.value, partial(_note, outage, "accuracy_before"))

    def recovered(self, state: Held) -> None:
        self.state = state
        if self._began is None:
            return
        if state.value.step == self.stats.step + 1 and self.feed.backlog:
            self.feed.backlog.acknowledge()  # the old head passed it on, and died before it could say so
        elif state.value.step != self.stats.step:  # what is under way was computed from weights that are no more
            self.pool.void_orders()
            self.stats.gradients_lost += self.feed.discard()
        self.stats.recovered(state.value)
        self._caught_up_at = state.value.step + len(self.feed.backlog)
        self._note_catching_up()

    def restarted(self) -> None:
        self._fault_injector.server_started(self.now)
        if outage := next((each for each in self.stats.outages if each.injected and each.restarted is None), None):
            outage.restarted = self.now

    @property
    def _is_time_up(self) -> bool:
        return self._plan.duration is not None and self._start.seconds + self.now >= self._plan.duration

    @property
    def _lacks_state_to_save(self) -> bool:
        return self._disk is not None and self.state.value.optimizer is None

    def _keep(self, state: Held) -> None:
        self.state = state

    def _steps_left(self) -> float:
        if self._is_time_up:
            return 0
        return math.inf if self._plan.steps is None else self._plan.steps - self.stats.step

    def _delivered(self, order: Order, gradient: Held) -> None:
        self.stats.computed(self.now, gradient.value.seconds, gradient.value.loss)
        if order.is_void:
            self.stats.gradients_lost += 1
        else:
            self.feed.deliver(order, gradient)

    def _apply(self) -> None:
        update, state = self.feed.backlog.first, self.state.value
        whole = self._is_checkpoint(state.step + 1)
        self._service.apply(update, self.feed.weight(update, state), self.state, whole, self._acknowledged)

    def _acknowledged(self, state: Held) -> None:
        self.feed.backlog.acknowledge()
        self.state = state
        self.stats.acknowledged(self.now, state.value)
        self._note_catching_up()
        if self._is_checkpoint(state.value.step):
            self._save(state)

    def _note_catching_up(self) -> None:
        """What an outage did to the model shows once the gradients that waited through it have been applied."""
        if self.stats.step == self._caught_up_at:
            self._caught_up_at = None
            self.sampler.take(self.now, self.state.value, partial(_note, self.stats.outages[-1], "accuracy_after"))

    def _is_checkpoint(self, step: int) -> bool:
        strategy = self._plan.strategy
        return step % strategy.checkpoint_interval == 0 and bool(self._disk or strategy.recovery == "object_store")

    def _save(self, state: Held, *, is_last: bool = False) -> None:
        self._checkpoint = state
        if self._disk:
            self._disk.save(Checkpoint(state.value, self._start.seconds + self.now), is_last=is_last)

    def _measure(self, timeout: float) -> None:
        self.actors.ask_usage()
        self._until(lambda: self.actors.has_usage, timeout)

    def _until(self, condition: Callable[[], bool], timeout: float = math.inf) -> None:
        deadline = time.monotonic() + timeout
        while not condition() and time.monotonic() < deadline:
            self._calls.wait(_TICK)
            self._service.poll()


def _note(outage: Outage, name: str, score: Score) -> None:
    setattr(outage, name, score.accuracy)
