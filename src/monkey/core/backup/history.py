"""A home's rows, from one database to another."""

import contextlib
import sqlite3

from sqlalchemy import Connection, func, select

from monkey.agent import files
from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core.store.db.address import Address
from monkey.core.store.db.connect import connect, has_schema, is_up_to_date
from monkey.core.store.db.ownership import MARK, TENANT, check_owner
from monkey.core.store.db.schema import jobs, metadata, notices, settings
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
