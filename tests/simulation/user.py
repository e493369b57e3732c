"""What users ask, at any moment."""

import asyncio
import contextlib
import time

from monkey.common.errors import MonkeyError
from monkey.core.jobs import lifecycle
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Job, Requirements
from monkey.core.scheduler.fit import Pool, impossible
from monkey.spec.job.config import Resources

_PLACES = [(("lab", None),), (("lab", None), ("spare", None)), (("spare", None), ("lab", None)), (("lab", "h1"),)]
_GPUS = [(0, None), (0, None), (0, None), (1, None), (1, "t4"), (1, "a100"), (2, None)]


def _needs(world, resources):
    chance = world.random
    while True:
        needs = Requirements(chance.choice([*_PLACES, (("spare", None),)]), resources, chance.choice([0, 0, 1]))
        pools = {
            name: Pool([each.describe() for each in world.sites if each.provider == name]) for name in world.limits
        }
        if not impossible(needs, pools):
            return needs


def submit(world):
    chance, engine, accepted = world.random, world.core.engine, world.promises.accepted
    resources = Resources(chance.choice([0.5, 1, 1, 2]), chance.choice([0, 0, 3, 6]), *chance.choice(_GPUS))
    after = (chance.choice(accepted),) if accepted and chance.random() < 0.15 else ()
    limits = {"retries": chance.choice([0, 1]), "max_interruptions": chance.choice([1, 20, 20])}
    job_id = engine.counter.next_id("monkey", 0)
    job = Job(job_id, engine.counter.serial, _needs(world, resources), 0, after=after, **limits)
    engine.admit([(job, Details("", "", "", [], ""))])
    world.tell("submit", f"{job.id} {job.needs} after {after}")
    if chance.random() < 0.25:
        world.flaky.add(job.id)
    if chance.random() < 0.1:
        world.unfit.add((job.id, chance.choice(world.sites).name))
    asyncio.create_task(engine.written()).add_done_callback(lambda task: task.cancelled() or accepted.append(job.id))


def ask(world, verb, job_id):
    job, now = world.core.engine.job(job_id), time.time()
    moves = {
        "cancel": lambda job: lifecycle.cancel(job, now),
        "cancel by force": lambda job: lifecycle.cancel(job, now, force=True),
        "pause": lifecycle.pause,
        "resume": lifecycle.resume,
        "move": lambda job: lifecycle.move(job, _needs(world, job.needs.resources)),
        "preempt": lambda job: lifecycle.preempt(job, hard=world.random.random() < 0.5),
        "retry": lifecycle.retry,
    }
    with contextlib.suppress(MonkeyError):
        if world.core.engine.change(job_id, moves[verb]) is not job:
            world.tell(verb, job_id)
            if verb.startswith("cancel"):
                world.promises.cancelled.add(job_id)
            if verb == "cancel by force" and job.live:
                world.promises.given_up.add(job.live.name)


def meddle(world):
    verbs = ["cancel", "cancel by force", "pause", "resume", "resume", "move", "preempt", "retry", "retry"]
    if world.promises.accepted:
        ask(world, world.random.choice(verbs), world.random.choice(world.promises.accepted))
