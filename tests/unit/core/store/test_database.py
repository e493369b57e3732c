import math
import os
from dataclasses import replace

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from monkey.common.errors import MonkeyError
from monkey.core.jobs import lifecycle
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Attempt, Member, Output
from monkey.core.jobs.sweep import Sweep
from monkey.core.store import search
from monkey.core.store.db.changes import Changes
from monkey.core.store.db.connect import migrate, revisions
from monkey.core.store.db.opening import open_home
from monkey.core.store.db.schema import metadata
from monkey.spec.sweeps.plan import Plan
from tests.unit.core.samples import ended, job, lost, running, saved

DETAILS = Details("name", "project", "owner", ["python", "a b"], "spec", params={"lr": "1e-3"})


def store(db, job):
    db.write(Changes(jobs={job.id: (db.job(job.id), job)}, new={job.id: DETAILS}, specs={"spec": "{}"}))


def test_a_job_round_trips_at_every_stage(db):
    resources = {"cpus": 0.5, "memory": 1 << 40, "gpus": 2, "gpu_type": "a100"}
    stages = [job(resources=resources, priority=-1, retries=2, timeout=60, after=("j0",), after_any=("j0",))]
    for _ in range(10):  # the tenth launch's name sorts before the second's
        stages += [started := running(stages[-1]), lost(started)]
    stages.append(saved(running(stages[-1]), "c1", saves="s1", model="last.pt"))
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


def test_any_text_and_any_64_bit_number_can_be_stored_and_asked_for(db):
    odd = "nul \0, half a pair \udcff, a pair \U0001f600, \\u0000 and %s"
    details = Details(odd, odd, "owner", [odd], "spec", request=odd, params={odd: odd, "x": math.inf})
    first = job(retries=2**62, timeout=math.inf)
    first = replace(first, serial=2**40)
    db.write(Changes(jobs={"j1": (None, first)}, new={"j1": details}, specs={"spec": "{}"}, settings={odd: [odd]}))
    store(db, replace(ended(running(first)), reason=odd, exit_code=2**32))
    db.write(Changes(details={"j1": {"metrics": {odd: math.nan}}}, notices=["j1"]))
    ((found, stored),) = db.newest(2**40, project=odd)
    escaped = "nul \\x00, half a pair \\udcff, a pair \U0001f600, \\u0000 and %s"
    assert (stored.name, found.reason) == (escaped, escaped)
    assert (stored.command, stored.params, db.setting(odd)) == ([odd], details.params, [odd])
    assert math.isnan(stored.metrics[odd])
    assert (found.serial, found.retries, found.exit_code, found.timeout) == (2**40, 2**62, 2**32, math.inf)
    assert db.id_for_request(odd) == "j1"


def test_removing_a_job_takes_all_its_rows(db):
    store(db, done := ended(running(job())))
    assert (db.counts(), db.left_at_sites(), db.with_letters("j1", None)[0].id) == ({done.state: 1}, set(), "j1")
    db.delete(["j1"])
    assert [table.name for table in metadata.sorted_tables if db.read(table.select())] in ([], ["settings"])


def indexes(connection):
    """Alembic's comparison overlooks the conditions of partial indexes."""
    if connection.dialect.name == "sqlite":
        return sorted(connection.exec_driver_sql("SELECT sql FROM sqlite_master WHERE type = 'index' AND sql NOTNULL"))
    query = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename != 'alembic_version'"
    return sorted(connection.exec_driver_sql(query))


def test_the_migrations_give_the_schema(db):
    with db._line.connection.begin():
        connection = db._line.connection
        created = indexes(connection)
        metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        migrate(connection, "head")
        # Alembic does not know that only SQLite has this index. The last line compares it.
        context = MigrationContext.configure(connection, opts={"include_object": lambda _, name, *__: name != "names"})
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == revisions()[-1]
        assert indexes(connection) == created


def test_a_newer_schema_is_refused(db, home):
    with db.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    db.close()
    with pytest.raises(MonkeyError, match="written by a newer Monkey"):
        open_home(home, on_network=False)


def test_an_older_attempt_gets_the_rank_that_its_reason_blames(db):
    members = tuple(Member(rank, "host") for rank in (0, 1, 12))
    reasons = ["rank 12 on h1 failed first: the command exited with status 3", "the command exited with status 1"]
    attempts = tuple(Attempt(number, "j1.1", members, reason=each) for number, each in enumerate(reasons, 1))
    made = replace(running(job()), attempts=attempts)
    db.write(Changes(jobs={"j1": (None, made)}, new={"j1": DETAILS}, specs={"spec": {}}))
    with db.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE attempts DROP COLUMN culprit_rank")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0003'")
        migrate(connection, "0004")
    assert [each.culprit_rank for each in db.job("j1").attempts] == [12, None]


def test_the_launches_of_an_older_database_hold_whole_gpus(db):
    made = running(job())
    db.write(Changes(jobs={"j1": (None, made)}, new={"j1": DETAILS}, specs={"spec": {}}))
    with db.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE launches DROP COLUMN gpu_share")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0005'")
        migrate(connection, "0006")
    assert db.job("j1") == made and db.job("j1").live.allocation.gpu_share == 1


def test_the_launches_of_an_older_database_are_in_no_shell(db):
    made = running(job())
    db.write(Changes(jobs={"j1": (None, made)}, new={"j1": DETAILS}, specs={"spec": {}}))
    with db.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE launches DROP COLUMN within")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0006'")
        migrate(connection, "0007")
    assert db.job("j1") == made and db.job("j1").live.allocation.within is None


def test_the_jobs_and_sweeps_of_an_older_database_can_be_tagged_and_found_by_name(db):
    details = replace(DETAILS, name=os.urandom(4000).hex())  # PostgreSQL could not index this.
    sweep = Sweep("sweep-1", 2, Plan(1), replace(DETAILS, params={}), job().needs, 0)
    db.write(Changes(jobs={"j1": (None, job())}, new={"j1": details}, sweeps={"sweep-1": sweep}, specs={"spec": {}}))
    with db.writing() as connection:
        connection.exec_driver_sql("DROP INDEX IF EXISTS names")
        for column in ("jobs.tags", "jobs.note", "jobs.after_any", "sweeps.tags", "sweeps.note"):
            connection.exec_driver_sql("ALTER TABLE {} DROP COLUMN {}".format(*column.split(".")))
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0004'")
        migrate(connection, "0005")
    assert (db.job("j1"), db.details("j1"), db.sweep("sweep-1")) == (job(), details, sweep)
    assert [each.id for each in db.with_name(details.name, "owner", 5)] == ["j1"]
    db.write(Changes(details={"j1": {"tags": ['a"b', "Paper", "50%"], "note": "it's <b>"}}))
    assert db.details("j1").note == "it's <b>"
    tried = ['a"b', "Paper", "50%", "b", "paper", "Pap", "5%"]
    assert [tag for tag in tried if db.newest(1, also=search.matching(db, "", [tag], None))] == tried[:3]
