"""The core's line to a real PostgreSQL: restarts, lost answers, other cores and other homes."""

import contextlib
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home
from monkey.core.backup import moving
from monkey.core.jobs.details import Details
from monkey.core.store.db.changes import Changes
from monkey.core.store.db.database import Database
from monkey.core.store.db.opening import open_home
from monkey.core.store.db.schema import metadata, notices, settings
from monkey.core.store.errors import Unreachable
from tests.harness import until
from tests.lab.postgres import Relay
from tests.unit.core.samples import ended, job, running, sweep

DETAILS = Details("name", "project", "owner", ["python"], "spec")


@pytest.fixture
def url(postgres):
    return postgres.new_schema()


@pytest.fixture
def relay(postgres):
    with contextlib.closing(Relay(postgres)) as made:
        yield made


def opened(home):
    return contextlib.closing(Database(open_home(home, on_network=False)))


def admitting(*jobs, **more):
    new = {each.id: DETAILS for each in jobs}
    return Changes(jobs={each.id: (None, each) for each in jobs}, new=new, specs={"spec": "{}"}, **more)


def twin_of(home):
    return Home(shutil.copytree(home.path, f"{home.path}-twin"))


def once_back(db):
    def answers():
        with contextlib.suppress(Unreachable):
            return db.read(settings.select())

    until(answers, "the database")


def test_a_restart_is_unseen_or_explained_and_the_lock_is_taken_again(db, home, postgres):
    twin = twin_of(home)
    db.write(admitting(job(1)))
    postgres.stop(crash=True)
    for attempt in (db.counts, lambda: db.write(admitting(job(2)))):
        with pytest.raises(Unreachable, match=r"cannot reach the database postgres at .*Running jobs go on"):
            attempt()
    assert db.is_ours()
    postgres.start()
    once_back(db)
    postgres.stop()
    postgres.start()
    assert db.is_ours()  # which is all that an idle core does
    with pytest.raises(MonkeyError, match=f"Another core is using .* that of {home.path}"):
        opened(twin)
    postgres.sql("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = 'monkey'")
    db.write(admitting(job(2)))
    assert db.ids() == ["j2", "j1"]


def test_a_core_whose_place_was_taken_writes_no_more(db, home, postgres):
    postgres.sql("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = 'monkey'")
    with opened(twin_of(home)) as other:
        other.write(admitting(job(1)))
    for _ in range(2):  # though the lock is free again
        with pytest.raises(Unreachable, match="Another core has written"):
            db.write(admitting(job(2)))
    assert not db.is_ours()
    with opened(home) as next_core:
        assert next_core.ids() == ["j1"]


@pytest.mark.parametrize("arrives", [True, False])
def test_a_lost_answer_is_asked_for_at_once(home, url, relay, arrives):
    moving.use(home, relay.url(url))
    with opened(home) as db:
        relay.cut_next_commit(arrives=arrives, stays_down=False)
        with contextlib.nullcontext() if arrives else pytest.raises(Unreachable):
            db.write(admitting(job(1), notices=["j1"]))
        assert (db.ids(), len(db.read(notices.select()))) == (["j1"] * arrives, arrives)
        db.write(admitting(job(2)))


@pytest.mark.parametrize("core_survives", [True, False])
def test_a_commit_that_was_reported_as_failed_is_not_applied_twice(home, url, relay, core_survives):
    moving.use(home, relay.url(url))
    queued = job(1)
    with opened(home) as db:
        db.write(admitting(queued))
        changes = admitting(
            job(2, sweep="sweep-1", trial=1), notices=["j1"], sweeps={"sweep-1": sweep()}, new_sweeps={"sweep-1"}
        )
        changes.jobs["j1"] = (queued, replace(queued, reason="for a moment"))
        relay.cut_next_commit(arrives=True, stays_down=True)
        with pytest.raises(Unreachable):
            db.write(changes)
        relay.is_down = False
        if core_survives:  # it has turned the new ones away, and has the rest to write
            once_back(db)
            db.write(Changes(jobs={"j1": (queued, queued)}, notices=["j1"]))
            assert db.job("j1") == queued
    with opened(home) as db:
        assert (db.ids(), bool(db.sweep("sweep-1")), len(db.read(notices.select()))) == (["j1"], False, 1)


def test_a_database_that_is_not_this_homes_is_refused(home, url, postgres):
    other = Home(f"{home.path}-other")
    other.create()
    moving.use(home, url)
    with pytest.raises(MonkeyError, match=f"Another home has its history in .*{home.path} on"):
        moving.move(other, url)
    postgres.sql("UPDATE settings SET value = '\"someone\"' WHERE key = 'core_id'", url)
    with pytest.raises(MonkeyError, match="is not this home's"):
        opened(home)
    postgres.sql("DROP TABLE alembic_version", url)
    with pytest.raises(MonkeyError, match="history is no longer in"):
        opened(home)
    with pytest.raises(MonkeyError, match="Another program has tables"):
        moving.use(other, url)
    assert not os.path.exists(other.database_file)


def test_a_home_that_lost_its_note_of_the_database_is_given_it_again(db, home, url):
    db.write(admitting(job(1)))
    db.close()
    os.mkdir(home.join("private"))
    Path(home.database_file).write_text("{")
    with pytest.raises(MonkeyError, match="is damaged"):
        opened(home)
    os.remove(home.database_file)
    assert moving.use(home, url)["jobs"] == 1
    with opened(home) as again:
        assert again.ids() == ["j1"]


@pytest.mark.parametrize("password", ["s3cret", "s3@cret", "s3/cret", "s3%cret", "s3 cret", "s3?cret"])
def test_no_refusal_repeats_the_password(home, postgres, password):
    with pytest.raises(MonkeyError, match=r"password authentication failed|not a database URL") as refusal:
        moving.use(home, f"postgresql://monkey:{password}@/postgres?host={postgres.folder}")
    assert "cret" not in str(refusal.value) and "s3" not in str(refusal.value).replace(str(postgres.folder), "")


def contents(home):
    with opened(home) as db:
        tables = {table.name: sorted(map(repr, db.read(table.select()))) for table in metadata.sorted_tables}
        tables["notices"] = [row[1:] for row in db.read(notices.select())]  # less their numbers
        return {**tables, "settings": [db.setting(key) for key in ("core_id", "counter")]}


def test_a_move_keeps_every_row_and_can_be_cut_short_and_repeated(home, url, postgres, relay):
    with opened(home) as db:
        more = {
            "notices": ["j1"],
            "sweeps": {"sweep-1": sweep()},
            "settings": {"core_id": "c", "counter": {"n": 1}},
        }
        db.write(admitting(ended(running(job(1))), running(job(2, sweep="sweep-1", trial=1)), **more))
    stale = twin_of(home)
    with pytest.raises(UsageError, match="monkey core move"):
        moving.use(home, url)
    relay.cut_next_commit(arrives=True, stays_down=False, after=b"INSERT INTO jobs")
    with pytest.raises(Exception, match="closed the connection"):
        moving.move(home, relay.url(url))
    with opened(home) as db:  # still SQLite, and in use
        db.write(admitting(job(3)))
    before = contents(home)
    assert moving.move(home, url)["moved"] and not os.path.exists(home.database)
    assert moving.move(home, url) | {"database": ""} == {"database": "", "jobs": 3, "moved": False, "kept": None}
    assert contents(home) == before
    with pytest.raises(MonkeyError, match="a move would replace that"):
        moving.move(stale, url)
    left_behind = Home(shutil.copytree(home.path, f"{home.path}-left"))
    for next_url in (postgres.new_schema(), "sqlite"):
        assert moving.move(home, next_url)["moved"]
        assert contents(home) == before
    with pytest.raises(MonkeyError, match="has been moved elsewhere"):
        opened(left_behind)
    assert moving.move(home, url)["moved"]
    with opened(home) as db:
        db.write(Changes(notices=["j2"]))
        assert [row.subject for row in db.read(notices.select().order_by(notices.c.id))] == ["j1", "j2"]
