"""Which checkpoints a job keeps and goes on from, and what a machine that returns contributes."""

from dataclasses import replace

from monkey.agent.site.order import Cause
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import Allocation, Output, Standing, State, Stop
from monkey.providers.contract import MemberReport, Presence, Seen
from tests.unit.core.samples import ended, job, lost, running, saved

HEALTHY = Seen(Presence.PRESENT, members=(MemberReport(1, began_at=9, started_at=10),))


def with_saves(job, *names):
    for name in names:
        job = saved(job, name, saves=name, worked=ord(name))
    return job


def kept(job):
    return {each.number: each.snapshot for each in job.checkpoints}


def resumed(job, *names, **facts):
    """Its next attempt has been given its files, has reported so, and has saved these."""
    job = running(job)
    member = MemberReport(job.live.attempt, began_at=9, started_at=10, restored_until=5, **facts)
    return with_saves(lifecycle.observed(job, job.live.name, Seen(Presence.PRESENT, members=(member,)), 11), *names)


def interrupted_after(*names):
    return ended(with_saves(running(job()), *names), Cause.REBOOTED, output=Output("first", 1))


def test_it_keeps_the_last_two_once_it_is_known_to_have_resumed():
    assert kept(interrupted_after(*"abc")) == {2: "b", 3: "c"}
    assert kept(resumed(interrupted_after(*"abc"), *"def")) == {3: "c", 5: "e", 6: "f"}
    later = saved(resumed(interrupted_after(*"abc"), *"def", checkpointed=True), "f with a longer log", saves="f")
    assert (kept(later), later.checkpoint) == ({5: "e", 6: "f with a longer log"}, "f with a longer log")
    assert kept(ended(later, code=1, output=Output("last", 1))) == kept(later)
    assert kept(ended(later, output=Output("last", 1))) == {}
    assert list(kept(ended(replace(later, pruned=True), Cause.CANCELLED, output=Output("last", 1)))) == [6]


def test_the_one_before_a_fresh_start_is_set_aside_for_good():
    over = resumed(interrupted_after(*"abc"), *"def", checkpointed=True, started_over=True)
    assert kept(ended(over, output=Output("last", 1), started_over=True)) == {3: "c"}


def test_one_stays_while_it_is_the_only_copy_at_home_of_an_attempts_files():
    left = ended(with_saves(running(job()), *"ab"), output=Output("large", 1, "lab", "h1"))
    assert (left.state, kept(left)) == (State.SUCCEEDED, {2: "b"})
    assert kept(lifecycle.fetched(left, "large", "its outline", False)) == {2: "b"}
    assert kept(lifecycle.fetched(left, "large", "large", False)) == {}

    second = resumed(lost(saved(running(job()), "old", worked=5)), "x", checkpointed=True)
    late = saved(second, "late", launch=second.launches[0], worked=6)
    assert list(kept(ended(late, output=Output("last", 1), restored_until=5)).values()) == ["late"]


def test_it_falls_back_once_and_returns_to_the_newest_if_that_does_not_help():
    second = running(ended(with_saves(running(job()), *"ab"), Cause.REBOOTED))
    assert ended(second, code=1).state is State.FAILED
    back = ended(second, code=1, failed_on_loading=True)
    assert (back.state, back.checkpoint, back.failures) == (State.QUEUED, "a", 0)
    assert "falls back to checkpoint 1" in back.attempts[-1].reason
    failed = ended(running(back), code=1, failed_on_loading=True)
    assert (failed.state, failed.checkpoint) == (State.FAILED, "b")
    assert lifecycle.retry(failed, 1).checkpoint == "a"


def test_a_returning_attempt_goes_on_if_no_other_has_begun():
    waiting = lifecycle.placed(lost(running(job())), Allocation("lab", "h2"))
    back = lifecycle.observed(
        lifecycle.returned(waiting, "j1.1", HEALTHY, is_successor_unsent=True), "j1.1", HEALTHY, 40
    )
    assert (back.state, back.live.name, back.interruptions, back.time_used) == (State.RUNNING, "j1.1", 0, 0)
    assert (back.launches[1].standing, back.last_launch.name) == (Standing.VOID, "j1.1")
    assert ended(back).state is State.SUCCEEDED


def test_a_successor_that_may_have_begun_is_stopped_first():
    waiting = lifecycle.placed(lost(running(job())), Allocation("lab", "h2"))
    stopping = lifecycle.returned(waiting, "j1.1", HEALTHY, is_successor_unsent=False)
    assert (stopping.live.name, stopping.live.stop) == ("j1.2", Stop.BEHIND)
    assert lifecycle.may_go_on(stopping, stopping.launches[0], HEALTHY)


def test_a_returning_attempt_that_was_overtaken_still_gives_its_files():
    second = running(lost(saved(running(job()), "old", worked=5)), "h2")
    first = second.launches[0]
    assert not lifecycle.may_go_on(second, first, HEALTHY)
    ahead = saved(second, "far ahead", launch=first, worked=3600)
    assert (ahead.checkpoint, ahead.live.stop) == ("far ahead", Stop.BEHIND)
    assert saved(ahead, "the successor's last", worked=20).checkpoint == "far ahead"
    behind = saved(saved(second, "newer", worked=900), "late", launch=first, worked=60)
    assert (behind.checkpoint, behind.live.stop, list(kept(behind).values())) == ("newer", None, ["newer", "late"])
    assert ended(behind, Cause.STOPPED, launch=first, output=Output("o", 1)).attempts[0].output == Output("o", 1)


def test_an_only_copy_stays_if_the_job_went_on_from_another_checkpoint():
    def kept_after_success(job):
        return list(kept(ended(resumed(job, *"xyz"), output=Output("last", 1), restored_until=5)).values())

    gone = lost(with_saves(running(job()), *"ab"))
    assert kept_after_success(gone) == []

    earlier = lifecycle.retry(lifecycle.cancel(gone, 40), 1)
    assert kept_after_success(earlier) == ["b"]
    assert kept_after_success(lifecycle.retry(lifecycle.cancel(earlier, 50), 2)) == []
    assert kept_after_success(ended(running(gone), code=1, failed_on_loading=True, restored_until=5)) == ["b"]

    second = resumed(gone, "c", checkpointed=True)
    assert kept_after_success(lost(saved(second, "far ahead", launch=second.launches[0], worked=3600))) == ["c"]
