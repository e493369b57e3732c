"""Small values for the tests of the core."""

from monkey.agent.site.order import Cause
from monkey.core.jobs import lifecycle
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Allocation, Checkpoint, Job, Requirements
from monkey.core.jobs.sweep import Sweep
from monkey.core.scheduler.fit import Pool
from monkey.core.store.ballast import Ballast
from monkey.core.store.db.changes import Changes
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Ending, Gpu, Machine, MemberReport, Presence, Seen
from monkey.spec.job.config import Resources
from monkey.spec.sweeps.plan import Plan

LOST = Seen(Presence.LOST, "h1 was lost", heard_at=15)
DETAILS = Details("name", "project", "", [], "spec")


def store_of(db, home, pools=dict):
    db.write(Changes(specs={"spec": {}}))
    return JobStore(db, Ballast(home.ballast), pools, lambda provider: False)


def job(serial=1, *, places=(("lab", None),), priority=0, resources=None, **fields):
    needs = Requirements(places, Resources(**resources or {}), priority)
    return Job(f"j{serial}", serial, needs, created_at=0, **fields)


def sweep():
    return Sweep("sweep-1", 1000, Plan(5), DETAILS, job().needs, 0)


def machine(name="h1", cpus=4, gpus=(), busy=(), memory=16 << 30, **fields):
    cards = tuple(Gpu(index, name=kind, busy=index in busy) for index, kind in enumerate(gpus))
    return Machine(name, cpus, memory, cards, **fields)


def starts(ledger, cpus=4):
    placed = ledger.place({"lab": Pool([machine(cpus=cpus)])}, 0).jobs
    for each in placed:
        ledger.put(each)
    return [each.id for each in placed]


def running(job, host="h1"):
    job = lifecycle.placed(job, Allocation("lab", host))
    seen = Seen(Presence.PRESENT, members=(MemberReport(job.live.attempt, began_at=9, started_at=10),))
    return lifecycle.observed(job, job.live.name, seen, 10)


def ended(job, cause=Cause.EXITED, code=0, *, launch=None, output=None, began=True, detail=None, **facts):
    """The job once that launch, by default its live one, has ended so and been collected."""
    launch = launch or job.live
    times = {"began_at": 9, "started_at": 10} if began else {}
    member = MemberReport(launch.attempt, ending=Ending(cause, 20, code, detail), done=True, **times, **facts)
    seen = Seen(Presence.PRESENT, members=(member,))
    outputs = {launch.attempt: output} if output else {}
    return lifecycle.collected(lifecycle.observed(job, launch.name, seen, 20), launch.name, seen, outputs, False, 20)


def saved(job, snapshot, *, launch=None, now=20, **fields):
    launch = launch or job.live
    return lifecycle.checkpointed(job, launch.name, Checkpoint(0, snapshot, launch.attempt, **fields), now)


def lost(job):
    return lifecycle.observed(job, job.live.name, LOST, 30)
