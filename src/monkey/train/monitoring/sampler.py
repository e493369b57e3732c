"""Takes the timeline's samples beside the training, which never waits for one."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from monkey.train.driver.calls import Actors
from monkey.train.monitoring.run_stats import RunStats
from monkey.train.process import Usage, own_usage
from monkey.train.results import Sample
from monkey.train.state import State
from monkey.train.workers.evaluator import Evaluator, Score

_TIME_PER_COST = 15  # a slow model is sampled less often, so that evaluating it takes a fifteenth of a core at most


class Sampler:
    def __init__(self, evaluator: Evaluator, stats: RunStats, actors: Actors, interval: float) -> None:
        self._evaluator, self._stats, self._actors, self._interval = evaluator, stats, actors, interval
        self.traffic: Callable[[], tuple[int, int]] = lambda: (0, 0)
        self.under_way: Callable[[], list[float]] = list
        self.listeners: list[Callable[[Sample], None]] = []
        self.timeline: list[Sample] = []
        self._thread = ThreadPoolExecutor(1)
        self._unfinished: deque[tuple[Sample, Future[Score], Future[Usage], Callable[[Score], None] | None]] = deque()
        self._evaluated: tuple[State, Future[Score]] | None = None
        self._last_time = self._cost = self._cpu_at_start = 0.0

    def begin(self) -> None:
        """What it took to start is not counted."""
        self._cpu_at_start = time.process_time() + sum(actor.usage.cpu_seconds for actor in self._actors.all)

    def poll(self, now: float, state: State) -> None:
        while self._unfinished and self._unfinished[0][2].done():
            self._finish_one()
        if not self._unfinished and now >= self._last_time + max(self._interval, _TIME_PER_COST * self._cost):
            self.take(now, state)

    def take(self, now: float, state: State, scored: Callable[[Score], None] | None = None) -> None:
        stats = self._stats
        if not self._evaluated or self._evaluated[0] is not state:
            self._evaluated = state, self._thread.submit(self._glance, state)
        self._actors.ask_usage()
        since = max(0, min(self._last_time, now - self._interval))  # a moment alone says little of the workers
        under_way = sum(min(seconds, now - since) for seconds in self.under_way())
        sample = Sample(
            time=now,
            step=state.step,
            accuracy=None,
            loss=None,
            train_loss=stats.take_train_loss(),
            updates_applied=stats.updates_applied,
            updates_lost=stats.updates_lost,
            gradients_processed=stats.gradients_processed,
            zookeeper_reads=0,
            zookeeper_writes=0,
            worker_busy=stats.busy((since, now), under_way=under_way),
            cpu_seconds=0,
            memory_bytes=0,
        )
        self._unfinished.append((sample, self._evaluated[1], self._thread.submit(own_usage), scored))
        self._last_time = now

    def finish(self) -> None:
        while self._unfinished:
            self._finish_one()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _glance(self, state: State) -> Score:
        began = time.thread_time()
        score = self._evaluator.glance(state)
        self._cost = time.thread_time() - began
        return score

    def _finish_one(self) -> None:
        sample, evaluation, measuring, scored = self._unfinished.popleft()
        score, own, actors = evaluation.result(), measuring.result(), self._actors.all
        reads, writes = self.traffic()
        sample = replace(
            sample,
            accuracy=score.accuracy,
            loss=score.loss,
            zookeeper_reads=reads + sum(actor.usage.zookeeper_reads for actor in actors),
            zookeeper_writes=writes + sum(actor.usage.zookeeper_writes for actor in actors),
            cpu_seconds=own.cpu_seconds + sum(actor.usage.cpu_seconds for actor in actors) - self._cpu_at_start,
            memory_bytes=own.memory_bytes + sum(actor.usage.memory_bytes for actor in actors if actor.is_alive),
        )
        self.timeline.append(sample)
        if scored:
            scored(score)
        for listener in self.listeners:
            listener(sample)
