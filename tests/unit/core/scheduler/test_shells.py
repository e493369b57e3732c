from dataclasses import replace

import pytest

from monkey.agent.site.order import Cause
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import State
from monkey.core.scheduler.fit import Pool
from tests.unit.core.samples import ended, job, machine, running, starts
from tests.unit.core.scheduler.test_state import state_of


def shell():
    return replace(made := job(1), needs=replace(made.needs, is_shell=True, runs_once=True))


def guest(serial=3, **fields):
    return replace(made := job(serial, **fields), needs=replace(made.needs, within="j1"))


def test_jobs_in_a_shell_pass_the_queue_and_take_nothing_from_the_machine():
    state = state_of(running(shell()), job(2), guest(3), guest(4))
    assert starts(state, cpus=1) == ["j3", "j4"]
    assert state.jobs["j3"].live.allocation.within == "j1.1"
    assert (state.usage.of("lab").jobs, state.usage.of("lab", "h1").cpus) == (1, 1)
    state.put(ended(state.jobs["j3"]))
    assert starts(state, cpus=1) == [] and state.usage.of("lab", "h1").cpus == 1


def test_a_job_waits_for_its_shell_to_start_and_for_its_machine_to_answer():
    state = state_of(lifecycle.placed(shell(), running(shell()).live.allocation), guest())
    assert starts(state) == [] and state.reason(state.jobs["j3"]) == "it runs in the shell j1, which is preparing"
    state.put(running(shell()))
    assert state.has_work and not state.place({"lab": Pool([machine(trouble="h1 is unreachable")])}, 0).jobs
    assert starts(state) == ["j3"]


def test_a_job_whose_shell_has_gone_queues_as_others_do():
    state = state_of(ended(running(shell())), job(2), guest())
    assert starts(state, cpus=1) == ["j2"]
    state.put(ended(state.jobs["j2"]))
    assert starts(state, cpus=1) == ["j3"] and state.usage.of("lab", "h1").cpus == 1


@pytest.mark.parametrize("cause", [Cause.SIGNALLED, Cause.TIME_LIMIT, Cause.CANCELLED, Cause.DECLINED])
def test_a_job_that_is_turned_out_does_not_go_back_to_a_shell_that_still_seems_to_run(cause):
    state = state_of(running(shell()), guest())
    starts(state)
    state.put(out := ended(state.jobs["j3"], cause, None))
    assert out.state is State.QUEUED and starts(state) == ["j3"]
    assert not state.jobs["j3"].live.allocation.within


def test_a_retry_goes_back_into_the_shell():
    state = state_of(running(shell()), guest(retries=1))
    starts(state)
    state.put(ended(state.jobs["j3"], code=1))
    assert starts(state, cpus=1) == ["j3"]


def test_no_engine_holds_a_job_in_a_shell_behind_another_or_another_behind_it():
    state = state_of(running(shell()), running(job(2)))
    state.chains = lambda provider: True
    for each in (guest(3, after=("j2",)), guest(4), job(5, after=("j4",))):
        state.put(each)
    assert starts(state) == ["j4"] and starts(state) == []


@pytest.mark.parametrize("cause", [Cause.SIGNALLED, Cause.TIME_LIMIT])
def test_a_shell_that_loses_its_resources_does_not_queue_again(cause):
    over = ended(running(shell()), cause, None, detail="they were taken")
    assert over.state is State.FAILED
    assert over.reason == "they were taken; `monkey shell j1` opens another with its files"
