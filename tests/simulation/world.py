"""Everything that exists in one schedule, and the things that happen in it when nothing goes wrong."""

import asyncio
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from tests.simulation.core import Checkpoints, Core, Database
from tests.simulation.promises import Promises
from tests.simulation.site import Site


@dataclass(eq=False)
class Message:
    site: Site
    operation: str
    argument: Any
    answer: asyncio.Future
    served: bool = False
    result: Any = None


class World:
    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        self.history = []
        self.tally = Counter()
        self.sites = [
            Site("lab", "h1", chance.choice([2, 4]), 8, ["A100", "T4", "T4"]),
            Site("lab", "h2", 2, 4, chance.choice([[], ["T4"], ["A100", "A100"]])),
            Site("spare", "s1", 2, 8, chance.choice([[], ["T4"]])),
        ]
        self.limits = {"lab": chance.choice([{}, {}, {"max_jobs": 2}, {"max_gpus": 2}]), "spare": {}}
        self.flaky = set()  # jobs whose command may fail
        self.unfit = set()  # job and site
        self.messages = []
        self.strays = []  # requests held up for a long time
        self.promises = Promises(self)
        self.db = Database(self._on_commit)
        self.bugs = []  # raised inside the core, which would survive them
        self._checkpoints = defaultdict(Checkpoints)
        self.core = None

    def checkpoints(self, job):
        return self._checkpoints[job]

    def tell(self, kind, subject=""):
        self.tally[kind] += 1
        self.history.append(f"{kind}: {subject}" if subject else kind)

    def _on_commit(self, old, job):
        if not old or (old.state, old.launches) != (job.state, job.launches):
            launches = [f"{n}={each.standing}@{each.grant.instance}" for n, each in enumerate(job.launches, 1)]
            self.history.append(f"    stored {job.id}: {job.state} ({job.reason}) {' '.join(launches)}")
        try:
            self.promises.on_commit(old, job)
        except AssertionError as broken:
            self.bugs.append(broken)

    def start_core(self):
        self.core = Core(self)

    def send(self, site, operation, argument, answer):
        self.messages.append(Message(site, operation, argument, answer))

    def serve(self, message, kind="request"):
        subject = getattr(message.argument, "launch", message.argument)
        self.tell(kind, f"{message.site.name} {message.operation} {subject}")
        message.served, message.result = True, getattr(message.site, message.operation)(message.argument)

    # Each of these returns whether there was anything to do.

    def deliver(self):
        """Any request or reply, in any order."""
        if not self.messages:
            return False
        message = self.random.choice(self.messages)
        if not message.served and not message.answer.done():
            self.serve(message)
            return True
        self.messages.remove(message)
        if not message.served:
            self.strays.append(message)
        elif not message.answer.done():
            message.answer.set_result(message.result)
        return True

    def work(self):
        busy = [(site, run) for site in self.sites for run in site.busy_runs()]
        if not busy:
            return False
        site, run = self.random.choice(busy)
        job, name = run.order.job, run.order.launch
        fails = job in self.flaky and self.random.random() < 0.6
        step = site.advance(run, self.random, fails=fails, unfit=(job, site.name) in self.unfit)
        self.tell(f"runner {step}", f"{name} on {site.name}")
        if step == "starts its command":
            self.promises.on_command_start(site, run)
        elif step == "succeeds":
            self.promises.succeeded[name] = job
        elif step == "fails":
            self.promises.failed.add(job)
        if self.core.lines[site.name].is_up and self.random.random() < 0.9:
            self.core.reconciler.wake([name])
        return True

    def dial(self):
        """A heartbeat to every site: it finds those that are back, and their GPUs."""
        before = [line.machine for line in self.core.lines.values()]
        for line in self.core.lines.values():
            line.connect() if line.site.is_on and not line.site.is_cut else line.drop()
        if changed := before != [line.machine for line in self.core.lines.values()]:
            self.tell("dial", " ".join(name for name, line in self.core.lines.items() if line.is_up))
            self.core.reconciler.poll()
        return changed

    def poll(self):
        self.core.reconciler.poll()
        return True
