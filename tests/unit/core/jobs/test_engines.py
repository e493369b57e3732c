"""The lifecycle and the ledger where an engine queues and restarts jobs, and where a job is a gang."""

from dataclasses import replace

import pytest

from monkey.agent.site.order import Cause
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import Allocation, Bill, Standing, State, Stop
from monkey.core.scheduler.fit import Pool
from monkey.core.scheduler.gate import Gate
from monkey.core.scheduler.state import SchedulerState
from monkey.providers.contract import Capabilities, Ending, Machine, MemberReport, Presence, Seen
from tests.unit.core import samples

SLURM = Machine("login", engine="slurm")


def member(attempt, cause=None, *, saved=False, rank=0, **ending):
    end = cause and Ending(cause, 20, ran_for=5, **ending)
    return MemberReport(attempt, rank, began_at=9, started_at=10, ending=end, done=bool(cause), checkpointed=saved)


def hear(job, *members, launch=None, **facts):
    seen, name = Seen(Presence.PRESENT, members=members, **facts), (launch or job.live).name
    job = lifecycle.observed(job, name, seen, 20)
    return lifecycle.collected(job, name, seen, {}, False, 20) if seen.done and not launch else job


def handed_over(**fields):
    return lifecycle.placed(samples.job(**fields), Allocation("lab", "login"))


def test_a_requeued_job_is_queued_with_its_launch_and_its_time_counts_once():
    job = handed_over()
    for _ in range(2):
        job = hear(job, member(1, Cause.SIGNALLED), restartable=True, queued=True, reason="pending")
    assert (job.state, job.reason, job.time_used, bool(job.live)) == (State.QUEUED, "pending", 5, True)
    job = lifecycle.cancel(job, 30, force=True)
    assert (job.state, job.time_used, job.attempts[0].outcome) == (State.CANCELLED, 5, "interrupted")


@pytest.mark.parametrize(("saved", "state"), [(None, State.FAILED), (1, State.QUEUED), (3, State.QUEUED)])
def test_restarts_with_no_new_checkpoint_count_against_max_interruptions(saved, state):
    members = [member(number, Cause.SIGNALLED, saved=number == saved) for number in (1, 2, 3)]
    job = hear(handed_over(max_interruptions=2), *members)
    assert (job.state, [attempt.outcome for attempt in job.attempts]) == (state, ["interrupted"] * 3)


def settle(ledger, pools):
    while placed := ledger.place(pools, 0).jobs:
        for job in placed:
            ledger.put(job)
    return ledger.jobs


def test_a_job_follows_another_into_the_engine_alone_and_is_recalled_with_it():
    ledger = SchedulerState(lambda _: None)
    ledger.chains = lambda provider: provider == "lab"
    pools = {"lab": Pool([SLURM], max_jobs=2), "other": Pool([samples.machine()])}
    places = (("lab", None), ("other", None))
    for serial in (1, 2, 3):
        ledger.put(samples.job(serial, places=places, after=(f"j{serial - 1}",) * (serial > 1)))
    first, second, third = settle(ledger, pools).values()
    assert ledger.leads(second, "lab") == {"j1": first.live.name}
    assert second.live and not third.live  # there is room on the other provider, where nothing would hold it back
    ledger.put(lifecycle.pause(first))
    assert settle(ledger, pools)["j2"].live.stop is Stop.MOVE


def test_a_job_that_the_engine_keeps_withdrawing_waits_for_news_of_its_lead():
    scheduler, pools = SchedulerState(lambda _: None), {"lab": Pool([SLURM])}
    scheduler.chains = lambda provider: True
    scheduler.put(samples.job(1))
    scheduler.put(samples.job(2, after=("j1",)))

    def withdraw(job_id):
        job = settle(scheduler, pools)[job_id]
        scheduler.put(lifecycle.observed(job, job.live.name, Seen(Presence.GONE, stopped=True), 0))

    withdraw("j2")
    withdraw("j2")
    assert not settle(scheduler, pools)["j2"].live  # Its lead is still being sent.
    lead = scheduler.jobs["j1"]
    scheduler.put(lifecycle.observed(lead, lead.live.name, Seen(Presence.PRESENT, queued=True), 0))
    withdraw("j2")
    withdraw("j2")
    assert not settle(scheduler, pools)["j2"].live
    withdraw("j1")
    assert settle(scheduler, pools)["j2"].live


def test_a_search_keeps_to_its_limit_on_an_engine_that_throttles_only_arrays():
    for has_all_trials, placed in ((True, 2), (False, 1)):
        scheduler = SchedulerState(lambda _: None)
        scheduler.chains = lambda provider: True
        gate = scheduler.gates["s"] = Gate("s", 1, released=False)
        gate.has_all_trials = has_all_trials
        for serial in (1, 2):
            scheduler.put(samples.job(serial, sweep="s", trial=serial))
        assert sum(bool(job.live) for job in settle(scheduler, {"lab": Pool([SLURM])}).values()) == placed


def gang(serial=1, nodes=2, **resources):
    return samples.job(serial, resources={"nodes": nodes, **resources})


def test_a_gang_is_one_job_for_max_jobs_and_all_its_gpus_for_max_gpus():
    hosts = [samples.machine(f"h{number}", gpus=["T4"] * 4) for number in range(3)]
    for limits, started in (({"max_jobs": 2}, 2), ({"max_gpus": 5}, 1), ({}, 3)):
        ledger = SchedulerState(lambda _: None)
        for serial in (1, 2, 3):
            ledger.put(gang(serial, nodes=3, gpus=1))
        jobs = settle(ledger, {"lab": Pool(hosts, **limits)}).values()
        assert [len({each.allocation.instance for each in job.launches}) for job in jobs] == [3] * started + [0] * (
            3 - started
        )


def test_an_engine_that_places_members_one_by_one_gets_one_gang_at_a_time():
    ledger, pools = (
        SchedulerState(lambda _: None),
        {"lab": Pool([Machine("k8s", engine="kubernetes")], capabilities=Capabilities("kubernetes"))},
    )
    for serial in (1, 2):
        ledger.put(gang(serial))
    first, second = settle(ledger, pools).values()
    assert "finding room for the members of j1" in ledger.reason(second)
    ledger.put(hear(first, member(1)))
    assert settle(ledger, pools)["j2"].live


def pair():
    return lifecycle.placed(gang(), replace(Allocation("lab", "h1"), peers=(Allocation("lab", "h2", rank=1),)))


def test_peers_are_stopped_and_given_up_with_rank_0():
    job = lifecycle.pause(hear(pair(), member(1)))
    assert [launch.stop for launch in job.launches] == [Stop.PAUSE] * 2
    job = hear(job, member(1, Cause.STOPPED))
    assert (job.state, [each.standing for each in job.launches]) == (State.PAUSED, [Standing.VOID, Standing.SETTLED])


@pytest.mark.parametrize(
    ("cause", "told", "state"),
    [(Cause.BROKEN, True, State.RUNNING), (Cause.BROKEN, False, State.FAILED), (Cause.REBOOTED, False, State.STOPPING)],
)
def test_the_core_acts_on_a_peers_ending_only_if_rank_0_was_not_told(cause, told, state):
    job = hear(pair(), member(1))
    assert hear(job, member(1, cause, rank=1, told=told), launch=job.launches[0]).state is state


def test_a_peer_that_the_core_cannot_reach_matters_only_until_the_gang_has_started():
    waiting, running = pair(), hear(pair(), member(1))
    assert lifecycle.observed(waiting, "j1.1", samples.LOST, 30).live.stop is Stop.DISBAND
    assert lifecycle.observed(running, "j1.1", samples.LOST, 30).live.stop is None


def test_a_gang_that_waits_for_a_dead_host_keeps_no_other_idle():
    ledger, hosts = (
        SchedulerState(lambda _: None),
        [samples.machine("h1"), samples.machine("h2", trouble="h2 is unreachable")],
    )
    ledger.put(gang(cpus=4))
    ledger.put(samples.job(2))
    waiting, small = settle(ledger, {"lab": Pool(hosts)}).values()
    assert small.live and "h2 is unreachable" in ledger.reason(waiting)


def test_a_gang_that_keeps_paying_for_some_of_its_machines_is_paused_until_resumed():
    job, states = gang(), []
    for _ in range(6):
        job = lifecycle.placed(lifecycle.resume(job), Allocation("aws", "a", peers=(Allocation("aws", "b", rank=1),)))
        peer = replace(job.launches[-2], bill=Bill(0, 1.5, 0))
        job = replace(job, launches=(*job.launches[:-2], peer, job.live))
        job = lifecycle.withdrawn(job, job.live.name, "over quota", 0)
        states.append(job.state)
    assert states == [State.QUEUED, State.QUEUED, State.PAUSED] * 2
    assert "only some members" in job.reason
