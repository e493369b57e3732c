from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import State
from monkey.core.scheduler.state import SchedulerState
from tests.unit.core.samples import ended, job, lost, running, starts


def ledger_of(*jobs, stored=None):
    ledger = SchedulerState((stored or {}).get)
    for each in jobs:
        ledger.put(each)
    return ledger


def test_a_chain_runs_in_order():
    ledger = ledger_of(job(1), job(2, after=("j1",)), job(3, after=("j2",)))
    for expected in ("j1", "j2", "j3"):
        assert starts(ledger) == [expected]
        ledger.put(ended(ledger.jobs[expected]))


def test_a_job_waits_for_all_that_it_runs_after():
    first, second = running(job(1)), running(job(2))
    ledger = ledger_of(first, second, job(3, after=("j1", "j2")), ended(first))
    assert starts(ledger) == []
    assert ledger.reason(ledger.jobs["j3"]) == "it runs after j2, which is running"
    ledger.put(ended(second))
    assert starts(ledger) == ["j3"]


def test_retry_revives_a_chain():
    failed = ended(running(job(1)), code=1)
    ledger = ledger_of(job(2, after=("j1",)), stored={"j1": State.FAILED})
    assert starts(ledger) == []
    assert "`monkey retry j1`" in ledger.reason(ledger.jobs["j2"])
    ledger.put(lifecycle.retry(failed))
    assert starts(ledger) == ["j1"]
    ledger.put(ended(ledger.jobs["j1"]))
    assert starts(ledger) == ["j2"]


def test_a_success_from_before_a_restart_counts():
    assert starts(ledger_of(job(2, after=("j1",)), stored={"j1": State.SUCCEEDED})) == ["j2"]


def test_a_paused_job_keeps_its_place_in_the_queue():
    paused = lifecycle.pause(job(1))
    ledger = ledger_of(job(1), job(2), job(3), paused)
    assert starts(ledger, cpus=1) == ["j2"]
    ledger.put(lifecycle.resume(paused))
    assert starts(ledger, cpus=2) == ["j1"]
    assert "0 of 2 CPUs free" in ledger.reason(ledger.jobs["j3"])


def test_a_lost_launch_holds_its_machine_but_not_its_providers_limits():
    again = lost(running(job()))
    ledger = ledger_of(running(job()), again)
    assert (ledger.usage.of("lab", "h1").jobs, ledger.usage.of("lab").jobs) == (1, 0)
    ledger.put(ended(again, code=1, launch=again.launches[0]))
    assert ledger.usage.of("lab", "h1").jobs == 0
