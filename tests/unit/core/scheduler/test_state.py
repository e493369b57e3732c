import pkgutil

import pytest

from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import State
from monkey.core.scheduler.room import Room
from monkey.core.scheduler.state import SchedulerState
from tests.unit.core.samples import ended, job, lost, running, starts


def state_of(*jobs, stored=None):
    state = SchedulerState((stored or {}).get)
    for each in jobs:
        state.put(each)
    return state


def test_a_chain_runs_in_order():
    state = state_of(job(1), job(2, after=("j1",)), job(3, after=("j2",)))
    for expected in ("j1", "j2", "j3"):
        assert starts(state) == [expected]
        state.put(ended(state.jobs[expected]))


def test_a_job_waits_for_all_that_it_runs_after():
    first, second = running(job(1)), running(job(2))
    state = state_of(first, second, job(3, after=("j1", "j2")), ended(first))
    assert starts(state) == []
    assert state.reason(state.jobs["j3"]) == "it runs after j2, which is running"
    state.put(ended(second))
    assert starts(state) == ["j3"]


def test_retry_revives_a_chain():
    failed = ended(running(job(1)), code=1)
    state = state_of(job(2, after=("j1",)), stored={"j1": State.FAILED})
    assert starts(state) == []
    assert "`monkey retry j1`" in state.reason(state.jobs["j2"])
    state.put(lifecycle.retry(failed))
    assert starts(state) == ["j1"]
    state.put(ended(state.jobs["j1"]))
    assert starts(state) == ["j2"]


def test_a_success_from_before_a_restart_counts():
    assert starts(state_of(job(2, after=("j1",)), stored={"j1": State.SUCCEEDED})) == ["j2"]


def test_a_paused_job_keeps_its_place_in_the_queue():
    paused = lifecycle.pause(job(1))
    state = state_of(job(1), job(2), job(3), paused)
    assert starts(state, cpus=1) == ["j2"]
    state.put(lifecycle.resume(paused))
    assert starts(state, cpus=2) == ["j1"]
    assert "0 of 2 CPUs free" in state.reason(state.jobs["j3"])


def test_a_lost_launch_holds_its_machine_but_not_its_providers_limits():
    again = lost(running(job()))
    state = state_of(running(job()), again)
    assert (state.usage.of("lab", "h1").jobs, state.usage.of("lab").jobs) == (1, 0)
    state.put(ended(again, code=1, launch=again.launches[0]))
    assert state.usage.of("lab", "h1").jobs == 0


def test_a_fault_in_placing_one_job_strands_no_other(monkeypatch):
    state, obstacle = SchedulerState(lambda _: None), Room.obstacle
    for serial, cpus in enumerate((1, 2, 1), 1):
        state.put(job(serial, resources={"cpus": cpus}))
    with monkeypatch.context() as faulty:
        faulty.setattr(Room, "obstacle", lambda room, needs: 1 / (needs.resources.cpus - 2) and obstacle(room, needs))
        assert starts(state) == ["j1", "j3"]
    assert "ZeroDivisionError" in state.reason(state.jobs["j2"])
    assert starts(state) == ["j2"]


@pytest.mark.parametrize("step", ["scheduler.queue.Queue.first", "jobs.lifecycle.placed"])
def test_a_round_that_fails_leaves_the_queue_and_the_usage_as_they_were(monkeypatch, step):
    state, real = SchedulerState(lambda _: None), pkgutil.resolve_name(f"monkey.core.{step}")
    for serial in (1, 2, 3):
        state.put(job(serial))
    calls = iter([real, real])  # the third call fails
    with monkeypatch.context() as faulty:
        faulty.setattr(f"monkey.core.{step}", lambda *arguments: next(calls, None)(*arguments))
        with pytest.raises(TypeError):
            starts(state)
    assert starts(state, cpus=3) == ["j1", "j2", "j3"]
