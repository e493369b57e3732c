"""A machine and its agent, behaving as agent/server/launches.py does."""

from dataclasses import dataclass, field
from types import SimpleNamespace

from monkey.agent.site.order import Cause
from tests.simulation.network import Refused
from tests.simulation.runner import Runner

GIB = 1 << 30


@dataclass
class Launch:
    """Its folder at a site."""

    order: SimpleNamespace
    runners: list[Runner] = field(default_factory=list)  # one for each attempt
    checkpoint: dict | None = None
    meeting: dict | None = None  # where the core says that rank 0 listens


class Site:
    is_shared_by_the_core = True  # the core decides what runs on it, and so must not overbook it

    def __init__(self, world, provider, name, cpus, memory, gpus):
        self.world, self.provider, self.name = world, provider, name
        self.cpus, self.memory, self.gpus = cpus, memory * GIB, gpus
        self.is_on, self.is_cut = True, False
        self.connection = None
        self.heard_at = world.now  # by the core
        self.foreign_gpus = set()
        self.launches, self.markers, self.store = {}, set(), {}
        self.runners = []  # those that are not done
        world.addresses[name] = self

    @property
    def is_reachable(self):
        return self.is_on and not self.is_cut

    @property
    def is_connected(self):
        return bool(self.connection and self.connection.carries)

    # What the agent serves

    def describe(self):
        names = {"host": self.name, "site": "/site", "site_id": "", "python": "3.11", "has_pip": True}
        return {**names, "cpus": self.cpus, "memory": self.memory, "has_gpus": bool(self.gpus), "disk_free": 100 * GIB}

    def survey_gpus(self):
        gpus = enumerate(self.gpus)
        gpus = [{"index": index, "name": name, "busy": index in self.foreign_gpus} for index, name in gpus]
        return {"gpus": [{"uuid": "", "memory": 0, "holder": "", "launch": None, **it} for it in gpus], "trouble": None}

    def plan_tidying(self, **rules):
        return {"surplus": [], "snapshots": [], "checkpoints": []}

    def start(self, order, private):
        if launch := self.accept(order):
            self.claim(launch, launch.order.attempt)
        return {"report": self.report(order["launch"])}

    def stop(self, name, hard=False):
        self.markers.add(name)

    def tell(self, name, meeting):
        if name in self.launches:
            self.launches[name].meeting = meeting

    def observe(self, names):
        return {name: self.report(name) for name in names}

    def release(self, name, keep_logs):
        self.markers.add(name)
        if launch := self.launches.pop(name, None):
            self.world.promises.on_release(launch)

    def is_whole(self, snapshot, job=None):
        return snapshot in self.store

    def offer(self, root):
        if root not in self.store:
            raise Refused(f"{self.name} lacks that snapshot")
        return self.store[root]

    def offer_checkpoint(self, launch):
        return self.offer(launch in self.launches and (self.launches[launch].checkpoint or {}).get("digest"))

    def read(self, launch, attempt):
        if launch not in self.launches:
            raise Refused(f"{self.name} has no log of {launch}")
        return next(each.metrics for each in self.launches[launch].runners if each.record["attempt"] == attempt)

    def accept(self, order):
        """The launch, unless it has been started or stopped before."""
        name = order["launch"]
        if name in self.markers or name in self.launches:
            return None
        self.launches[name] = Launch(SimpleNamespace(**order))
        self.world.promises.on_order(self.launches[name].order)
        return self.launches[name]

    def claim(self, launch, attempt):
        launch.runners.append(runner := Runner(self, launch, attempt))
        self.runners.append(runner)
        return runner

    def report(self, name):
        launch = self.launches.get(name) or Launch(None)
        members = [dict(runner.record) for runner in launch.runners]
        for runner in launch.runners:
            self.tend(runner)
        report = {"stopped": name in self.markers, "members": members, "checkpoint": launch.checkpoint}
        return {**report, "lagging": False, "now": self.world.date()}

    def tend(self, runner):
        runner.inherit({"cause": Cause.REBOOTED if runner.has_rebooted else Cause.RUNNER_DIED})

    # What happens there by itself

    def steps(self):
        """All that could happen next, as functions."""
        return [step for runner in self.runners if (step := runner.next_step())]

    def pass_time(self, seconds):
        if self.is_connected:
            self.heard_at = self.world.now

    def on_news(self, runner):
        """The agent passes most of it on, and the core's poll finds the rest."""
        if self.connection and self.world.happens(0.9, in_fair_weather=True):
            self.connection.notify(runner.order.launch)

    def has_place_for(self, order):
        return True

    def is_held_to_a_budget(self, order):
        return False

    def hang_up(self):
        if self.connection:
            self.connection.abort()

    def power_off(self):
        self.is_on = False
        self.hang_up()
        self.world.strays = [request for request in self.world.strays if request.site is not self]
        for runner in self.runners:
            runner.die(with_its_machine=True)

    def wipe(self):
        self.world.promises.on_loss(self.launches)
        self.launches, self.markers, self.store, self.runners = {}, set(), {}, []
