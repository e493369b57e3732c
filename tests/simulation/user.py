"""What users ask, at any moment. A client whose core dies asks the next one again."""

import functools

from monkey.agent.storage.manifest import EMPTY
from monkey.common.errors import MonkeyError
from monkey.core.jobs.model import FINAL, State, Stop
from monkey.core.scheduler.placement import impossible
from monkey.spec.job.config import Resources
from monkey.spec.job.submission import JobSpec
from monkey.spec.sweeps.extension import More
from monkey.spec.sweeps.plan import Axis, Goal, Plan, is_sweep
from tests.simulation.money import PROVIDER
from tests.simulation.site import GIB
from tests.simulation.world import DiskIsFull

_GPUS = [(0, None), (1, None), (1, "t4"), (1, "a100"), (2, None)]
_VERBS = ["cancel", "cancel by force", "pause", "resume", "resume", "move", "preempt", "retry", "retry"]


class Request:
    def __init__(self, world, text, work):
        """`work` is given the core, and whether another has been asked before."""
        self.world, self.text, self._work = world, text, work
        world.requests.append(self)
        self.send(is_repeat=False)

    def __str__(self):
        return self.text

    def send(self, *, is_repeat=True):
        self.world.core.loop.create_task(self._wait(is_repeat))

    async def _wait(self, is_repeat):
        try:
            await self._work(self.world.core, is_repeat)
        except (MonkeyError, DiskIsFull) as error:
            self.world.history.append(f"    refused {self.text}: {error}".replace(self.world.home.path, "HOME"))
        self.world.sooner_or_later(lambda: self.world.requests.remove(self))  # a crash may lose the answer


def _places(world):
    names = [provider.name for provider in world.providers]
    if world.hosts and world.random.random() < 0.15:
        return ("lab",), "h1"
    return tuple(world.random.sample(names, world.random.randint(1, len(names)))), None


def _plan(world, budget):
    chance = world.random
    common = {"trials": chance.choice([2, 2, 3]), "max_parallel": chance.choice([None, 1, 1, 2]), "budget": budget}
    if "tpe" not in world.features:
        return Plan(**common)
    space = {"x": Axis(draw="uniform", low=0, high=1)}
    return Plan(**common, space=space, goal=Goal("loss", False), pruner=chance.choice([None, "asha"]))


def submit(world):
    chance, features, accepted = world.random, world.features, world.promises.accepted
    name = f"job{world.tally['submit']}"
    gpus = chance.choice(_GPUS) if "gpus" in features else (0, None)
    nodes = 2 if "gangs" in features and chance.random() < 0.6 else 1
    resources = Resources(
        chance.choice([0.5, 1] if gpus[0] else [0.5, 1, 2, 2]), chance.choice([0, 0, 3]) * GIB, *gpus, nodes
    )
    is_ordered = accepted and chance.random() < (0.6 if "sweeps" in features else 0.25)
    after = (chance.choice(list(accepted.values())),) if is_ordered else ()
    is_lenient = bool(after) and chance.random() < 0.4
    budget = chance.choice([None, 0.03, 0.1]) if "budgets" in features else None
    plan = _plan(world, budget) if "sweeps" in features and not world.plans else None
    providers, instance = _places(world)
    spec = JobSpec(
        "project",
        "/project",
        EMPTY,
        resources=resources,
        retries=chance.choice([0, 1]),
        max_interruptions=chance.choice([1, 20, 20]),
        priority=chance.choice([0, 0, 1]),
        budget=None if plan else budget,
        may_spill=chance.random() < 0.7,
        only_providers=providers,
        instance=instance,
        after=() if is_lenient else after,
        after_any=after if is_lenient else (),
    )
    world.tell(
        "submit",
        f"{name} {resources} on {providers} {instance} after{' any' * is_lenient} {after} budget {budget} {plan}",
    )
    world.tally.update(["gang"] * (nodes > 1) + ["sweep"] * bool(plan) + ["after a sweep"] * any(map(is_sweep, after)))
    world.tally.update(["after any"] * is_lenient)
    world.plans |= {name: plan} if plan else {}
    world.money.budgets |= {name: budget} if budget else {}
    if chance.random() < 0.3:
        world.flaky.add(name)
    if world.hosts and chance.random() < 0.1:
        world.unfit.add((name, chance.choice(world.hosts).name))

    async def work(core, is_repeat):
        world.promises.refused.discard(name)  # A request is repeated only if its answer never reached the user.
        try:
            accepted[name] = await core.submit(name, spec, plan)
        except (MonkeyError, DiskIsFull):
            if not is_repeat:
                world.promises.refused.add(name)
                assert name not in world.names.values(), f"promise 2: {name} was stored, and then refused"
            raise

    Request(world, f"submit {name}", work)


def _ask(world, verb, any_id, **options):
    async def work(core, is_repeat):
        if not is_repeat:
            await core.act(verb, any_id, **options)

    Request(world, f"{verb} {any_id}", work)


def _extend(world, sweep_id):
    """By one trial. Unlike the other verbs, it is asked again after a crash."""
    request, is_tpe = f"more{world.tally['extend']}", world.plans[world.names[sweep_id]].space
    more = More(trials=1) if is_tpe else More(axes={"x": Axis(("0", request))})
    world.tell("extend", sweep_id)

    async def work(core, is_repeat):
        world.promises.refused.discard(request)  # as for a submit
        try:
            await core.extend(request, sweep_id, more)
        except (MonkeyError, DiskIsFull):
            world.promises.refused.update([] if is_repeat else [request])
            raise
        world.promises.extensions.add(request)

    Request(world, f"extend {sweep_id}", work)


def meddle(world, any_id=None):
    chance, promises = world.random, world.promises
    if not promises.accepted:
        return
    sweeps = list(filter(is_sweep, promises.accepted.values()))
    if sweeps and not any_id and world.tally["extend"] < 2 and chance.random() < 0.3:
        return _extend(world, sweeps[0])
    verb, any_id = chance.choice(_VERBS), any_id or chance.choice([*promises.accepted.values(), *world.jobs])
    world.tell(verb, any_id)
    options = {}
    if verb.startswith("cancel"):
        promises.cancelled.add(any_id)
    if verb == "cancel by force":
        verb, options = "cancel", {"force": True}
        world.forced.add(any_id)
    elif verb == "move":
        options = dict(zip(("providers", "instance"), _places(world), strict=True))
    elif verb == "preempt":
        options = {"hard": chance.random() < 0.5}
    _ask(world, verb, any_id, **options)


def tidy_up(world):
    """Resume all that waits for the user, with more money if it has run out."""
    for job in [] if world.requests else list(world.jobs.values()):
        reason, name = job.state not in FINAL and (world.core.reason(job.id) or ""), world.names[job.id]
        payer = job.sweep or job.id
        ask = functools.partial(_ask, world)
        if reason is False or (job.state is State.STOPPING and job.live.stop is not Stop.PAUSE):
            continue
        if f"{PROVIDER} has spent its budget" in reason and PROVIDER in world.money.budgets:
            world.tell("out of budget", PROVIDER)
            world.promises.cancelled.add(payer)
            return ask("cancel", payer)
        if "budget" in reason and job.state is not State.STOPPING and world.money.budgets.pop(name, None):
            world.tell("out of budget", payer)
            return ask("resume", payer, budget=1000)
        if job.state is State.QUEUED and not job.live and impossible(job.needs, world.core.pools()):
            world.promises.cancelled.add(job.id)  # it was accepted before the machines had said what they have
            return ask("cancel", job.id)
        if job.state is State.PAUSED or "resume --yes" in reason:
            return ask("resume", payer, may_spill=True)
    for sweep in () if world.requests else world.sweeps.values():
        if sweep.halt == "paused" and not sweep.ended_at:
            return _ask(world, "resume", sweep.id)
