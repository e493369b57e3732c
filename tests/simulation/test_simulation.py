from collections import Counter
from dataclasses import replace

import pytest

from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import State
from monkey.core.launches import controller
from monkey.core.scheduler import room, state
from monkey.core.store import job_store
from monkey.providers.contract import NotSent, Presence, Unreachable
from tests.simulation.schedule import Broken, simulate
from tests.simulation.site import Site

EVENTS = [
    *("core crash", "cut", "declare lost", "power off", "reboot", "wipe", "kill agent", "kill runner"),
    *("shutdown signal", "late request", "foreign GPU"),
    *("cancel", "cancel by force", "pause", "resume", "move", "preempt", "retry"),
]


@pytest.mark.parametrize("schedules", [200, pytest.param(10_000, marks=[pytest.mark.soak, pytest.mark.timeout(3600)])])
def test_the_promises_hold(schedules):
    tally = Counter()
    for seed in range(schedules):
        tally += simulate(seed).tally
    assert [event for event in EVENTS if tally[event] < schedules / 10] == []


def test_a_seed_always_tells_the_same_story():
    assert simulate(7).history == simulate(7).history != simulate(8).history


def silence_is_death(observed, job, name, seen, now):
    return observed(
        job, name, replace(seen, presence=Presence.LOST) if seen.presence is Presence.UNKNOWN else seen, now
    )


def a_stop_needs_no_marker(observed, job, name, seen, now):
    return observed(job, name, replace(seen, stopped=True) if job.launch(name).stop else seen, now)


def silence_has_no_reason(observed, job, name, seen, now):
    return job if seen.presence is Presence.UNKNOWN else observed(job, name, seen, now)


def every_result_counts(counts, job, launch, seen):
    return counts(replace(job, state=State.QUEUED), launch, seen)


def a_lost_launch_holds_nothing(held, job):
    return {hold for hold in held(job) if hold[2]}


def a_gpu_is_always_free(free_gpus, self, wanted):
    return [gpu.index for gpu in self.machine.gpus if not gpu.busy]


def a_restart_forgets_the_queue(load, self):
    for job in self.db.active_jobs():
        if job.launches:
            self.ledger.put(job)
            self.listeners[0](job, job)


async def no_answer_means_not_sent(send_order, self, job, launch):
    try:
        return await send_order(self, job, launch)
    except Unreachable as error:
        raise NotSent(str(error)) from None


def a_release_removes_the_marker(release, self, name):
    release(self, name)
    self.markers.remove(name)


@pytest.mark.parametrize(
    ("owner", "name", "fault", "verdict"),
    [
        (lifecycle, "observed", silence_is_death, "promise 4"),
        (lifecycle, "observed", a_stop_needs_no_marker, "promise 4|released before it was over"),
        (lifecycle, "observed", silence_has_no_reason, "promise 8"),
        (lifecycle.steps, "counts", every_result_counts, "promise 4|IllegalMove"),
        (state, "_held", a_lost_launch_holds_nothing, "overbooked"),
        (room.Room, "_free_gpus", a_gpu_is_always_free, "overbooked: a GPU"),
        (job_store.JobStore, "load", a_restart_forgets_the_queue, "promise [28]"),
        (controller.LaunchController, "_send_order", no_answer_means_not_sent, "promise 4"),
        (Site, "release", a_release_removes_the_marker, "promise 4|left on|released before it was over"),
    ],
    ids=lambda value: value.__name__ if getattr(value, "__module__", "") == __name__ else "",
)
def test_a_fault_in_the_code_is_caught(monkeypatch, owner, name, fault, verdict):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: fault(sound, *arguments))
    with pytest.raises(Broken, match=rf"seed \d+: .*({verdict})") as caught:
        for seed in range(500):
            simulate(seed)
    assert "submit: " in str(caught.value), "the history is missing"
    print(str(caught.value).splitlines()[-1][:200])
