"""Where a job goes for the disk that it needs, and what follows if that fills up before it starts."""

from dataclasses import replace

from monkey.agent.site.order import Cause
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import Allocation, State
from monkey.core.scheduler import placement
from monkey.core.scheduler.fit import Pool
from monkey.core.scheduler.queue import Queue
from monkey.core.scheduler.usage import Usage
from monkey.core.store.db import rows
from tests.unit.core.samples import ended, job, machine

SMALL, LARGE = machine("h1", facts={"disk_free": 1100 << 20}), machine("h2", facts={"disk_free": 70 << 30})


def needing(disk):
    return replace(job(), needs=replace(job().needs, disk=disk))


def decide(job, *machines, beside=None):
    queue, usage = Queue(), Usage()
    queue.add(job)
    if beside:
        usage.count_all(beside, +1)
    decision = placement.place(queue, {"lab": Pool(list(machines))}, usage)
    if decision.starts:
        return decision.starts[0][1].instance
    return decision.hopeless[0][1] if decision.hopeless else decision.reasons[job.needs]


def full(job, host="h1", **granted):
    placed = lifecycle.placed(job, Allocation("lab", host, **granted))
    return ended(placed, Cause.NO_ROOM, None, began=False, detail="it is full")


def test_it_goes_where_its_inputs_fit_and_otherwise_tries_what_there_is():
    assert decide(needing(0), SMALL, LARGE) == "h1"
    assert decide(needing(1200 << 20), SMALL, LARGE) == "h2"
    assert decide(needing(1200 << 20), SMALL) == "h1"


def test_after_a_full_disk_it_waits_for_a_larger_one():
    assert "h1 had too little disk" in decide(full(job()), SMALL, LARGE, beside=Allocation("lab", "h2", cpus=4))


def test_a_machine_is_tried_again_and_then_alone_and_then_no_more():
    other, once = Allocation("lab", "h1"), full(needing(1 << 30))
    assert (once.state, once.failures, once.interruptions) == (State.QUEUED, 0, 0)
    assert rows.read_needs(rows.needs_text(once.needs)) == once.needs
    assert decide(once, SMALL, beside=other) == "h1"
    assert "while other jobs run there" in decide(full(once), SMALL, beside=other)
    assert decide(full(once), SMALL) == "h1"
    assert "h1 has too little disk for it, even" in decide(spent := full(full(once)), SMALL)
    assert decide(lifecycle.retry(lifecycle.hopeless(spent, "no room", 30)), SMALL) == "h1"


def test_new_machines_are_not_tried_for_ever():
    assert full(job(), unready=True).needs.unfit
    tried = job()
    for number in range(7):
        tried = full(tried, f"pod-{number}")
    assert tried.state is State.FAILED and "too little disk" in tried.reason
