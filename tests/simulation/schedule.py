"""One seed's story: a storm, perhaps a lull in which the damage stays, and then fair weather."""

import os
import tempfile

from monkey.agent import files
from tests.simulation import core, edges, faults, user
from tests.simulation.promises import LOST_AFTER
from tests.simulation.world import World

_STORMS = [25, 25, 40, 60, 120]  # steps. A short story costs little, and most faults need few steps to show.
_TICKS = [1, 2, 2, 2, 25]  # seconds
_TIMEOUT = 900  # seconds of fair weather. It is less than a gang's members would wait for each other.


class Broken(AssertionError):
    """A promise was broken. The message has the story, and its last line the seed and the promise."""


def simulate(seed, features=None):
    """Call it within `edges.replaced()`. With no `features` the seed draws them."""
    folder = tempfile.mkdtemp(prefix="monkey-simulation-", dir="/dev/shm" if os.path.isdir("/dev/shm") else None)
    world = edges.world = World(seed, folder, features)
    try:
        core.empty_the_database()
        _story(world)
    except Exception as error:
        raise Broken("\n".join([*world.history, f"seed {seed}: {error!r}"])) from error
    finally:
        if world.core:
            world.core.crash()
        files.remove(folder)
    return world


def _story(world):
    core.Core(world)
    _storm(world)
    world.is_stormy = False
    world.armed.clear()
    if "lull" in world.features and not world.is_disk_full:
        _lull(world)
    world.tell("fair weather")
    for repair in faults.repairs(world):
        repair()
    for site in world.hosts:
        site.foreign_gpus.clear()
    _fair_weather(world)
    while world.strays:
        faults.deliver_late(world)
    _drain(world)
    world.promises.at_the_end()
    world.core.crash()
    _check(world)


def _tick(world):
    _settle(world)
    world.pass_time(world.random.choice(_TICKS))


def _outage(world):
    """A machine with work on it stays silent for long enough to be given up."""
    silent = [site for site in world.sites if site is not world.cluster and not site.is_reachable]
    if any(job.live and job.live.allocation.instance == site.name for job in world.jobs.values() for site in silent):
        for _ in range(3):
            _settle(world)
            world.pass_time(LOST_AFTER * 0.6)
            _settle(world)
            while world.delayed:
                world.deliver()
                _settle(world)


def _storm(world):
    chance = world.random
    weights = {World.deliver: 45, World.work: 25, faults.mend: 3, faults.deliver_late: 2}
    weights[_outage] = chance.choice([0, 3, 6])
    weights[_tick] = 10 if "cloud" in world.features else 4
    # Each seed has its own mix: some bugs show only when one fault is frequent and the others leave it alone.
    for feature, group in faults.WEIGHTS.items():
        if not feature or feature in world.features:
            weights |= {fault: weight * chance.choice([0, 1, 1, 3]) for fault, weight in group.items()}
    crashes = chance.choice([0, 0.005, 0.015]) * (2 if "cloud" in world.features else 1)
    steps = max(_STORMS) if "crowd" in world.features else chance.choice(_STORMS)
    submits = {0, *(chance.randrange(steps // 2) for _ in range(chance.randint(0, steps // 40 + 1)))}
    for step, event in enumerate(chance.choices(list(weights), list(weights.values()), k=steps)):
        if step in submits:
            for _ in range(3 if "crowd" in world.features and not step else 1):
                user.submit(world)
        event(world)
        # The next event may come when the core has done only some of what this one leads to.
        if chance.random() < 0.7:
            _settle(world)
        else:
            for _ in range(chance.randrange(3)):
                world.core.loop.turn()
        if chance.random() < crashes * (5 if world.requests or world.core.has_unstored_changes() else 1):
            _crash(world)
        _check(world)


def _crash(world):
    chance = world.random
    world.tell("core crash")
    while world.delayed and chance.random() < 0.5:  # what a thread had sent to the cloud still arrives
        world.delayed.pop(0)()
    world.core.crash()
    world.delayed = []
    if chance.random() < 0.3:
        world.tell("core stays away")
        for _ in range(chance.randint(1, 3)):
            world.pass_time(60)
            while chance.random() < 0.9 and world.work():
                pass
    if "cloud" in world.features and chance.random() < 0.6:
        faults.damage_the_record_of_machines(world)
    core.Core(world)
    for request in world.requests:
        request.send()


def _settle(world):
    world.core.loop.settle()
    if world.pass_a_moment():
        world.core.loop.settle()
    if "cloud" in world.features:
        if world.is_disk_full or world.core.has_unstored_changes() or world.tally["placement raises"]:
            world.booked_in_vain.update(world.core.cloud_machines())
        world.promises.once_settled()


def _drain(world):
    """Until nothing more happens unless time passes."""
    _settle(world)
    for _ in range(3000):
        _check(world)
        if not (world.deliver() or world.work()):
            return
        _settle(world)
    raise AssertionError("nothing waits for ever: it never comes to rest")


def _lull(world):
    world.tell("lull")
    calm = 0
    for _ in range(40):
        before = dict(world.jobs)
        _drain(world)
        calm = calm + 1 if before == world.jobs else 0
        if calm == 3:
            return world.promises.at_rest()
        world.pass_time(25)


def _fair_weather(world):
    deadline, calm = world.now + _TIMEOUT, 0
    while True:
        before = dict(world.jobs)
        _drain(world)
        user.tidy_up(world)
        _drain(world)
        if not (unfinished := world.promises.unfinished()):
            return
        assert world.now < deadline, unfinished
        calm = calm + 1 if before == world.jobs else 0
        world.pass_time(25 if calm else 11)


def _check(world):
    if world.errors:
        raise world.errors[0]
    world.promises.after_each_step()
    world.has_new_commits = False
