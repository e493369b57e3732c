"""A home's rows, from one database to another."""

import contextlib
import os
import sqlite3
import time

from sqlalchemy import Connection, func, select

from monkey.agent import files
from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core.jobs.model import FINAL, Outcome, Standing, State
from monkey.core.store.db.address import Address
from monkey.core.store.db.changes import Changes
from monkey.core.store.db.connect import connect, has_schema, is_up_to_date
from monkey.core.store.db.database import Database
from monkey.core.store.db.ownership import MARK, TENANT, check_owner
from monkey.core.store.db.schema import attempts, jobs, launches, metadata, notices, settings, sweeps
from monkey.core.store.db.server import Server


def count_jobs(connection: Connection) -> int:
    return (connection.scalar(select(func.count()).select_from(jobs)) or 0) if has_schema(connection) else 0


def copy_rows(source: Connection, target: Connection) -> None:
    """Replace all that `target` holds. Both are in a transaction."""
    for table in reversed(metadata.sorted_tables):
        target.execute(table.delete())
    for table in metadata.sorted_tables:
        query = select(*(column for column in table.c if column is not notices.c.id))  # the target counts those itself
        if table is settings:
            query = query.where(settings.c.key.not_in([MARK, TENANT]))
        for batch in source.execute(query.execution_options(yield_per=2000)).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in batch])


def save_as(source: Connection, path: str) -> None:
    remove_sqlite(path)
    with contextlib.closing(connect(path, on_network=True)) as line, line.writing() as target:
        copy_rows(source, target)


def snapshot(home: Home, path: str) -> None:
    """The history as of one moment, as a SQLite file. The core goes on writing meanwhile."""
    if address := Address.of(home):
        server = Server(address.url)
        with server.connect() as source:
            source.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
            check_owner(server, source, home, address)
            if not is_up_to_date(source):
                raise MonkeyError(f"Another version of Monkey wrote {server.name}. Run `monkey core start` first.")
            save_as(source, path)
    else:
        remove_sqlite(path)
        with (
            contextlib.closing(sqlite3.connect(home.database, timeout=60)) as live,
            contextlib.closing(sqlite3.connect(path)) as copy,
        ):
            live.backup(copy)


def remove_sqlite(path: str) -> None:
    """A journal that outlived its file would be played into the next one of that name."""
    for suffix in ("", "-wal", "-shm", "-journal"):
        files.remove(path + suffix)


def has_jobs(path: str) -> bool:
    if not os.path.exists(path):
        return False
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as db:  # which, unlike `connect`, migrates nothing
        return any(db.execute("PRAGMA table_info(jobs)")) and any(db.execute("SELECT 1 FROM jobs LIMIT 1"))


def start_anew(db: Database, old_site: str | None) -> None:
    """Make a restored history fit for a new home. `old_site` is the id of the old home's site."""
    if counter := db.setting("counter"):  # ids given since the backup are known to machines, and must not come again
        db.write(Changes(settings={"counter": {**counter, "offset": counter["offset"] + 1 + os.urandom(1)[0]}}))
    if old_site:  # what ran in the old home is gone, and need not be waited for
        with db.writing() as connection:
            was_local = launches.c.site.contains(old_site)
            connection.execute(launches.update().where(was_local).values(site=""))


def disown(db: Database) -> None:
    """A trial's core is a stranger to every machine, cloud and user, and has nothing to run, stop or announce."""
    now, why = time.time(), "it was unfinished in the backup, and this restore is a trial"
    with db.writing() as connection:
        for statement in (
            settings.delete().where(settings.c.key.in_(("core_id", "providers"))),
            notices.delete(),
            launches.update().values(standing=Standing.CLOSED, holds=False, rate=0),
            attempts.update().where(attempts.c.outcome.is_(None)).values(outcome=Outcome.CANCELLED, ended_at=now),
            jobs.update().where(jobs.c.state.not_in(FINAL)).values(state=State.CANCELLED, reason=why, ended_at=now),
            jobs.update().values(active=False, notifies=False, private=None),
            jobs.update().values(output_provider=None, output_instance=None),
            attempts.update().values(output_provider=None, output_instance=None),
            sweeps.update().values(private=None, notifies=False),
            sweeps.update().where(sweeps.c.ended_at.is_(None)).values(halt="cancelled", ended_at=now),
        ):
            connection.execute(statement)
    if team := db.setting("team"):
        db.write(Changes(settings={"team": {**team, "listen": None}}))
