"""One seed's story: a storm, a lull in which the damage stays, and then fair weather."""

import asyncio

from monkey.core.jobs.model import State
from tests.simulation import faults, user
from tests.simulation.core import without_files
from tests.simulation.loop import Loop
from tests.simulation.world import World

_STORM = 200  # steps
_ORDINARY = {World.deliver: 50, World.work: 18, World.dial: 6, World.poll: 1, faults.mend: 2, faults.deliver_late: 2}
_FAULTS = {
    user.meddle: 5,
    faults.cut: 1,
    faults.kill_agent: 1,
    faults.kill_runner: 1,
    faults.warn_runner: 0.5,
    faults.power_off: 0.7,
    faults.give_up: 3,
    faults.toggle_foreign_gpu: 1,
    faults.repeat_message: 4,
}


class Broken(AssertionError):
    pass


def simulate(seed):
    world = World(seed)
    with without_files(world.bugs.append), asyncio.Runner(loop_factory=Loop) as runner:
        runner.get_loop().set_exception_handler(lambda _, context: world.bugs.append(context.get("exception")))
        try:
            runner.get_loop().run_until_complete(_story(world))
        except Exception as error:
            history = "\n".join(world.history)
            raise Broken(f"seed {seed}: {error}\n{history}\nseed {seed}: {error!r}") from error
    return world


async def _story(world):
    world.start_core()
    await _storm(world)
    await _come_to_rest(world)
    world.promises.at_rest()
    world.tell("fair weather")
    for site in world.sites:
        site.is_on, site.is_cut, site.foreign_gpus = True, False, set()
    for job in list(world.db.jobs.values()):
        if job.state in (State.PAUSED, State.STOPPING):
            user.ask(world, "resume", job.id)
    await _come_to_rest(world)
    while world.strays:
        faults.deliver_late(world)
    world.promises.at_the_end()


async def _storm(world):
    chance, loop = world.random, asyncio.get_running_loop()
    # Each seed has its own mix: some bugs show only when one fault is frequent and the others leave it alone.
    weights = _ORDINARY | {fault: weight * chance.choice([0, 1, 1, 3]) for fault, weight in _FAULTS.items()}
    crashes = chance.choice([0, 0.01, 0.05])
    submits = {0, *(chance.randrange(_STORM // 2) for _ in range(chance.randint(1, 5)))}
    for step, event in enumerate(chance.choices(list(weights), list(weights.values()), k=_STORM)):
        if step in submits:
            user.submit(world)
        event(world)
        # The next event may come when the core has done only some of what this one leads to.
        if chance.random() < 0.7:
            await loop.settle()
        else:
            for _ in range(chance.randrange(3)):
                await asyncio.sleep(0)
        if chance.random() < crashes * (4 if world.core.engine.pending.jobs else 1):
            world.tell("core crash")
            await world.core.crash()
            world.start_core()
        _check(world)


async def _come_to_rest(world):
    loop = asyncio.get_running_loop()
    for _ in range(50):
        before = dict(world.db.jobs), world.tally["runner is done"]
        world.dial()
        world.poll()
        await loop.settle()
        for _ in range(2000):
            if not (world.deliver() or world.work()):
                break
            await loop.settle()
            _check(world)
        else:
            break
        if before == (world.db.jobs, world.tally["runner is done"]):
            return _check(world)
    raise AssertionError("promise 2: it never comes to rest")


def _check(world):
    if world.bugs:
        raise world.bugs[0]
    world.promises.after_each_step()
