"""A cloud's API and bucket, and its machines, each with the watchdog and uploader of agent/cloud/."""

import json
import math

from monkey.agent.site.order import Cause
from monkey.providers.cloud.backend import Instance, NoCapacity, Offer, Phase, Unsure, Upload
from tests.simulation.site import GIB, Site

IDLE_TIMEOUT, BOOT_TIMEOUT = 20, 300
_PULSE = 30
_OFFERS = [
    Offer(name, zone, spot, price * (1 if spot else 2), cpus, 8 * GIB, len(gpu) and 1, gpu)
    for name, cpus, price, gpu in [("small", 2, 3.6, ""), ("gpu", 2, 7.2, "T4")]
    for zone in ("north", "south")
    for spot in (True, False)
]


class Cloud:
    """The `Backend`."""

    notice = ("ec2", "nowhere")

    def __init__(self, world):
        self.world, self.bucket = world, Bucket(self)
        self.machines = {}  # by the token of the request that made each
        self.is_down = False
        self.full_zones = set()

    def alive(self):
        return [machine for machine in self.machines.values() if machine.phase.is_alive]

    def answer(self):
        if self.is_down:
            raise Unsure("the cloud does not answer")

    def defaults(self):
        return {}

    def set_up(self, public_key, say):
        self.answer()

    def offers(self):
        self.answer()
        return _OFFERS

    def disk_price(self, size, disk_type, offer):
        return 0

    def image(self, base_image, offer):
        return "ubuntu"

    def create(self, blueprint):
        self.answer()
        if blueprint.token not in self.machines:
            if blueprint.offer.zone in self.full_zones:
                self.world.tell("no capacity", blueprint.name)
                raise NoCapacity(f"{blueprint.offer.zone} has no machine to give")
            machine = self.machines[blueprint.token] = Machine(self, blueprint)
            self.world.tell("machine made", machine.name)
            self.world.judge(self.world.promises.on_creation, machine)
        if self.world.happens(0.2):
            self.world.tell("answer lost", blueprint.name)
            raise Unsure("the cloud gave no answer")
        return self.machines[blueprint.token].instance()

    def instances(self):
        """A new one may be missing, though not for as long as it takes to boot. One that is gone is forgotten."""
        self.answer()
        now, listed = self.world.now, self.machines.values()
        listed = [
            each
            for each in listed
            if each.phase is not Phase.STARTING or now - each.made_at > 10 or not self.world.happens(0.3)
        ]
        return [each.instance() for each in listed if each.ended_at is None or now - each.ended_at < 60]

    def delete(self, instance):
        self.answer()
        for machine in self.alive():
            if machine.id == instance.id:
                self.world.tell("machine deleted", machine.name)
                self.world.judge(self.world.promises.on_deletion, machine)
                machine.end()


class Bucket:
    def __init__(self, cloud):
        self.cloud, self.objects = cloud, {}

    def put(self, key, data):
        self.cloud.answer()
        self.objects[key] = data

    def get(self, key, span=None):
        self.cloud.answer()
        data = self.objects.get(key)
        return data[slice(*span)] if data and span else data

    def list(self, prefix):
        self.cloud.answer()
        return [(key, len(data)) for key, data in self.objects.items() if key.startswith(prefix)]

    def delete(self, keys):
        self.cloud.answer()
        for key in keys:
            self.objects.pop(key, None)

    def upload(self, prefix):
        return Upload("bucket", {}, self.cloud.world.date() + 86400)


class Machine(Site):
    def __init__(self, cloud, blueprint):
        offer, world = blueprint.offer, cloud.world
        super().__init__(world, "cloud", blueprint.name, offer.cpus, 8, [offer.gpu_name] * offer.gpus)
        self.cloud, self.kind, self.id = cloud, offer, f"i-{len(cloud.machines)}"
        self.phase, self.is_on, self.is_preempted = Phase.STARTING, False, False
        self.made_at, self.ended_at = world.now, None
        self.needed_at = world.now
        self.prefix, self.stops, self.closing = None, [], None
        self._published_at = {}
        world.sites.append(self)

    def instance(self):
        times = [at and self.world.date(at) for at in (self.made_at, self.ended_at)]
        return Instance(self.name, self.id, self.kind.zone, self.phase, self.name, self.is_preempted, None, *times)

    def lease(self, prefix, upload, stops):
        now = self.needed_at = self.world.now
        self.prefix, self.stops = prefix, [{**stop, "at": now + stop["after"]} for stop in stops]
        self._watch()
        return {"booted": True, "closing": self.closing and self.closing["detail"], "unused_for": 1e9}

    def deadline(self, launch):
        return min((stop["at"] for stop in self.stops if stop["launch"] in (None, launch)), default=math.inf)

    def is_held_to_a_budget(self, order):
        """Such a command goes on until it is stopped."""
        return self.world.money.has_limit(order.job)

    def claim(self, launch, attempt):
        runner = super().claim(launch, attempt)
        self.world.money.on_claim(runner)
        self._watch()
        return runner

    def steps(self):
        if self.phase is Phase.STARTING:
            return [self._boot]
        if self.closing and self.is_on and not any(runner.is_alive for runner in self.runners):
            return [self._end_itself]
        return super().steps()

    def _boot(self):
        self.world.tell("machine boots", self.name)
        self.phase, self.is_on, self.needed_at = Phase.RUNNING, True, self.world.now

    def pass_time(self, seconds):
        super().pass_time(seconds)
        running = [runner for runner in self.runners if runner.is_alive]
        if running or (self.world.core and self.is_reachable):  # only the simulated core is ever this late
            self.needed_at = self.world.now
        self._watch()
        for runner in running:
            if self.world.now - self._published_at.get(runner, 0) >= _PULSE:
                self._publish(runner)
        if self.is_on and self.world.now - self.needed_at > IDLE_TIMEOUT:
            self._end_itself()

    def _watch(self):
        due = {stop["launch"]: stop for stop in self.stops if stop["at"] <= self.world.now}
        self.closing = self.closing or due.get(None)
        for runner in self.runners:
            if not runner.warning and (stop := self.closing or due.get(runner.order.launch)):
                runner.warning = {"cause": stop["cause"], "detail": stop["detail"]}
                if stop["cause"] == Cause.BUDGET:
                    self.world.tell("deadline", runner.name)

    def give_notice(self):
        self.is_preempted = True
        self.closing = self.closing or {"cause": Cause.PREEMPTED, "detail": f"{self.name} was preempted"}
        self._watch()

    def _end_itself(self):
        self.world.tell("machine ends itself", self.name)
        self.end()

    def end(self):
        self.world.promises.on_loss(runner.order.launch for runner in self.runners)
        self.phase, self.ended_at = Phase.GONE, self.world.now
        self.power_off()
        self.world.sites.remove(self)

    def on_news(self, runner):
        self._publish(runner)
        super().on_news(runner)

    def _publish(self, runner):
        prefix, checkpoint, record = f"{self.prefix}{runner.order.launch}/", runner.launch.checkpoint, runner.record
        named = {"checkpoint": checkpoint and checkpoint["digest"], "output": record.get("output")}
        objects = self.cloud.bucket.objects
        for digest in filter(None, named.values()):
            if f"{prefix}packs/{digest}" not in objects:
                objects |= {f"{prefix}packs/{name}": it for name, it in self.store[digest].packs().items()}
        if runner.metrics:
            objects[f"{prefix}logs/{record['attempt']}.0.metrics.0"] = runner.metrics
        status = {"v": 1, "now": self.world.date(), "member": record, "checkpoint": checkpoint, "indexes": named}
        objects[f"{prefix}status.json"] = json.dumps(status).encode()
        self._published_at[runner] = self.world.now
