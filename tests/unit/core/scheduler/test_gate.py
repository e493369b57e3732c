from monkey.core.jobs import lifecycle
from monkey.core.scheduler.gate import Gate
from monkey.core.scheduler.state import SchedulerState
from tests.unit.core.samples import ended, job, lost, starts


def sweep_of(count, limit=None):
    ledger = SchedulerState({}.get)
    ledger.gates["s"] = Gate("s", limit, released=False)
    for number in range(1, count + 1):
        ledger.put(job(number, sweep="s", trial=number))
    return ledger


def end(ledger, *ids, code=0):
    for each in ids:
        ledger.put(ended(ledger.jobs[each], code=code))


def test_the_limit_holds_back_trials_and_no_other_job():
    ledger = sweep_of(4, limit=2)
    ledger.put(job(9))
    assert starts(ledger) == ["j1", "j2", "j9"]
    assert "at most 2 at once" in ledger.reason(ledger.jobs["j3"])
    end(ledger, "j2")
    assert starts(ledger) == ["j3"]


def test_a_trial_that_was_interrupted_or_retried_goes_before_later_ones():
    ledger = sweep_of(3, limit=1)
    assert starts(ledger) == ["j1"]
    ledger.put(lost(ledger.jobs["j1"]))
    assert starts(ledger) == ["j1"]
    end(ledger, "j1", code=1)
    assert starts(ledger) == ["j2"]
    ledger.put(lifecycle.retry(ledger.jobs["j1"]))
    assert starts(ledger) == []
    end(ledger, "j2")
    assert starts(ledger) == ["j1"]


def test_a_paused_or_cancelled_trial_gives_up_its_place():
    ledger = sweep_of(4, limit=2)
    assert starts(ledger, cpus=1) == ["j1"]
    ledger.put(lifecycle.pause(ledger.jobs["j2"]))  # it was let in, and waited for a CPU
    ledger.put(lifecycle.cancel(ledger.jobs["j3"], 0))
    assert starts(ledger) == ["j4"]


def test_five_failures_hold_even_the_trials_in_the_queue_until_one_is_retried_or_the_user_insists():
    ledger = sweep_of(7)
    end(ledger, *starts(ledger, cpus=5), code=1)
    assert starts(ledger) == []
    assert "first five trials all failed (the command exited with status 1" in ledger.reason(ledger.jobs["j7"])
    ledger.put(lifecycle.retry(ledger.jobs["j3"]))
    assert starts(ledger, cpus=1) == ["j3"]
    end(ledger, "j3", code=1)
    assert starts(ledger) == []
    ledger.gates["s"].released = True
    assert starts(ledger) == ["j6", "j7"]


def test_any_success_shows_that_the_code_can_work():
    ledger = sweep_of(7)
    *openers, sixth = starts(ledger, cpus=6)
    end(ledger, *openers, code=1)
    end(ledger, sixth)
    assert starts(ledger) == ["j7"]
