import contextlib
import sqlite3
from dataclasses import replace

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from monkey._errors import MonkeyError
from monkey.core import lifecycle
from monkey.core.db.connect import connect, migrate, revisions
from monkey.core.db.database import Changes, Database
from monkey.core.db.rows import Details
from monkey.core.db.schema import metadata
from monkey.core.model import Output
from tests.unit.core.samples import ended, job, lost, running

DETAILS = Details("name", "project", "owner", ["python", "a b"], "spec", params={"lr": "1e-3"})


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "monkey.db")


@pytest.fixture
def db(path):
    with contextlib.closing(Database(connect(path, on_network=False))) as database:
        yield database


def store(db, job):
    db.write(Changes(jobs={job.id: (db.job(job.id), job)}, new={job.id: DETAILS}, specs={"spec": "{}"}))


def test_a_job_round_trips_at_every_stage(db):
    resources = {"cpus": 0.5, "memory": 1 << 40, "gpus": 2, "gpu_type": "a100"}
    stages = [job(resources=resources, priority=-1, retries=2, timeout=60, after=("j0",))]
    for _ in range(10):  # the tenth launch's name sorts before the second's
        stages += [started := running(stages[-1]), lost(started)]
    stages.append(lifecycle.checkpointed(running(stages[-1]), "j1.11", "c1"))
    stages.append(ended(stages[-1], output=Output("out", 1 << 33, "lab", "h1")))
    for stage in stages:
        store(db, stage)
        assert db.job("j1") == stage
    assert db.details("j1") == DETAILS


def test_a_job_is_active_until_its_last_launch_is_released(db):
    done = ended(running(job()))
    store(db, done)
    assert db.active_jobs() == [done]
    store(db, lifecycle.released(done, "j1.1"))
    assert db.active_jobs() == []


def test_one_launch_may_replace_another_in_one_write_but_never_join_it(db):
    store(db, first := running(job()))
    store(db, second := running(lost(first)))
    with pytest.raises(sqlalchemy.exc.IntegrityError):
        store(db, replace(second, launches=(first.live, second.live)))
    assert db.job("j1") == second


def indexes(path):
    """Alembic's comparison overlooks the conditions of partial indexes."""
    with contextlib.closing(sqlite3.connect(path)) as raw:
        return sorted(raw.execute("SELECT sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"))


def test_the_migrations_give_the_schema(db, path, tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/migrated.db")
    with engine.begin() as connection:
        migrate(connection, "head")
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == revisions()[-1]
    engine.dispose()
    assert indexes(tmp_path / "migrated.db") == indexes(path)


def test_a_newer_schema_is_refused(db, path):
    with db.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(MonkeyError, match="written by a newer Monkey"):
        connect(path, on_network=False)
