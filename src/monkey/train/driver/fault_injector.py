"""Causes the failures that were asked for, when they are due."""

from monkey.train.servers.service import Service
from monkey.train.settings import Kills
from monkey.train.workers.worker_pool import WorkerPool


class FaultInjector:
    def __init__(self, kills: Kills, first_step: int) -> None:
        self._after, self._times = kills.after, kills.times
        self._server_steps = sorted(step for step in kills.server_at_steps if step > first_step)
        self._worker_steps = sorted(step for step in kills.worker_at_steps if step > first_step)
        self._started = 0.0

    def server_started(self, now: float) -> None:
        self._started = now

    def poll(self, now: float, step: int, service: Service, pool: WorkerPool, *, is_settled: bool) -> None:
        """`is_settled` is whether the last outage is over."""
        if self._worker_steps and step >= self._worker_steps[0] and pool.kill_one():
            self._worker_steps.pop(0)
        if not is_settled or service.is_being_killed:
            return
        if self._server_steps and step >= self._server_steps[0]:
            self._server_steps.pop(0)
            service.kill()
        elif self._times and now >= self._started + self._after and service.is_whole:
            self._times -= 1
            service.kill()
