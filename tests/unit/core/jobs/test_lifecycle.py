import signal

import pytest

from monkey.agent.site.order import Cause
from monkey.common.errors import MonkeyError
from monkey.core.jobs import lifecycle
from monkey.core.jobs.lifecycle import Step
from monkey.core.jobs.model import Allocation, Outcome, Output, Standing, State
from monkey.providers.contract import Presence, Seen
from tests.unit.core.samples import ended, job, lost, running, saved

GONE, GONE_FOR_GOOD = Seen(Presence.GONE), Seen(Presence.GONE, stopped=True)


def outcomes(job):
    return [attempt.outcome for attempt in job.attempts]


def test_a_success_stays_active_until_its_site_is_released():
    done = ended(running(job()), output=Output("out", 3))
    assert (done.state, done.exit_code, done.output, done.time_used) == (State.SUCCEEDED, 0, Output("out", 3), 10)
    assert done.is_active
    assert not lifecycle.released(done, "j1.1").is_active


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [(3, 3, "status 3"), (127, 127, "not found"), (-signal.SIGKILL, 137, "memory"), (-signal.SIGSEGV, 139, "signal")],
)
def test_a_failure_says_why(code, status, words):
    failed = ended(running(job()), code=code)
    assert (failed.state, failed.exit_code) == (State.FAILED, status)
    assert words in failed.reason


def test_retries_are_bounded_and_retry_renews_them():
    once = ended(running(job(retries=1)), code=1)
    assert (once.state, once.reason) == (State.QUEUED, "retry 1 of 1: the command exited with status 1")
    twice = ended(running(once), code=1)
    assert twice.state is State.FAILED
    assert ended(running(lifecycle.retry(twice)), code=1).state is State.QUEUED


def test_a_timeout_is_never_retried():
    failed = ended(running(job(retries=3, timeout=10)), Cause.TIMEOUT)
    assert (failed.state, failed.reason) == (State.FAILED, "it reached its timeout of 10s")


@pytest.mark.parametrize("cause", [Cause.STOPPED, Cause.SIGNALLED, Cause.RUNNER_DIED, Cause.REBOOTED])
def test_an_interruption_is_no_success_even_with_status_0(cause):
    again = ended(running(job()), cause, 0)
    assert (again.state, again.failures, outcomes(again)) == (State.QUEUED, 0, [Outcome.INTERRUPTED])


def test_interruptions_are_bounded_unless_there_is_progress():
    second = running(ended(running(job(max_interruptions=1)), Cause.REBOOTED))
    failed = ended(second, Cause.REBOOTED)
    assert failed.state is State.FAILED
    assert "max_interruptions" in failed.reason
    assert ended(saved(second, "c1"), Cause.REBOOTED).state is State.FAILED
    further = ended(saved(second, "c1"), Cause.REBOOTED, checkpointed=True)
    assert (further.state, further.interruptions, further.checkpoint) == (State.QUEUED, 0, "c1")


def test_pause_move_and_a_taken_gpu_use_up_nothing():
    fragile = job(max_interruptions=0)
    paused = ended(lifecycle.pause(running(fragile)), Cause.STOPPED)
    assert (paused.state, lifecycle.resume(paused).state) == (State.PAUSED, State.QUEUED)
    moved = ended(lifecycle.move(running(fragile), job(places=(("spare", None),)).needs), Cause.STOPPED)
    assert (moved.state, moved.needs.places) == (State.QUEUED, (("spare", None),))
    declined = ended(lifecycle.placed(fragile, Allocation("lab", "h1")), Cause.DECLINED, began=False)
    assert (declined.state, declined.attempts) == (State.QUEUED, ())


def test_a_resume_overtakes_a_pause_that_is_still_stopping():
    assert ended(lifecycle.resume(lifecycle.pause(running(job()))), Cause.STOPPED).state is State.QUEUED


def test_unreachable_is_not_dead():
    silent = lifecycle.observed(running(job()), "j1.1", Seen(Presence.UNKNOWN, "h1 is unreachable"), 99)
    assert (silent.state, silent.reason) == (State.RUNNING, "h1 is unreachable")


def test_a_lost_launch_holds_its_machine():
    again = lost(running(job()))
    assert (again.state, again.time_used, again.launches[0].holds) == (State.QUEUED, 5, True)


def test_a_replaced_attempt_may_succeed_but_not_fail():
    second = running(lost(running(job())), "h2")
    won = ended(second, launch=second.launches[0])
    assert (won.state, won.launches[1].standing) == (State.SUCCEEDED, Standing.VOID)
    assert outcomes(won) == [Outcome.SUCCEEDED, Outcome.CANCELLED]
    assert ended(second, code=1, launch=second.launches[0]).state is State.RUNNING


def test_the_first_result_wins():
    done = ended(running(lost(running(job())), "h2"), output=Output("first", 1))
    later = ended(done, launch=done.launches[0], output=Output("second", 1))
    assert (later.output.snapshot, outcomes(later)) == ("first", [Outcome.INTERRUPTED, Outcome.SUCCEEDED])


def test_a_cancel_waits_for_the_stop_marker_since_a_start_may_be_on_its_way():
    stopping = lifecycle.cancel(lifecycle.placed(job(), Allocation("lab", "h1")), 1)
    assert lifecycle.observed(stopping, "j1.1", GONE, 2).state is State.STOPPING
    assert lifecycle.next_step(stopping.live, GONE) is Step.STOP
    assert lifecycle.observed(stopping, "j1.1", GONE_FOR_GOOD, 2).state is State.CANCELLED


def test_a_forced_cancel_ends_the_job_at_once_and_still_stops_its_launch():
    cancelled = lifecycle.cancel(running(job()), 20, force=True)
    assert (cancelled.state, cancelled.launches[0].holds) == (State.CANCELLED, True)
    assert lifecycle.next_step(cancelled.launches[0], Seen(Presence.PRESENT)) is Step.STOP


def test_a_launch_whose_files_were_removed_is_not_started_twice():
    again = lifecycle.observed(running(job()), "j1.1", GONE, 20)
    assert (again.state, lifecycle.next_step(again.launches[0], GONE)) == (State.QUEUED, Step.RELEASE)


def test_a_launch_that_can_have_no_order_fails_its_job_unless_the_user_was_first():
    placed = lifecycle.placed(job(), Allocation("lab", "h1"))
    assert lifecycle.unorderable(placed, "j1.1", "its secrets are gone", 1).state is State.FAILED
    retried = lifecycle.retry(lifecycle.cancel(placed, 1, force=True))
    assert lifecycle.unorderable(retried, "j1.1", "its secrets are gone", 2) is retried


@pytest.mark.parametrize("verb", [lifecycle.pause, lifecycle.resume, lifecycle.retry])
def test_a_request_that_makes_no_sense_is_refused(verb):
    with pytest.raises(MonkeyError, match="j1 has succeeded, so it cannot be"):
        verb(ended(running(job())))


def test_a_stopping_job_keeps_its_reason_when_a_silent_site_gives_none():
    stopping = lifecycle.out_of_budget(running(job()), "j1.1", "its budget is spent")
    assert stopping.reason
    assert lifecycle.observed(stopping, "j1.1", Seen(Presence.UNKNOWN), 20).reason == stopping.reason
