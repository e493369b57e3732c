"""A login node and the Slurm behind it, behaving as agent/engines/ does."""

from dataclasses import dataclass
from functools import partial

from monkey.agent.engines import attempts, results
from monkey.agent.site.order import Cause, has_succeeded
from tests.simulation.network import Refused
from tests.simulation.site import Site

_NODES = 3


@dataclass
class SlurmJob:
    id: str
    order: object
    after: list  # the Slurm jobs that must complete first
    after_any: list  # and those that must only end
    state: str = "PENDING"
    runner: object = None  # rank 0's, in this allocation

    @property
    def launches(self):
        return self.order.gang["launches"] if self.order.gang else [self.order.launch]

    @property
    def is_doomed(self):
        return any(each.state not in ("PENDING", "RUNNING", "COMPLETED") for each in self.after)


class Cluster(Site):
    is_shared_by_the_core = False

    def __init__(self, world):
        super().__init__(world, "cluster", "login", 1, 1, [])
        self.jobs = {}  # by launch
        self.results = set()  # the jobs that have succeeded here
        self.failures = set()  # the launches that have failed here for good
        self.is_down = False  # Slurm's controller

    # What the agent serves

    def engine(self, ask, **arguments):
        return getattr(self, f"_{ask}")(**arguments)

    def _stage(self, orders, script):
        for order, _ in orders:
            self.accept(order)
        return {}

    def _observe(self, names):
        return {name: self._engine_report(name) for name in names}

    def _engine_report(self, name):
        report, launch, job = self.report(name), self.launches.get(name), self.jobs.get(name)
        if launch and launch.order.rank and (members := report["members"]):
            lead = self.report(launch.order.gang["launches"][0])["members"]
            members[-1] = attempts.with_lost_ending(members[-1], lead)
        is_open = launch and not report["stopped"]
        report["restartable"] = bool(is_open and not attempts.is_spent(launch.order, report["members"]))
        report |= {"grace": 30, "beat": None, "unsent": None}
        report["ticket"] = self._ticket(name)
        if launch and launch.order.rank:
            leads = attempts.is_winding_up(report["members"]) and self._ticket(launch.order.gang["launches"][0])
            report["ticket"] = leads or {"shares_allocation": True}
        elif is_open and not job:
            report["unsent"] = {"obstacle": self._obstacle(launch.order), "stage": None}
        return report

    def _ticket(self, name):
        job = self.jobs.get(name)
        return self.launches.get(name) and job and {"name": name, "id": job.id, "index": None, "cluster": None}

    def tend(self, runner):
        """Only Slurm can tell whether a runner on another node lives."""

    def _list_slurm(self, ids, cluster):
        if self.is_down:
            raise Refused("squeue: Unable to contact slurm controller")
        rows, history = [], {}
        for name, job in self.jobs.items() if not self.world.happens(0.05) else ():  # it may be under load
            reason = "DependencyNeverSatisfied" if job.is_doomed else "Resources"
            if job.state in ("PENDING", "RUNNING"):
                rows.append([job.id, "N/A", job.state, "node", reason if job.state == "PENDING" else "None", name])
            else:
                history[job.id] = job.state
        return {"rows": rows, "history": history}

    def _conclude(self, endings):
        for name, ending in endings.items():
            launch = self.launches.get(name)
            last = launch.runners[-1] if launch and launch.runners else None
            is_news = ending and not (last and (attempts.is_verdict(last.record) or ending["cause"] == Cause.VANISHED))
            if last and not last.record.get("done"):
                self.markers.add(name)
                last.inherit(ending or {"cause": Cause.STOPPED})
                continue
            if launch and is_news and name not in self.markers:
                stand_in = self.claim(launch, last.record["attempt"] + 1 if last else launch.order.attempt)
                self.runners.remove(stand_in)
                stand_in.record |= {"done": True, "host": "", "ending": {"at": self.world.date(), **ending}}
                stand_in.record |= {"began_at": self.world.date()} if ending["cause"] == Cause.BROKEN else {}
            self.markers.add(name)
            self.connection.notify(name)

    def _revoke(self, name):
        self._scancel([self.jobs[name]] if name in self.jobs else [])

    def _release(self, keep_logs):
        self.markers.update(keep_logs)
        held = [self.jobs[name] for name in keep_logs if name in self.jobs and name in self.launches]
        self._scancel([job for job in held if not (job.runner and attempts.is_verdict(job.runner.record))])
        for name in keep_logs:
            self.release(name, False)

    def _scancel(self, jobs):
        if jobs and self.is_down:
            raise Refused("scancel: Unable to contact slurm controller")
        for job in jobs:
            self.cancel(job)

    # What happens there by itself

    def _members(self, job):
        return [runner for runner in self.runners if runner.order.launch in job.launches and runner.is_alive]

    def _awaited(self, order):
        """The jobs that have yet to end as the order needs, with their launches."""
        ended = self.results | {job for job in order.after_any if order.after[job] in self.failures}
        return {job: name for job, name in order.after.items() if job not in ended}

    def _obstacle(self, order):
        lacking = [job for job, name in self._awaited(order).items() if name not in self.jobs]
        if lacking:
            return f"it runs after {lacking[0]}, which Slurm does not have yet"
        return "sbatch: Unable to contact slurm controller" if self.is_down else None

    def _is_futile(self, order):
        """The submitter withdraws a launch that runs after one that has been released with no result."""
        return any(name in self.markers and name not in self.launches for name in self._awaited(order).values())

    def steps(self):
        steps, running = super().steps(), [job for job in self.jobs.values() if job.state == "RUNNING"]
        for name, launch in self.launches.items():
            if not (name in self.jobs or name in self.markers or launch.order.rank or self._obstacle(launch.order)):
                steps.append(partial(self._sbatch, launch.order))
            elif not (name in self.jobs or name in self.markers or launch.order.rank) and self._is_futile(launch.order):
                steps.append(partial(self._conclude, {name: None}))
        for job in self.jobs.values():
            if job.state == "PENDING" and self._may_start(job, running):
                steps.append(partial(self._allocate, job))
            elif job.runner and not self._members(job):
                steps.append(partial(self._exit, job))
            elif job.runner and job.order.gang:
                steps += [partial(self._start_peer, job, launch) for launch in self._waiting_peers(job)]
        return steps

    def _sbatch(self, order):
        awaited = self._awaited(order).items()
        after = [self.jobs[name] for job, name in awaited if job not in order.after_any]
        after_any = [self.jobs[name] for job, name in awaited if job in order.after_any]
        self.jobs[order.launch] = SlurmJob(str(len(self.jobs) + 1), order, after, after_any)
        self.world.tell("sbatch", order.launch)
        self.connection.notify(order.launch)

    def _may_start(self, job, running):
        """A sweep's arrays wait for each other, and each has the sweep's limit."""
        order = job.order
        siblings = sum(each.order.sweep == order.sweep and bool(each.order.at_once) for each in running)
        has_room = sum(len(each.launches) for each in (job, *running)) <= _NODES
        is_due = all(each.state == "COMPLETED" for each in job.after)
        is_due = is_due and not any(
            each.state in ("PENDING", "RUNNING") or self._members(each) for each in job.after_any
        )
        return has_room and is_due and not self.is_down and not (order.at_once and siblings >= order.at_once)

    def has_place_for(self, order):
        """As in agent/engines/throttle.py."""
        others = (each for each in self.runners if each.has_command and each.order.sweep == order.sweep)
        leads = (each.order.gang["launches"][0] if each.order.gang else each.order.launch for each in others)
        return not order.at_once or all(self.jobs[name].state == "RUNNING" for name in leads)

    def _close_records(self, launch):
        """Returns whether there was none left to close. A new runner does that first."""
        unfinished = [runner for runner in launch.runners if not runner.record.get("done")]
        for runner in unfinished:
            runner.inherit({"cause": Cause.VANISHED})
            while not runner.record.get("done") and (step := runner.next_step()):
                step()
        return [runner.record for runner in launch.runners]

    def _allocate(self, job):
        self.world.tell("Slurm starts", job.order.launch)
        job.state, launch = "RUNNING", self.launches.get(job.order.launch)
        before = self._close_records(launch) if launch else []
        if launch and self._awaited(job.order):
            self.world.tell("not due", job.order.launch)
            self.markers.add(job.order.launch)
            self.connection.notify(job.order.launch)
        if launch and job.order.launch not in self.markers and not attempts.is_spent(job.order, before):
            job.runner = self.claim(launch, before[-1]["attempt"] + 1 if before else job.order.attempt)
        else:
            self._exit(job)

    def _waiting_peers(self, job):
        """Slurm's signal reaches every task, so it also ends those that have yet to claim an attempt."""
        lead = job.runner.record
        is_calling = "meeting" in lead and "ending" not in lead and not job.runner.warning
        for name in job.launches[1:] if is_calling else ():
            launch = self.launches.get(name)
            if launch and name not in self.markers:
                before = [runner.record for runner in launch.runners]
                is_new = not before or before[-1]["attempt"] < lead["attempt"]
                if is_new and not attempts.is_spent(launch.order, before):
                    yield launch

    def _start_peer(self, job, launch):
        self._close_records(launch)
        self.claim(launch, job.runner.record["attempt"])

    def _exit(self, job):
        launch = self.launches.get(job.order.launch)
        records = [each.record for each in (launch.runners if launch else filter(None, [job.runner]))]
        job.runner = None
        if job.state != "RUNNING":
            return
        if records and has_succeeded(records[-1]):
            job.state = "COMPLETED"
        elif records and not (job.order.launch in self.markers or attempts.is_spent(job.order, records)):
            job.state = "PENDING"
            self.world.tell("Slurm requeues", job.order.launch)
        else:
            job.state = "FAILED"

    def on_news(self, runner):
        order, facts = runner.order, runner.record
        if facts.get("done") and not order.rank:
            if has_succeeded(facts):
                self.results.add(order.job)
            elif results.is_last_word(order, facts, is_stopped=order.launch in self.markers):
                self.failures.add(order.launch)
        super().on_news(runner)
        job = self.jobs.get(order.launch)
        is_winding_up = order.gang and job and job.state == "RUNNING" and attempts.is_winding_up([facts])
        if is_winding_up and self.world.happens(0.3):  # Chance alone would seldom strike at this moment.
            self.lose_nodes(job, requeue=self.world.happens(0.5))

    def warn(self, job, ending):
        for runner in self._members(job):
            runner.warning = runner.warning or ending

    def cancel(self, job):
        if job.state in ("PENDING", "RUNNING"):
            job.state = "CANCELLED"
            self.warn(job, {"cause": Cause.CANCELLED, "detail": "cancelled in Slurm"})

    def lose_nodes(self, job, *, requeue):
        self.world.tell("node fails", job.order.launch)
        for runner in self._members(job):
            runner.die(with_its_machine=True)
            if runner.order.rank and "ending" in runner.record and self.world.happens(0.7):
                self.world.tell("ending is lost", runner.name)  # Its node's cache of the shared disk had it.
                del runner.record["ending"]
        job.state, job.runner = "PENDING" if requeue else "NODE_FAIL", None
