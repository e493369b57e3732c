"""A machine and its site, behaving as agent/server/launches.py and agent/runner/runner.py do."""

import time
from dataclasses import dataclass, field, replace

from monkey.agent.site.order import Cause
from monkey.core.jobs.model import Allocation
from monkey.providers.contract import Ending, Gpu, Machine, MemberReport, Presence, Seen


@dataclass(frozen=True)
class Order:
    job: str
    launch: str
    attempt: int
    grant: Allocation
    checkpoint: str | None


@dataclass
class Run:
    """One claimed launch: its record on disk, and which of its processes live."""

    order: Order
    record: MemberReport
    checkpoints: list[str] = field(default_factory=list)
    has_runner: bool = True
    has_command: bool = False
    rebooted: bool = False

    def note(self, **facts):
        self.record = replace(self.record, **facts)

    def end(self, cause, code=None, detail=None):
        self.note(ending=Ending(cause, time.time(), code, detail))


class Site:
    def __init__(self, provider, name, cpus, memory, gpus):
        self.provider, self.name, self.cpus, self.memory, self.gpus = provider, name, cpus, memory, gpus
        self.is_on = True
        self.is_cut = False
        self.foreign_gpus = set()
        self.runs = {}
        self.markers = set()

    def describe(self):
        gpus = tuple(Gpu(index, name=name, busy=index in self.foreign_gpus) for index, name in enumerate(self.gpus))
        return Machine(self.name, self.cpus, self.memory, gpus)

    # What the agent serves

    def start(self, order):
        if order.launch not in self.markers and order.launch not in self.runs:
            self.runs[order.launch] = Run(order, MemberReport(order.attempt, host=self.name))
        return self._report(order.launch)

    def stop(self, name):
        self.markers.add(name)

    def observe(self, names):
        return {name: self._report(name) for name in names}

    def release(self, name):
        self.markers.add(name)
        run = self.runs.pop(name, None)
        assert not run or run.record.done, f"{name} was released before it was over"

    def offer(self, digest):
        pass

    def offer_checkpoint(self, name):
        return self.runs[name].checkpoints[-1] if name in self.runs and self.runs[name].checkpoints else None

    def _report(self, name):
        stopped, run = name in self.markers, self.runs.get(name)
        if not run:
            return Seen(Presence.GONE, stopped=stopped)
        seen = Seen(Presence.PRESENT, None, (run.record,), stopped, run.checkpoints[-1] if run.checkpoints else None)
        if not run.has_runner and not run.record.done:  # an heir takes over
            run.has_runner = True
            if not run.record.ending:
                run.end(Cause.STOPPED if stopped else Cause.REBOOTED if run.rebooted else Cause.RUNNER_DIED)
        return seen

    # What happens there by itself

    def busy_runs(self):
        return [run for run in self.runs.values() if run.has_runner and not run.record.done]

    def advance(self, run, random, *, fails, unfit):
        """Its runner takes one step. Returns which."""
        name, record = run.order.launch, run.record
        if record.ending:
            run.has_command = False
            run.note(done=True, output=f"output of {name}" if record.started_at else None)
            return "is done"
        if name in self.markers and not (run.has_command and random.random() < 0.3):  # a stop may come too late
            if run.has_command and random.random() < 0.5:
                self._save(run)
            run.end(Cause.STOPPED, 0 if run.has_command else None)
            return "stops"
        if not record.began_at:
            if unfit:
                run.end(Cause.UNFIT, detail="has no /data to mount")
            elif self.foreign_gpus.intersection(run.order.grant.gpus):
                run.end(Cause.DECLINED, detail="its GPU is held by another process")
            else:
                run.note(began_at=time.time())
            return "prepares"
        if not record.started_at:
            run.has_command = True
            run.note(started_at=time.time())
            return "starts its command"
        if random.random() < 0.65:
            self._save(run)
            return "saves"
        run.has_command = False
        run.end(Cause.EXITED, int(fails))
        return "fails" if fails else "succeeds"

    def _save(self, run):
        run.checkpoints.append(f"{run.order.launch}/{len(run.checkpoints)}")
        run.note(checkpointed=True)

    def power_off(self):
        self.is_on = False
        for run in self.runs.values():
            run.has_runner, run.has_command, run.rebooted = False, False, True

    def wipe(self):
        self.runs, self.markers = {}, set()
