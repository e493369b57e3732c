"""Lets a sweep's trials into the queue: no more at once than it allows, and none while it is held. No I/O."""

import heapq

from monkey.core.jobs.model import FINAL, Job, State

OPENERS = 5


class Gate:
    """One sweep's trials that wait outside the queue. `SchedulerState` has one for each sweep that is under way."""

    def __init__(self, sweep: str, limit: int | None, *, released: bool) -> None:
        """`released`: the user has said to go on whatever the first trials did."""
        self.sweep = sweep
        self.limit = limit
        self.released = released
        self.doubt: str | None = None  # another reason to hold it
        self.unfinished: set[str] = set()
        self.unsuccessful: set[str] = set()  # failed or cancelled, and not pruned
        self.has_all_trials = False  # no search will propose more
        self.inside: set[str] = set()  # in the queue, or under way
        self._waiting: dict[str, int] = {}  # job: its trial number
        self._order: list[tuple[int, str]] = []
        self._failed_openers: dict[int, str | None] = {}
        self._any_succeeded = False
        self._unlimited = False

    def note(self, job: Job) -> None:
        assert job.trial
        self._waiting.pop(job.id, None)
        (self.unfinished.discard if job.state in FINAL else self.unfinished.add)(job.id)
        is_lost = job.state is State.FAILED or (job.state is State.CANCELLED and not job.pruned)
        (self.unsuccessful.add if is_lost else self.unsuccessful.discard)(job.id)
        if job.live:
            self.inside.add(job.id)
        elif job.state is not State.QUEUED:
            self.inside.discard(job.id)
        self._any_succeeded |= job.state is State.SUCCEEDED
        self._failed_openers.pop(job.trial, None)
        if job.trial <= OPENERS and job.state is State.FAILED:
            self._failed_openers[job.trial] = job.reason

    def forget(self, job_id: str) -> None:
        self._waiting.pop(job_id, None)
        self.unfinished.discard(job_id)
        self.inside.discard(job_id)

    def line_up(self, job: Job, *, unlimited: bool = False) -> None:
        """`unlimited`: the engine that it goes to keeps to the limit."""
        assert job.trial
        self._unlimited = unlimited
        self.inside.discard(job.id)
        self._waiting[job.id] = job.trial
        heapq.heappush(self._order, (job.trial, job.id))

    def let_in(self) -> str | None:
        """The next job that may join the queue."""
        while self._order and (self.limit is None or self._unlimited or len(self.inside) < self.limit):
            job_id = heapq.heappop(self._order)[1]
            if self._waiting.pop(job_id, None):
                self.inside.add(job_id)
                return job_id
        return None

    @property
    def hold(self) -> str | None:
        if self.released:
            return None
        if len(self._failed_openers) == OPENERS and not self._any_succeeded:
            return (
                f"the first five trials all failed ({self._failed_openers[1]}); mend it and "
                f"`monkey retry {self.sweep} --latest-code`, or `monkey resume {self.sweep}` to go on"
            )
        return self.doubt

    def reason(self, job_id: str) -> str | None:
        if job_id not in self._waiting:
            return None
        if self.hold:
            return f"held, since {self.hold}"
        return f"waiting: its sweep runs at most {self.limit} at once" if self.limit else None
