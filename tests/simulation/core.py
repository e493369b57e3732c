"""A core with the real engine and reconciler, and a disk that outlives it."""

import asyncio
import contextlib
from types import SimpleNamespace
from unittest import mock

from monkey.core.jobs.model import Checkpoint
from monkey.core.launches import checkpoints, controller
from monkey.core.launches.reconciler import Reconciler
from monkey.core.scheduler.fit import Pool
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble
from tests.simulation.network import Line, Provider
from tests.simulation.site import Order


class Database:
    def __init__(self, on_commit):
        self.jobs, self.settings = {}, {"counter": {"offset": 0}}
        self.on_commit = on_commit

    def write(self, changes):
        self.settings |= {key: dict(value) for key, value in changes.settings.items()}
        before = {job_id: self.jobs.get(job_id) for job_id in changes.jobs}
        self.jobs |= {job_id: job for job_id, (_, job) in changes.jobs.items()}
        for job_id, old in before.items():
            self.on_commit(old, self.jobs[job_id])

    def setting(self, key):
        return self.settings.get(key)

    def job(self, job_id):
        return self.jobs.get(job_id)

    def state_of(self, job_id):
        return self.jobs[job_id].state if job_id in self.jobs else None

    def active_jobs(self):
        return [job for job in self.jobs.values() if job.is_active]


class Checkpoints:
    """One job's, at home."""

    path = None

    def __init__(self):
        self.blobs, self.held = set(), []
        self.store = SimpleNamespace(lock=contextlib.nullcontext, has_tree=self.blobs.__contains__)

    def exists(self):
        return True

    def held_by(self, holder):
        return [{"digest": each} for each in self.held]

    def hold(self, holder, digests):
        self.held = list(digests)

    def prune(self):
        self.blobs.intersection_update(self.held)


class Core:
    keeping_store = contextlib.nullcontext

    def __init__(self, world):
        self.world = self.site = world
        self.registry = self.auto_cleanup = self
        self.engine = JobStore(world.db, None, self.pools, world.db.state_of)
        self.reconciler = Reconciler(self)
        self.lines = {site.name: Line(world, self, site) for site in world.sites}
        self.engine.load()

    async def make_room(self, job, grant):
        pass

    def cloud(self, provider):
        return None

    def get(self, provider):
        return Provider(self.world, self.lines)

    def pools(self):
        return {
            name: Pool([line.machine for line in self.lines.values() if line.site.provider == name], **limits)
            for name, limits in self.world.limits.items()
        }

    async def crash(self):
        """All that was not committed is lost."""
        self.engine._flush = lambda: None
        self.engine.db = SimpleNamespace(write=lambda changes: None, job=self.world.db.job)
        self.engine.listeners.clear()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.get_running_loop().settle()


async def _prepare(core, job, launch):
    return Order(job.id, launch.name, launch.attempt, launch.grant, job.checkpoint), None


def _describe(_, digest, attempt):
    return Checkpoint(0, digest, attempt, worked=int(digest.rpartition("/")[2]))


@contextlib.contextmanager
def without_files(on_bug):
    """Followers get their orders from nowhere, and an error that one would log and survive goes to `on_bug`."""
    complain = controller.LaunchController._complain

    def complain_strictly(self, error):
        complain(self, error) if isinstance(error, Trouble) else on_bug(error)

    files = SimpleNamespace(remove=lambda path: None, is_out_of_space=lambda error: False)
    log = SimpleNamespace(warning=lambda *_, **__: None)
    with (
        mock.patch.multiple(controller, orders=SimpleNamespace(prepare=_prepare), files=files, log=log),
        mock.patch.multiple(checkpoints, describe=_describe, note_paths=lambda *_: None, files=files),
        mock.patch.object(controller.LaunchController, "_complain", complain_strictly),
    ):
        yield
