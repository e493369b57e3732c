"""One run of the real core, with its real wiring, and the database that outlives it."""

import asyncio
import functools

from sqlalchemy import create_engine, event, select

from monkey.core import app
from monkey.core.services.extending import ExtendRequest
from monkey.core.services.submission import Action, Submission, SweepSubmission
from monkey.core.store.db import connect, schema
from monkey.core.store.db.database import Database
from monkey.core.store.db.line import Line
from monkey.core.store.errors import Unwritable
from monkey.providers import Trouble
from monkey.providers.cloud.instances.store import store_at
from tests.simulation.loop import Loop
from tests.simulation.world import Planted

_STATES = select(schema.jobs.c.id, schema.jobs.c.state)


@functools.cache
def _connection():
    """One SQLite in memory serves every story, since making its tables would take longer than a story does."""
    engine = create_engine("sqlite://")
    event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
    connection = engine.connect()
    with connection.begin():
        connect.bring_up_to_date(connection, "monkey.db")
    return connection


def set_writable(is_writable):
    _connection().connection.driver_connection.execute(f"PRAGMA query_only = {int(not is_writable)}")


def empty_the_database():
    set_writable(True)
    tables = reversed(schema.metadata.sorted_tables)
    _connection().connection.driver_connection.executescript("".join(f"DELETE FROM {each.name};" for each in tables))


class WatchedDatabase(Database):
    def __init__(self, world):
        super().__init__(Line(_connection(), "monkey.db"))
        self.world = world

    def write(self, changes):
        try:
            super().write(changes)
        except Unwritable:
            self.world.tell("failed write")
            raise
        self.world.on_commit(changes)


class Core:
    """All that the simulation knows of the core's insides is here."""

    def __init__(self, world):
        self.world, self.loop = world, Loop(world)
        world.core = self
        asyncio._set_running_loop(self.loop)
        store_at.cache_clear()
        self.parts = app.Core(world.home, WatchedDatabase(world))
        self.store = self.parts.store
        listeners = self.store.job_changed._listeners
        listeners.insert(world.random.randrange(len(listeners) + 1), self._listen)
        self.opening = self.loop.create_task(self.parts.open())
        self.loop.settle()
        self.opening.result()

    def _listen(self, stored, job):
        if self.opening.done() and self.world.strikes("listener raises"):
            raise Planted

    def crash(self):
        """All that was not committed is lost."""
        for error in self.loop.unheard_errors():
            if not isinstance(error, Trouble | EOFError | TimeoutError):  # a link had yet to hear of these
                self.world.note_error(error)
        for site in self.world.sites:
            site.hang_up()
        self.loop.kill()
        self.world.core = None
        asyncio._set_running_loop(None)

    def poll(self):
        self.parts.poll()

    # What a client asks

    async def submit(self, name, spec, plan):
        admission, caller = self.parts.admission, self.parts.team.host
        if not plan:
            return (await admission.submit(caller, Submission(name, name, ["train"], spec)))[0]
        points = [] if plan.space else [{"x": str(number)} for number in range(plan.trials)]
        submission = SweepSubmission(name, name, ["train", "{x}"], spec, plan=plan, points=points)
        return (await admission.submit_sweep(caller, submission))[0]

    async def extend(self, request, sweep_id, more):
        await self.parts.extender.extend(self.parts.team.host, ExtendRequest(request, sweep_id, more))

    async def act(self, verb, any_id, **options):
        await self.parts.control.act(self.parts.team.host, verb, Action([any_id], **options))

    def reason(self, job_id):
        return self.store.reason(self.store.job(job_id))

    def pools(self):
        return self.parts.registry.pools()

    def cloud_machines(self):
        cloud = self.parts.registry.current.get("cloud")
        return [machine.name for machine in cloud.machines()] if cloud else []

    def books(self, site):
        usage = self.store.usage
        return usage.of(site.provider, site.name).jobs or usage.of(site.provider).jobs

    def has_unstored_changes(self):
        return bool(self.store._pending)

    def stored_states(self):
        return dict(Line(_connection(), "").read(_STATES, {}))
