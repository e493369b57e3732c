"""What must hold, judged by what really happened at the sites and not by what the core believes."""

from monkey.core.jobs.model import FINAL, Outcome, State
from monkey.core.scheduler.fit import could_run


class Promises:
    def __init__(self, world):
        self.world = world
        self.accepted = []
        self.cancelled = set()  # jobs
        self.failed = set()  # jobs whose command has
        self.given_up = set()  # launches that were declared lost, cancelled by force, or wiped with their disk
        self.started = set()  # launches
        self.succeeded = {}  # launch: job

    def on_order(self, order):
        stored = self.world.db.job(order.job)
        assert stored and any(each.name == order.launch for each in stored.launches), "promise 2: sent before stored"

    def on_command_start(self, site, run):
        name, job = run.order.launch, run.order.job
        assert name not in self.started, f"promise 4: {name} ran twice"
        self.started.add(name)
        alive = [other.order for each in self.world.sites for other in each.runs.values() if other.has_command]
        rivals = {order.launch for order in alive if order.job == job}
        rivals |= {launch for launch, its_job in self.succeeded.items() if its_job == job}
        assert len(rivals - self.given_up) <= 1, f"promise 4: {name} started despite {sorted(rivals - {name})}"
        assert name in self.given_up or self.world.db.job(job).state is not State.CANCELLED, "promise 4: ran cancelled"

        grants = [order.grant for order in alive if order.grant.instance == site.name]
        gpus = [index for grant in grants for index in grant.gpus]
        assert sum(grant.cpus for grant in grants) <= site.cpus, f"overbooked: the CPUs of {site.name}"
        assert sum(grant.memory for grant in grants) <= site.memory, f"overbooked: the memory of {site.name}"
        assert len(gpus) == len(set(gpus)), f"overbooked: a GPU of {site.name}"

    def on_commit(self, old, job):
        if old and old.state is State.SUCCEEDED:
            assert (job.state, job.output) == (old.state, old.output), f"promise 4: the result of {job.id} changed"
        winners = [attempt.launch for attempt in job.attempts if attempt.outcome is Outcome.SUCCEEDED]
        assert len(winners) == (job.state is State.SUCCEEDED), f"promise 4: {job.id} is {job.state} by {winners}"
        if winners:
            assert winners[0] in self.succeeded, f"promise 4: {winners[0]} did not succeed"
            assert job.output.snapshot == f"output of {winners[0]}", f"promise 4: {job.id} has another's output"
        if job.state in (State.FAILED, State.CANCELLED, State.PAUSED, State.STOPPING):
            assert job.reason, f"promise 8: {job.id} is {job.state} with no reason"
        if job.state is State.CANCELLED:
            assert job.id in self.cancelled, f"promise 2: nobody cancelled {job.id}"
        if job.state is State.FAILED:
            excused = job.id in self.failed or job.interruptions > job.max_interruptions or job.needs.unfit
            assert excused, f"promise 2: {job.id} failed for nothing"
        # One that comes back from being given up has been running all along, so it is no placement.
        if job.live and not (old and any(each.name == job.live.name for each in old.launches)):
            self._on_placement(job)

    def _on_placement(self, job):
        db, grant = self.world.db, job.live.grant
        assert all(db.state_of(other) is State.SUCCEEDED for other in job.after), f"{job.id} did not wait its turn"
        assert {(grant.provider, None), (grant.provider, grant.instance)} & set(job.needs.places), "misplaced"
        live = [each.live.grant for each in db.jobs.values() if each.live and each.live.holds]
        grants, limits = [each for each in live if each.provider == grant.provider], self.world.limits[grant.provider]
        assert len(grants) <= limits.get("max_jobs", 99), "overbooked: max_jobs"
        assert sum(len(each.gpus) for each in grants) <= limits.get("max_gpus", 99), "overbooked: max_gpus"

    def after_each_step(self):
        for job in self.world.db.jobs.values():
            if job.checkpoint and job.state is not State.SUCCEEDED:
                assert job.checkpoint in self.world.checkpoints(job.id).blobs, f"promise 5: {job.checkpoint} is gone"

    def at_rest(self):
        """Nothing more will happen until a machine or the user comes back."""
        core, db = self.world.core, self.world.db
        assert set(self.accepted) <= set(db.jobs), "promise 2: an accepted job is gone"
        waiting = [job for job in db.jobs.values() if job.state not in FINAL]
        for job in waiting:
            reason = core.engine.ledger.reason(job)
            assert reason and "its turn" not in reason, f"promise 8: {job.id} is {job.state} with no reason"
            if job.live:
                line = core.lines[job.live.grant.instance]
                assert not line.is_up and not line.is_lost, f"promise 2: {job.id} is stuck {job.state}"
                assert line.site.name in reason, f"promise 8: {job.id} does not say that its machine is silent"
            elif job.state is State.QUEUED and (blockers := self._blockers(job)):
                assert blockers[0] in reason, f"promise 8: {job.id} does not say what it waits for"
            elif job.state is State.QUEUED and not any(other.live for other in waiting):
                for _, machine in could_run(job.needs, core.pools()):
                    in_the_way = machine.trouble or any(gpu.busy for gpu in machine.gpus)
                    assert in_the_way, f"promise 2: {job.id} waits while {machine.name} idles: {reason}"

    def at_the_end(self):
        """Every machine is back, and nothing is paused."""
        self.at_rest()
        ledger = self.world.core.engine.ledger
        for job in self.world.db.jobs.values():
            assert not job.is_active or self._blockers(job), f"promise 2: {job.id} never ended: {ledger.reason(job)}"
        for site in self.world.sites:
            assert not site.runs, f"{list(site.runs)} left on {site.name}"
            assert not ledger.usage.of(site.provider, site.name).jobs, f"the core still books {site.name}"
            assert not ledger.usage.of(site.provider).jobs, f"the core still books {site.provider}"

    def _blockers(self, job):
        return [other for other in job.after if self.world.db.state_of(other) is not State.SUCCEEDED]
