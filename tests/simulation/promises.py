"""What must hold, judged by what really happened at the sites and not by what the core believes.

The numbers are those of the promises in docs/architecture.md.
"""

import re
from collections import defaultdict

from monkey.core.jobs.model import FINAL, Outcome, Standing, State
from monkey.core.scheduler.fit import could_run
from monkey.spec.sweeps.plan import is_sweep

LOST_AFTER = 40


class Promises:
    def __init__(self, world):
        self.world = world
        self.accepted = {}  # name: the id of that job or sweep
        self.refused = set()  # names, and requests to extend a sweep
        self.extensions = set()  # those of the requests that were accepted
        self.ended = set()  # jobs that have been stored as ended, at any time
        self.sizes = {}  # by launch, the trials of each sweep when it was placed
        self.cancelled = set()  # jobs and sweeps
        self.failed = set()  # jobs whose command has
        self.given_up = set()  # launches that went silent for long enough, were cancelled by force, or were destroyed
        self.started = set()  # runners, by name
        self.succeeded = defaultdict(list)  # by job, its runners that have
        self.placed = defaultdict(set)  # by machine, the launches that it was given

    # At the sites

    def on_order(self, order):
        stored = self.world.jobs.get(order.job)
        assert stored and any(each.name == order.launch for each in stored.launches), "promise 2: sent before stored"

    def on_release(self, launch):
        for runner in launch.runners:
            assert runner.record.get("done"), f"{runner.name} was released before it was over"

    def on_loss(self, launches):
        self.given_up.update(launches)

    def on_success(self, runner):
        self.succeeded[runner.order.job].append(runner)

    def _is_given_up(self, order):
        return not self.given_up.isdisjoint(order.gang["launches"] if order.gang else [order.launch])

    def on_command_start(self, runner):
        order, job = runner.order, self.world.jobs[runner.order.job]
        assert runner.name not in self.started, f"promise 4: {runner.name} ran twice"
        self.started.add(runner.name)
        running = [each for site in self.world.sites for each in site.runners if each.has_command]
        if runner.site.is_shared_by_the_core:
            self._check_room(runner.site, [each.order for each in running if each.site is runner.site])
        if order.rank or self._is_given_up(order):
            return
        leads = [each for each in running if not each.order.rank and not self._is_given_up(each.order)]
        rivals = [each.name for each in leads if each.order.job == job.id and each is not runner]
        rivals += [each.name for each in self.succeeded[job.id] if not self._is_given_up(each.order)]
        assert not rivals, f"promise 4: {runner.name} started despite {rivals}"
        assert job.state is not State.CANCELLED, "promise 4: ran cancelled"
        for other in job.after:
            size = self.sizes[order.launch].get(other)
            if other in job.after_any:
                assert self._has_ended(other, size), f"--after-any: {job.id} started though {other} has not ended"
            else:
                assert self._has_succeeded(other, size), f"--after: {job.id} started though {other} has not succeeded"
        if job.sweep and (limit := self.world.plans[order.name].max_parallel):
            trials = [each.name for each in leads if each.order.name == order.name]
            assert len(trials) <= limit, f"sweep's limit: {job.sweep} runs {trials}, and allows {limit}"

    def _check_room(self, site, orders):
        gpus = [index for order in orders for index in order.gpus]
        assert sum(order.cpus for order in orders) <= site.cpus, f"overbooked: the CPUs of {site.name}"
        assert sum(order.memory for order in orders) <= site.memory, f"overbooked: the memory of {site.name}"
        assert len(gpus) == len(set(gpus)), f"overbooked: a GPU of {site.name}"

    def _trials(self, sweep):
        return [job for job in self.world.jobs.values() if job.sweep == sweep]

    def _has_succeeded(self, any_id, size):
        """A trial that was pruned is no failure. A sweep may have grown past `size` too late to hold the job back."""
        if not is_sweep(any_id):
            return bool(self.succeeded[any_id])
        trials = [job for job in self._trials(any_id) if job.trial <= size]
        return len(trials) == size and all(self.succeeded[job.id] or job.pruned for job in trials)

    def _has_ended(self, any_id, size):
        if not is_sweep(any_id):
            failures = self.world.cluster.failures if self.world.cluster else set()
            launches = {each.name for each in self.world.jobs[any_id].launches}
            return bool(any_id in self.ended or self.succeeded[any_id] or launches & failures)
        trials = [job for job in self._trials(any_id) if job.trial <= size]
        is_whole = len(trials) == size or any_id in self.cancelled
        return is_whole and all(self._has_ended(job.id, None) for job in trials)

    def _size(self, sweep_id):
        return self.world.sweeps[sweep_id].plan.trials

    def on_time_passed(self):
        for site in self.world.addresses.values():
            if site.is_shared_by_the_core and self.world.now - site.heard_at >= LOST_AFTER:
                self.given_up |= self.placed[site.name]

    # In the cloud

    def on_creation(self, machine):
        twins = [each for each in machine.cloud.machines.values() if each.name == machine.name]
        assert len(twins) == 1, f"promise 7: {machine.name} was made twice"
        alive, limit = [each.name for each in machine.cloud.alive()], self.world.max_instances
        assert len(alive) <= limit, f"promise 7: {alive} are more than max_instances"

    def on_deletion(self, machine):
        for runner in machine.runners:
            is_at_work = runner.is_alive and not runner.stop_cause and not self._is_given_up(runner.order)
            assert not is_at_work, f"promise 3: {machine.name} was deleted under {runner.name}"

    # In the database

    def on_commit(self, old, job):
        name = self.world.names[job.id]
        assert name not in self.refused, f"promise 2: {job.id} was stored, though its user was told otherwise"
        if not old:
            twins = [each.id for each in self.world.jobs.values() if self.world.names[each.id] == name]
            twins = [each for each in twins if self.world.jobs[each].trial == job.trial]
            assert len(twins) == 1, f"promise 4: one request made {twins}"
            assert not job.trial or job.trial <= self._size(job.sweep), "sweep's limit: too many trials"
        if job.state in FINAL:
            self.ended.add(job.id)
        if old and old.state is State.SUCCEEDED:
            assert (job.state, job.output) == (old.state, old.output), f"promise 4: the result of {job.id} changed"
        winners = [attempt for attempt in job.attempts if attempt.outcome is Outcome.SUCCEEDED]
        assert len(winners) == (job.state is State.SUCCEEDED), f"promise 4: {job.id} is {job.state} by {winners}"
        if winners and old.state is not State.SUCCEEDED:
            self._on_result(job, f"{winners[0].launch}#{winners[0].number}")
        if job.state in (State.FAILED, State.CANCELLED, State.PAUSED, State.STOPPING):
            assert job.reason, f"promise 8: {job.id} is {job.state} with no reason"
        assert not re.search("unreadable|the core failed on", job.reason or ""), f"{job.id}: {job.reason}"
        if job.state is State.CANCELLED:
            assert job.pruned or self.cancelled & {job.id, job.sweep}, f"promise 2: nobody cancelled {job.id}"
        if self.world.forced & {job.id, job.sweep}:
            self.given_up.update(each.name for each in job.launches if each.standing is Standing.VOID)
            if job.state is State.CANCELLED and old and old.live:  # One commit may both void and settle it.
                self.given_up.add(old.live.name)
        if job.state is State.FAILED:
            excused = job.id in self.failed or job.interruptions > job.max_interruptions or job.needs.unfit
            excused = excused or sum(not each.prefix for each in self.world.cloud.machines.values()) >= 3  # bad boots
            assert excused, f"promise 2: {job.id} failed for nothing: {job.reason}"
        for launch in job.launches[len(old.launches) if old else 0 :]:
            self.placed[launch.allocation.instance].add(launch.name)
            self.sizes[launch.name] = {each: self._size(each) for each in self.world.sweeps}
        # One that comes back from being given up has been running all along, so it is no placement.
        if job.live and not (old and any(each.name == job.live.name for each in old.launches)):
            self._on_placement(job)
        if job.needs.is_gang:
            self._check_gang(job)

    def _on_result(self, job, winner):
        assert winner in [each.name for each in self.succeeded[job.id]], f"promise 4: {winner} did not succeed"
        if job.output.lost:
            assert self.given_up.intersection(each.name for each in job.launches), f"{job.id} has lost its output"
            return
        wanted = {winner, *(f"rank-{rank}" for rank in range(1, len(job.needs.members)))}
        found = set(self.world.site_at_home.store.tree(job.output.snapshot))
        assert found == wanted, f"promise 4: {job.id} has the output {found}, not {wanted}"

    def _on_placement(self, job):
        allocation, jobs = job.live.allocation, self.world.jobs.values()
        assert {(allocation.provider, None), (allocation.provider, allocation.instance)} & set(job.needs.places), (
            "misplaced"
        )
        if allocation.provider == "cloud" and job.needs.places[0][0] != "cloud":
            assert job.needs.terms.may_spill, f"{job.id} spilled into the cloud without its user's leave"
        if limits := self.world.limits.get(allocation.provider):
            current = [each for job in jobs for each in job.launches if each.standing in (Standing.LIVE, Standing.PEER)]
            allocations = [
                each.allocation for each in current if each.holds and each.allocation.provider == allocation.provider
            ]
            assert sum(not each.rank for each in allocations) <= limits.get("max_jobs", 99), "overbooked: max_jobs"
            assert sum(len(each.gpus) for each in allocations) <= limits.get("max_gpus", 99), "overbooked: max_gpus"

    def _check_gang(self, job):
        current = [each for each in job.launches if each.standing in (Standing.LIVE, Standing.PEER)]
        if current and not (job.live and job.live.stop):
            ranks = sorted(each.allocation.rank for each in current)
            assert ranks == list(range(len(job.needs.members))), f"all or nothing: {job.id} holds the ranks {ranks}"

    # From time to time

    def after_each_step(self):
        if "checkpoints" in self.world.features and self.world.has_new_commits:
            for job in self.world.jobs.values():
                if job.checkpoint and job.state is not State.SUCCEEDED:
                    store = self.world.site_at_home.checkpoints(job.id).store
                    assert store.has_tree(job.checkpoint), f"promise 5: the checkpoint of {job.id} is gone"

    def once_settled(self):
        """The core has done all that it can, and stored it."""
        for name in self.world.core.cloud_machines():
            assert self.placed[name] or name in self.world.booked_in_vain, (
                f"all or nothing: {name} is booked, and no job was placed on it"
            )

    def _blockers(self, job):
        unmet = [other for other in job.after if self._stored_state(other) is not State.SUCCEEDED]
        return [other for other in unmet if not (other in job.after_any and self._is_over(other))]

    def _is_over(self, any_id):
        return self.world.sweeps[any_id].ended_at if is_sweep(any_id) else self.world.jobs[any_id].state in FINAL

    def _stored_state(self, any_id):
        if not is_sweep(any_id):
            return self.world.jobs[any_id].state
        trials = self._trials(any_id)
        is_whole = len(trials) == self._size(any_id)
        is_sound = all(job.state is State.SUCCEEDED or (job.pruned and job.state in FINAL) for job in trials)
        return State.SUCCEEDED if is_whole and is_sound else None

    def at_rest(self):
        """Nothing more will happen until a machine or the user comes back."""
        world = self.world
        waiting = [job for job in world.jobs.values() if job.state not in FINAL]
        for job in waiting:
            reason, site = world.core.reason(job.id), job.live and world.addresses.get(job.live.allocation.instance)
            is_plain = not (job.sweep or job.needs.is_gang)
            if site and site.is_connected and any(each.order.job == job.id for each in site.runners):
                continue
            assert reason and "its turn" not in reason, f"promise 8: {job.id} is {job.state} with no reason"
            if site in world.hosts and is_plain:
                assert not site.is_reachable, f"promise 2: {job.id} is stuck {job.state}"
                assert site.name in reason, f"promise 8: {job.id} does not say that its machine is silent"
            elif job.state is State.QUEUED and (blockers := self._blockers(job)):
                assert any(each in reason for each in blockers), f"promise 8: {job.id} does not say what it waits for"
            elif job.state is State.QUEUED and not any(each.live or each.needs.is_gang for each in waiting):
                for provider, machine in could_run(job.needs, world.core.pools()) if is_plain else ():
                    in_the_way = machine.trouble or any(gpu.busy for gpu in machine.gpus) or provider == "cloud"
                    in_the_way = in_the_way or any(each.holds for job in world.jobs.values() for each in job.launches)
                    assert in_the_way, f"promise 2: {job.id} waits while {machine.name} idles: {reason}"

    def unfinished(self):
        """What is left to happen, now that all is mended. It must come to an end."""
        world = self.world
        if world.requests:
            return f"nothing waits for ever: the user has no answer to {world.requests[0]}"
        if world.core.has_unstored_changes():
            return "nothing waits for ever: the core has changes that it does not store"
        for job in world.jobs.values():
            is_blocked = job.state is State.QUEUED and not job.live and self._blockers(job)
            if job.is_active and not (is_blocked and all(each.standing is Standing.CLOSED for each in job.launches)):
                return f"nothing waits for ever: {job.id} is {job.state}: {world.core.reason(job.id)}"
        for sweep, stored_sweep in world.sweeps.items():
            if not stored_sweep.ended_at and not any(job.is_active for job in self._trials(sweep)):
                return f"nothing waits for ever: {sweep} does not end"
        for machine in world.cloud.alive():
            return f"promise 7: {machine.name} is left billing"
        for name in world.core.cloud_machines():
            return f"promise 7: the core still has {name}"
        return None

    def at_the_end(self):
        world = self.world
        stored = world.core.stored_states()
        for any_id in self.accepted.values():
            assert any_id in (world.sweeps if is_sweep(any_id) else stored), f"promise 2: {any_id} is gone"
        assert stored == {job.id: job.state for job in world.jobs.values()}, "promise 2: the database differs"
        for sweep in world.sweeps.values():
            is_whole = len(self._trials(sweep.id)) == sweep.plan.trials
            assert is_whole or sweep.id in self.cancelled or not sweep.ended_at, f"promise 2: {sweep.id} lost trials"
            grown = set(sweep.plan.extended_by)
            assert grown >= self.extensions, f"promise 2: {sweep.id} lost an extension"
            assert not grown & self.refused, f"promise 2: {sweep.id} was extended, though its user was told otherwise"
            planned = world.plans[sweep.details.name].trials + len(grown)
            is_cut_short = sweep.id in self.cancelled and sweep.plan.trials < planned
            assert sweep.plan.trials == planned or is_cut_short, f"promise 4: {sweep.id} was extended twice over"
        for site in world.sites:
            assert not site.launches, f"{list(site.launches)} left on {site.name}"
            assert not world.core.books(site), f"the core still books {site.name}"
        for job in world.cluster.jobs.values() if world.cluster else ():
            assert job.state not in ("PENDING", "RUNNING"), f"{job.order.launch} left in Slurm"
