"""A runner that an engine started. It finds out for itself which attempt it is, and whether to run at all."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from dataclasses import replace
from typing import Callable

from ..filesystems import written
from ..folder import as_left
from ..gang.connection import timeout
from ..gang.peer import find_meeting
from ..runner.runner import WAKE, Runner
from ..site.facts import Ending, Facts, Results
from ..site.layout import Launch
from ..site.order import Cause, Order, Unprepared, has_succeeded
from ..site.record import Record
from . import attempts, results

RESTART = 75  # the exit status that asks for another attempt
_QUICKEST_LOOK, _SLOWEST_LOOK = 0.5, 2.5  # seconds between looks for a stop, which each ask the file server


class EngineRunner(Runner):
    """The base of the runners in a Slurm allocation and in a pod. It polls for a stop, since no agent is near."""

    def __init__(self, launch: Launch, order: Order) -> None:
        self._began = time.monotonic()
        self._found = launch.look_for_stop()  # in the launch's folder, at the last look
        super().__init__(launch, order)
        self.detail: str | None = None  # why the engine ends it
        # No agent on this host can wake it.
        signal.signal(signal.SIGALRM, self._on_alarm)
        signal.setitimer(signal.ITIMER_REAL, _QUICKEST_LOOK)

    def close(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        super().close()

    def _on_alarm(self, _: int, frame: object) -> None:
        age = time.monotonic() - self._began
        signal.setitimer(signal.ITIMER_REAL, min(_SLOWEST_LOOK, max(_QUICKEST_LOOK, age / 3)))
        self._on_signal(WAKE, frame)

    def _on_signal(self, number: int, frame: object) -> None:
        self._look()
        super()._on_signal(number, frame)

    def _take_charge(self, record: Record) -> None:
        super()._take_charge(record)
        self._look()  # after the claim, so that a stop which saw no claim is seen here

    def _look(self) -> None:
        with contextlib.suppress(OSError):
            self._found = self.launch.look_for_stop()

    def _is_stopped(self) -> bool:
        return self.launch.may_be_stopped(self._found) and super()._is_stopped()

    def _stop_cause(self) -> str | None:
        return Cause.VANISHED if self._is_replaced() else super()._stop_cause()

    def _is_replaced(self) -> bool:
        """The engine has given this node up and started the next attempt, as after a cut in the network."""
        return os.path.basename(self.launch.record_path(self.member.attempt + 1, self.member.rank)) in self._found

    def _time_to_save(self, cause: str) -> float:
        return 0 if cause == Cause.VANISHED else super()._time_to_save(cause)

    def _wind_up(self, cause: str | None) -> None:
        if cause == Cause.VANISHED:
            self.command.stop(0)
        else:
            super()._wind_up(cause)

    def _explained(self, ending: Ending) -> Ending:
        return {"detail": self.detail, **ending}

    def _prepare(self, held: contextlib.ExitStack) -> tuple[list[str], dict[str, str]]:
        order = self.order
        for path, (job, source) in order.outputs.items():
            order.data[path] = self._output_of(job, source, path)
        for path, contest in order.contests.items():
            trial = results.winner(self.launch.site, contest) or ""  # It was due, so there is one.
            order.choices[path] = {"trial": trial, "metric": contest["metric"]}
            if trial in order.after or path not in order.data:
                order.data[path] = self._output_of(trial, contest["source"], path)
        return super()._prepare(held)

    def _output_of(self, job: str, source: str, path: str) -> str:
        site = self.launch.site
        if job in self.order.after and (result := results.of(site, self.order, job)) and result["output"]:
            left = (result["output"], result.get("code", ""), result.get("data", {}), result.get("deleted"))
            if snapshot := as_left.extract(site.store, *left, source, os.path.basename(path)):
                return snapshot
        raise Unprepared(f"{job} has no output `{source}`; `monkey output {job}` shows what it has")

    def _collect(self, store_lock: contextlib.ExitStack) -> Results:
        self._look()
        if self._is_replaced():
            return {}  # the next attempt's runner has collected for it
        collected = super()._collect(store_lock)
        if not self.order.rank:
            output = collected.get("output")
            given = {"code": self.order.code, "data": self.order.data, "deleted": output and self.workspace.deleted()}
            results.record(self.launch, self.order, self.member.record.facts, {"output": output, **given})
        return collected


def run_next(launch: Launch, make: Callable[[Launch, Order], EngineRunner]) -> int:
    """Run the launch's next attempt, if it is to have one. Returns the exit status for the engine."""
    order = launch.order()
    if not order:
        return 1
    for record in launch.records():
        if not record.facts.get("done"):
            written.catch_up(launch, record.facts)
            successor = EngineRunner(launch, order)
            if successor.inherit(record.path, {"cause": Cause.VANISHED}):
                successor.run()
                successor.close()
    if order.rank:
        return _follow(launch, order, make)
    before = _members(launch)
    if not results.is_due(launch.site, order):
        launch.mark_stopped()  # This withdraws it, and the core queues it again.
        launch.site.notify(launch.name)
    if not _is_stopped(launch) and not attempts.is_spent(order, before):
        timeout = None if order.timeout is None else max(0, order.timeout - attempts.time_used(before))
        runner = make(launch, replace(order, timeout=timeout))
        if not runner.claim(attempt=before[-1]["attempt"] + 1 if before else order.attempt):
            return RESTART
        runner.run()
        runner.close()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        before = [*before, runner.member.record.facts]  # its folder may have been released by now
    if before and has_succeeded(before[-1]):
        return 0
    return RESTART if before and not (_is_stopped(launch) or attempts.is_spent(order, before)) else 1


def _follow(launch: Launch, order: Order, make: Callable[[Launch, Order], EngineRunner]) -> int:
    """A member of a gang takes part in each attempt that rank 0 calls, for as long as it keeps its place."""
    lead, waiting_since, longest = launch.site.launch(order.gang["launches"][0]), time.monotonic(), timeout(order)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(RESTART))
    while not (_is_stopped(launch) or attempts.is_spent(order, before := _members(launch))):
        if _is_over(lead):
            launch.mark_stopped()
            return 0
        if meeting := find_meeting(launch, order, before[-1]["attempt"] + 1 if before else order.attempt):
            runner = make(launch, replace(order, timeout=None))  # rank 0 keeps the time
            if runner.claim(attempt=meeting["attempt"]):
                runner.run()
            runner.close()
            if runner.warned or order.engine == "slurm":
                return RESTART
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(RESTART))
            waiting_since = time.monotonic()
        elif time.monotonic() - waiting_since > longest:
            return RESTART
        time.sleep(min(_SLOWEST_LOOK, 0.1 + (time.monotonic() - waiting_since) / 20))
    return 1


def _is_stopped(launch: Launch) -> bool:
    launch.look_for_stop()
    return launch.is_stopped()


def _is_over(lead: Launch) -> bool:
    order = lead.order()
    return _is_stopped(lead) or bool(order and (members := _members(lead)) and attempts.is_verdict(members[-1]))


def _members(launch: Launch) -> list[Facts]:
    return [record.facts for record in launch.records() if "runner" in record.facts]
