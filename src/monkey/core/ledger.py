"""The active jobs, and the queue and usage that follow from them. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from monkey.core import lifecycle, placement
from monkey.core.gate import Gate
from monkey.core.model import FINAL, Grant, Job, Needs, State
from monkey.core.placement import Pool, Usage
from monkey.core.queue import Queue

_OUT_OF_THE_WAY = (State.SUCCEEDED, None)  # None: removed, which `rm` allows only once its dependents have ended
_Hold = tuple[str, Grant, bool]  # a launch, its grant, and whether it is live


class Ledger:
    def __init__(self, stored_state: Callable[[str], State | None]) -> None:
        """`stored_state` tells the state of a job that is no longer active."""
        self.jobs: dict[str, Job] = {}
        self.queue = Queue()
        self.usage = Usage()
        self.gates: dict[str, Gate] = {}  # of the sweeps that are under way
        self.needs_placing = False
        self._stored_state = stored_state
        self._reasons: dict[Needs, str] = {}
        self._blocked_by: dict[str, str] = {}  # job: the one it runs after, which has not succeeded
        self._dependents: defaultdict[str, set[str]] = defaultdict(set)

    def put(self, job: Job) -> None:
        old = self.jobs.get(job.id)
        self.jobs[job.id] = job
        if not old or old.launches != job.launches:
            self._recount(_held(old), _held(job))
        if gate := self.gates.get(job.sweep or ""):
            gate.note(job)
            self.needs_placing |= job.state in FINAL or job.state is State.PAUSED
        if job.state is State.QUEUED or (old and old.state is State.QUEUED):
            self._line_up(job)
        if job.state is State.SUCCEEDED:
            self.line_up_dependents(job.id)

    def line_up_dependents(self, ended: str) -> None:
        for dependent in self._dependents.pop(ended, ()):
            if dependent in self.jobs:
                self._line_up(self.jobs[dependent])

    def forget(self, job_id: str) -> None:
        if gate := self.gates.get(self.jobs[job_id].sweep or ""):
            gate.forget(job_id)
        self._recount(_held(self.jobs.pop(job_id)), set())
        self.queue.discard(job_id)
        self._blocked_by.pop(job_id, None)

    def _recount(self, before: set[_Hold], after: set[_Hold]) -> None:
        for _, grant, live in before - after:
            self.usage.count(grant, -1, live=live)
            self.needs_placing = True
        for _, grant, live in after - before:
            self.usage.count(grant, +1, live=live)

    def _line_up(self, job: Job) -> None:
        self.queue.discard(job.id)
        self._blocked_by.pop(job.id, None)
        self.needs_placing = True
        if job.state is State.QUEUED:
            blocker = next((other for other in job.after if self._state_of(other) not in _OUT_OF_THE_WAY), None)
            if blocker:
                self._blocked_by[job.id] = blocker
                self._dependents[blocker].add(job.id)
            elif gate := self.gates.get(job.sweep or ""):
                gate.line_up(job)
            else:
                self.queue.add(job)

    def _work_gates(self) -> None:
        for gate in self.gates.values():
            if gate.hold:
                for job in [self.jobs[job_id] for job_id in gate.inside if not self.jobs[job_id].live]:
                    self._line_up(job)
            else:
                while job_id := gate.let_in():
                    self.queue.add(self.jobs[job_id])

    def _state_of(self, job_id: str) -> State | None:
        return self.jobs[job_id].state if job_id in self.jobs else self._stored_state(job_id)

    def place(self, pools: Mapping[str, Pool], now: float) -> list[Job]:
        """The next values of the jobs that leave the queue. The caller `put`s each."""
        self._work_gates()
        decision = placement.place(self.queue, pools, self.usage)
        self._reasons = decision.reasons
        started = [lifecycle.placed(job, grant) for job, grant in decision.starts]
        return started + [lifecycle.hopeless(job, why, now) for job, why in decision.hopeless]

    def reason(self, job: Job) -> str | None:
        """Why it waits. That changes with every start and exit, so it is worked out here and not stored."""
        if job.pruned and job.state in (State.STOPPING, State.CANCELLED):
            return "pruned: it was doing worse than other trials at the same step"
        if job.state is not State.QUEUED:
            return job.reason
        if blocker := self._blocked_by.get(job.id):
            state = self._state_of(blocker)
            if state in (State.FAILED, State.CANCELLED):
                ended = "failed" if state is State.FAILED else "was cancelled"
                return f"it runs after {blocker}, which {ended}; `monkey retry {blocker}` revives both"
            return f"it runs after {blocker}, which is {state}"
        gate = self.gates.get(job.sweep or "")
        waiting = (gate and gate.reason(job.id)) or self._reasons.get(job.needs, "waiting for its turn")
        return f"{job.reason}; {waiting}" if job.reason else waiting


def _held(job: Job | None) -> set[_Hold]:
    return {(each.name, each.grant, each is job.live) for each in job.launches if each.holds} if job else set()
