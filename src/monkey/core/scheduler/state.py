"""The active jobs, and the queue and usage that follow from them. No I/O."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import FINAL, Allocation, Job, Launch, Requirements, Standing, State
from monkey.core.scheduler import placement
from monkey.core.scheduler.gate import Gate
from monkey.core.scheduler.placement import Pool, Usage
from monkey.core.scheduler.queue import Queue
from monkey.providers.provisioning.market import MachineOrders

log = logging.getLogger(__name__)

_OUT_OF_THE_WAY = (State.SUCCEEDED, None)  # None: removed, which `rm` allows only once its dependents have ended
_CURRENT = (Standing.LIVE, Standing.PEER)
_TRIES_BEHIND_A_LEAD = 2  # once may be chance, as when the engine loses a job
_Hold = tuple[str, Allocation, bool]  # a launch, its allocation, and whether it is live


class Round(NamedTuple):
    """What the scheduler has decided, for its caller to carry out."""

    jobs: list[Job]  # their next values
    machines: Mapping[str, MachineOrders]  # by provider


class SchedulerState:
    """Keeps the queue and the usage in step with the active jobs. The job store owns it, and `put`s each change."""

    def __init__(self, stored_state: Callable[[str], State | None]) -> None:
        """`stored_state` tells the state of a job that is no longer active."""
        self.jobs: dict[str, Job] = {}
        self.queue = Queue()
        self.usage = Usage()
        self.gates: dict[str, Gate] = {}  # of the sweeps that are under way
        self.needs_placing = False
        self.chains: Callable[[str], bool] = lambda provider: False  # as in `Capabilities.chaining`
        self._stored_state = stored_state
        self._recalls: set[str] = set()  # in an engine's queue, and no longer due to run
        self._reasons: dict[Requirements, str] = {}
        self._blocked_by: dict[str, str] = {}  # job: the one it runs after, which has not ended as it needs
        self._dependents: defaultdict[str, set[str]] = defaultdict(set)
        self._withdrawals: dict[str, list[dict[str, str] | None]] = {}  # job: its leads, each time an engine gave it up

    def put(self, job: Job) -> None:
        old = self.jobs.get(job.id)
        self.jobs[job.id] = job
        if (old.launches if old else ()) != job.launches:
            self._recount(_held(old), _held(job))
        if job.needs.is_shell:
            self.usage.shells[job.id] = job
            self.needs_placing = True
        if job.id in self.usage.forming and (not job.live or any(a.launch == job.live.name for a in job.attempts)):
            del self.usage.forming[job.id]
            self.needs_placing = True
        if gate := self.gates.get(job.sweep or ""):
            gate.note(job)
            self.needs_placing |= job.state in FINAL or job.state is State.PAUSED
        if job.after and old and old.live and _is_withdrawn(job, old.live.name):
            self._withdrawals.setdefault(job.id, []).append(self.leads(job, old.live.allocation.provider))
        if self._withdrawals and job.live and _has_arrived(job) and not (old and _has_arrived(old)):
            self._try_again_behind(job.id)
        if _waits(job) or (old and _waits(old)):
            self._line_up(job)
        if job.id in self._dependents and (job.state in FINAL or self._lead(job) != self._lead(old)):
            self.line_up_dependents(job.id)
        if job.sweep and job.sweep in self._dependents and job.state is not State.SUCCEEDED:
            is_newcomer = not old or (old.state in FINAL and job.state not in FINAL)
            if is_newcomer or self._lead(job) != self._lead(old):
                self.line_up_dependents(job.sweep)

    def _try_again_behind(self, lead: str) -> None:
        """A site also withdraws a job whose lead is still being sent there, and that one has now arrived."""
        for job_id, tries in list(self._withdrawals.items()):
            if any(lead in (leads or ()) for leads in tries):
                del self._withdrawals[job_id]
                self._line_up(self.jobs[job_id])

    def _lead(self, job: Job | None) -> Launch | None:
        """Its launch, if an engine has that and can queue other jobs behind it."""
        if not (launch := job and job.live) or launch.stop or launch.allocation.within:
            return None
        return launch if self.chains(launch.allocation.provider) else None

    def leads(self, job: Job, provider: str) -> dict[str, str] | None:
        """The jobs that it must still run after, and their launches. None unless that provider has them all.

        A sweep counts as its unfinished trials, once they are all that is left to decide how it ends.
        """
        found = {}
        for blocker in self._blockers(job):
            if job.needs.within:  # A shell starts it at once, and has no queue to hold it in.
                return None
            gate = self.gates.get(blocker)
            if gate and not (self.chains(provider) and gate.has_all_trials and gate.unfinished):
                return None
            if gate and (gate.unsuccessful and blocker not in job.after_any):
                return None
            for other in gate.unfinished if gate else [blocker]:
                if not (launch := self._lead(self.jobs.get(other))) or launch.allocation.provider != provider:
                    return None
                found[other] = launch.name
        return found

    def _blockers(self, job: Job) -> list[str]:
        return [
            other
            for other in job.after
            if (state := self._state_of(other)) not in _OUT_OF_THE_WAY
            and not (state in FINAL and other in job.after_any)
        ]

    def throttles(self, job: Job) -> bool:
        """Whether it can only go to an engine that keeps to a sweep's limit by itself.

        The trials of a search come one by one, so they make no array that the engine could throttle.
        """
        gate = self.gates.get(job.sweep or "")
        is_whole = bool(gate and gate.has_all_trials) and not job.needs.within
        return is_whole and len(job.needs.places) == 1 and self.chains(job.needs.places[0][0])

    def line_up_dependents(self, ended: str) -> None:
        for dependent in self._dependents.pop(ended, ()):
            if dependent in self.jobs:
                self._line_up(self.jobs[dependent])

    def wait_again_for(self, sweep_id: str) -> None:
        """It had ended, and has more to do."""
        for job in [job for job in self.jobs.values() if sweep_id in job.after and _waits(job)]:
            self._line_up(job)

    def forget(self, job_id: str) -> None:
        if gate := self.gates.get(self.jobs[job_id].sweep or ""):
            gate.forget(job_id)
        self._recount(_held(self.jobs.pop(job_id)), set())
        self.usage.shells.pop(job_id, None)
        self.queue.discard(job_id)
        self._blocked_by.pop(job_id, None)
        self._withdrawals.pop(job_id, None)
        self._recalls.discard(job_id)

    def _recount(self, before: set[_Hold], after: set[_Hold]) -> None:
        for _, allocation, live in before - after:
            self.usage.count(allocation, -1, live=live)
            self.needs_placing = True
        for _, allocation, live in after - before:
            self.usage.count(allocation, +1, live=live)

    def _line_up(self, job: Job) -> None:
        self.queue.discard(job.id)
        self._blocked_by.pop(job.id, None)
        self._recalls.discard(job.id)
        self.needs_placing |= not job.live
        if not _waits(job):
            return
        if job.after and (blockers := self._blockers(job)):
            self._blocked_by[job.id] = blockers[0]
            for blocker in blockers:
                self._dependents[blocker].add(job.id)
            leads = self.leads(job, job.live.allocation.provider if job.live else job.needs.places[0][0])
            # The engine knows that a lead has ended, and would give the job up again until the core has heard so too.
            is_in_vain = not job.live and self._withdrawals.get(job.id, []).count(leads) >= _TRIES_BEHIND_A_LEAD
            if leads is None or is_in_vain:
                self._recall(job)
                return
        if job.live:
            return
        if gate := self.gates.get(job.sweep or ""):
            gate.line_up(job, unlimited=self.throttles(job))
        else:
            self._enqueue(job)

    def _enqueue(self, job: Job) -> None:
        """One that is to wait behind others in an engine's queue can go nowhere else."""
        is_led = job.id in self._blocked_by
        self.queue.add(replace(job, needs=replace(job.needs, places=job.needs.places[:1])) if is_led else job)

    def _recall(self, job: Job) -> None:
        if job.live:
            self._recalls.add(job.id)
            self.needs_placing = True

    def _work_gates(self) -> None:
        for gate in self.gates.values():
            if gate.hold:
                for job in [self.jobs[job_id] for job_id in gate.inside]:
                    if not job.live:
                        self._line_up(job)
                    elif job.state is State.QUEUED:
                        self._recall(job)
            else:
                while job_id := gate.let_in():
                    self._enqueue(self.jobs[job_id])

    @property
    def has_work(self) -> bool:
        return self.needs_placing and bool(self.queue or self.gates or self._recalls)

    def _state_of(self, job_id: str) -> State | None:
        return self.jobs[job_id].state if job_id in self.jobs else self._stored_state(job_id)

    def place(self, pools: Mapping[str, Pool], now: float) -> Round:
        """Each job stays in the queue until the caller `put`s its next value, so an exception loses none."""
        self._work_gates()
        decision = placement.place(self.queue, pools, self.usage)
        jobs = [
            *(lifecycle.recalled(self.jobs[job_id]) for job_id in self._recalls),
            *(lifecycle.placed(self.jobs[job.id], allocation) for job, allocation in decision.starts),
            *(lifecycle.hopeless(self.jobs[job.id], why, now) for job, why in decision.hopeless),
        ]
        self.needs_placing |= decision.cut_short
        for needs, fault in decision.faults.items():
            if self._reasons.get(needs) != decision.reasons[needs]:
                log.error("could not place a job that needs %s", needs, exc_info=fault)
        for _, allocation in decision.starts:
            self.usage.note_start(allocation)
        self._reasons, self._recalls, self.usage.forming = decision.reasons, set(), decision.forming
        return Round(jobs, decision.machines)

    def reason(self, job: Job) -> str | None:
        """Why it waits. That changes with every start and exit, so it is worked out here and not stored."""
        if job.pruned and job.state in (State.STOPPING, State.CANCELLED):
            return "pruned: it was doing worse than other trials at the same step"
        if job.state is not State.QUEUED:
            return job.reason
        if blocker := self._blocked_by.get(job.id):
            story = f"it runs after {blocker}, which {self._holding_up(blocker, job)}"
            return f"{story}; {job.reason}" if job.live and job.reason else story
        if job.live:
            return job.reason
        gate = self.gates.get(job.sweep or "")
        waiting = (gate and gate.reason(job.id)) or self._reasons.get(job.needs, "waiting for its turn")
        return f"{job.reason}; {waiting}" if job.reason and job.reason not in waiting else waiting

    def _holding_up(self, blocker: str, job: Job) -> str:
        state, gate = self._state_of(blocker), self.gates.get(blocker)
        if state in (State.FAILED, State.CANCELLED):
            ended = "failed" if state is State.FAILED else "was cancelled"
            anyway = f"`monkey resume {job.sweep or job.id} --anyway` goes on without it"
            return f"{ended}; `monkey retry {blocker}` revives both, and {anyway}"
        if state is State.PAUSED:
            return f"is paused; `monkey resume {blocker}` goes on"
        return f"is held, since {gate.hold}" if gate and gate.hold else f"is {state}"


def _waits(job: Job) -> bool:
    return job.state is State.QUEUED or (job.state is State.PREPARING and bool(job.after))


def _is_withdrawn(job: Job, name: str) -> bool:
    """Whether the site has ended that launch unasked, before it could run."""
    launch = job.launch(name)
    return launch.standing is Standing.SETTLED and not (launch.stop or any(a.launch == name for a in job.attempts))


def _has_arrived(job: Job) -> bool:
    """Whether an engine has been seen to have its live launch."""
    launch = job.live
    return bool(launch and (job.state is State.QUEUED or any(each.launch == launch.name for each in job.attempts)))


def _held(job: Job | None) -> set[_Hold]:
    return (
        {(each.name, each.allocation, each.standing in _CURRENT) for each in job.launches if each.holds}
        if job
        else set()
    )
