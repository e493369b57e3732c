"""Faults to plant in the product, one at a time, to show that the simulation would catch them."""

import asyncio
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from unittest import mock

from monkey.core.jobs.model import State
from monkey.providers import NotSent, Presence, Unreachable
from monkey.providers.base.status_poller import Phase


@dataclass(frozen=True)
class Fault:
    code: Callable  # it is given the sound function, and then that function's arguments
    target: str
    features: list[str]  # of the stories that are tried
    verdict: str  # a pattern for the promise that it must break

    def planted(self):
        owner, _, name = self.target.rpartition(".")
        sound = getattr(owner := pkgutil.resolve_name(owner), name)
        return mock.patch.object(owner, name, lambda *given, **named: self.code(sound, *given, **named))


FAULTS = {}
_STORE, _SCHEDULER = "monkey.core.store.job_store.JobStore", "monkey.core.scheduler.state.SchedulerState"
_OBSERVED, _MACHINES = "monkey.core.jobs.lifecycle.observed", "monkey.providers.cloud.instances"
_STUCK = "nothing waits for ever|promise 8|is stuck"


def fault(target, features, verdict):
    def register(code):
        FAULTS[code.__name__] = Fault(code, target, features.split(", "), verdict)

    return register


# On hosts


@fault(_OBSERVED, "hosts", "promise 4")
def silence_is_death(observed, job, name, seen, now):
    seen = replace(seen, presence=Presence.LOST) if seen.presence is Presence.UNKNOWN else seen
    return observed(job, name, seen, now)


@fault(_OBSERVED, "hosts", f"promise 4|released before it was over|{_STUCK}")
def a_stop_needs_no_marker(observed, job, name, seen, now):
    return observed(job, name, replace(seen, stopped=True) if job.launch(name).stop else seen, now)


@fault(_OBSERVED, "hosts, lull", "promise 8")
def silence_has_no_reason(observed, job, name, seen, now):
    return job if seen.presence is Presence.UNKNOWN else observed(job, name, seen, now)


@fault("monkey.core.jobs.lifecycle.steps.counts", "hosts", "promise [24]|IllegalMove")
def every_result_counts(counts, job, launch, seen):
    return True


@fault("monkey.core.scheduler.state._held", "hosts, crowd", "overbooked|the core spins")
def a_lost_launch_holds_nothing(held, job):
    return {hold for hold in held(job) if hold[2]}


@fault("monkey.core.scheduler.room.Room._free_gpus", "hosts, gpus", "overbooked: a GPU")
def a_gpu_is_always_free(free_gpus, self, wanted):
    return [gpu.index for gpu in self.machine.gpus if not gpu.busy]


@fault("monkey.core.launches.controller.LaunchController._send_order", "hosts", "promise 4")
async def no_answer_means_not_sent(send_order, self, job, launch):
    try:
        return await send_order(self, job, launch)
    except Unreachable as error:
        raise NotSent(str(error)) from None


@fault("tests.simulation.site.Site.release", "hosts", "promise 4|left on|released before it was over")
def a_release_removes_the_marker(release, self, name, keep_logs):
    release(self, name, keep_logs)
    self.markers.remove(name)


@fault("monkey.agent.site.layout.Checkpoints.hold", "hosts, checkpoints", "promise 5")
def nothing_holds_a_checkpoint(hold, self, holder, digests):
    hold(self, holder, [])


# In the store


@fault("monkey.core.store.db.database.Database.active_jobs", "hosts", _STUCK)
def a_restart_forgets_the_queue(active_jobs, self):
    return [job for job in active_jobs(self) if job.launches]


@fault(f"{_STORE}._turn_away_newcomers", "hosts, failed writes", "its user was told otherwise")
def a_refused_job_is_stored_later(turn_away, self):
    pass


@fault(f"{_STORE}.id_for_request", "hosts", "one request made|UNIQUE constraint")
def a_repeated_request_is_a_new_one(id_for_request, self, request, kind):
    return None


@fault("monkey.core.store.signals.Signal.emit", "hosts, bugs", _STUCK)
def a_listener_that_raises_stops_the_others(emit, self, *arguments):
    for listener in self._listeners:
        listener(*arguments)


@fault("monkey.core.scheduler.placement.place", "hosts, bugs", _STUCK)
def a_placement_that_raises_strands_its_jobs(place, queue, *arguments):
    decision = place(queue, *arguments)
    for job, _ in decision.starts:
        queue.discard(job.id)
    return decision


@fault("monkey.core.launches.observer.Observer.observe", "hosts, bugs", _STUCK)
async def a_launch_that_is_left_out_gets_no_answer(observe, self, *arguments):
    seen = await observe(self, *arguments)
    return await asyncio.Future() if "left it out" in (seen.reason or "") else seen


# In gangs, sweeps and Slurm


@fault("monkey.core.jobs.lifecycle.placed", "hosts, gangs", "all or nothing")
def a_gang_starts_with_one_member(placed, job, allocation):
    return placed(job, replace(allocation, peers=()))


@fault("monkey.providers.provisioning.market.Market.orders", "cloud, gangs", "all or nothing")
def a_gang_that_does_not_fit_books_a_machine(orders, self, used):
    return orders(self, self.rentals)


@fault("monkey.core.scheduler.gate.Gate.line_up", "hosts, sweeps", "sweep's limit")
def a_sweep_has_no_limit(line_up, self, job, unlimited):
    line_up(self, job, unlimited=True)


@fault(f"{_STORE}.throttles", "slurm, sweeps", "sweep's limit")
def slurm_is_not_told_the_limit(throttles, self, job):
    return False


@fault(f"{_SCHEDULER}._blockers", "hosts, sweeps", "--after")
def a_failure_is_out_of_the_way(blockers, self, job):
    return [other for other in blockers(self, job) if self._state_of(other) not in (State.FAILED, State.CANCELLED)]


@fault("monkey.core.jobs.sweep.Sweep.final_state", "hosts, sweeps, tpe", "--after")
def a_search_never_fails(final_state, self, tally):
    return State.SUCCEEDED if tally[State.FAILED] else final_state(self, tally)


@fault("monkey.providers.slurm.states.status_of", "slurm", _STUCK)
def a_slurm_job_never_ends(status_of, *arguments):
    status = status_of(*arguments)
    return replace(status, phase=Phase.ALIVE) if status.phase is Phase.ENDED else status


# In the cloud


@fault(f"{_MACHINES}.controller.InstanceController._delete", "cloud", "left billing")
async def a_machine_is_never_deleted(delete, self, instance):
    pass


@fault(f"{_MACHINES}.purchase.send", "cloud", "made twice")
async def each_try_has_a_new_token(send, state, entry, blueprint):
    entry.blueprint = replace(blueprint, token=f"{blueprint.token}+")
    await send(state, entry, entry.blueprint)


@fault(f"{_MACHINES}.store.InstanceStore._note_loss", "cloud", "promise [347]")
def a_damaged_record_reads_as_empty(note_loss, self, how):
    self._accept()


@fault("monkey.core.billing.cost_tracker.CostTracker._enforce", "cloud, budgets", "budget passed: job")
def a_job_has_no_budget(enforce, self, now):
    pass


@fault(f"{_MACHINES}.store.InstanceStore.spent", "cloud, budgets", "budget passed: cloud")
def a_provider_forgets_what_it_has_spent(spent, self):
    return 0


@fault(f"{_MACHINES}.heartbeat.Heartbeat._stops", "cloud, budgets", "budget passed")
def only_a_running_core_keeps_a_budget(stops, self, upload):
    return [stop for stop in stops(self, upload) if stop["cause"] != "budget"]
