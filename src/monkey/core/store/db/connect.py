"""Opening the database, and bringing its schema up to date."""

import os
from typing import Any

import sqlalchemy
from sqlalchemy import Column, Connection, MetaData, String, Table

from monkey.common.errors import MonkeyError
from monkey.core.store.db.line import Line
from monkey.core.store.db.schema import metadata

_MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")
_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def connect(path: str, *, on_network: bool) -> Line:
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    engine = sqlalchemy.create_engine(sqlalchemy.URL.create("sqlite", database=path), hide_parameters=True)

    @sqlalchemy.event.listens_for(engine, "connect")
    def configure(raw: Any, _: object) -> None:
        raw.isolation_level = None  # or the driver would commit in the middle of a migration
        # The write-ahead log needs shared memory, which a network file system does not give.
        raw.execute(f"PRAGMA journal_mode = {'TRUNCATE' if on_network else 'WAL'}")
        raw.execute("PRAGMA synchronous = FULL")
        raw.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops at the drive's cache

    sqlalchemy.event.listen(
        engine, "begin", lambda connection: connection.connection.driver_connection.execute("BEGIN")
    )
    try:
        connection = engine.connect()
        with connection.begin():
            bring_up_to_date(connection, path)
        # Only now: a migration alters a table by dropping the old one, which would cascade.
        connection.connection.driver_connection.execute("PRAGMA foreign_keys = ON")  # type: ignore[union-attr]
    except sqlalchemy.exc.DBAPIError as error:
        raise MonkeyError(f"Cannot open {path}: {error.orig}.") from None
    return Line(connection, path)


def has_schema(connection: Connection) -> bool:
    return sqlalchemy.inspect(connection).has_table(_version.name)


def is_up_to_date(connection: Connection) -> bool:
    return bool(connection.scalar(_version.select()) == revisions()[-1])


def revisions() -> list[str]:
    return sorted(name[:4] for name in os.listdir(f"{_MIGRATIONS}/versions") if name[:4].isdigit())


def bring_up_to_date(connection: Connection, name: str) -> None:
    """Alembic is slow to import, so it is loaded only when there is something to migrate."""
    known = revisions()
    if not has_schema(connection):
        metadata.create_all(connection, checkfirst=False)
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=known[-1]))
    elif (current := connection.scalar(_version.select())) not in known:
        raise MonkeyError(f"The schema of {name} was written by a newer Monkey ({current}). Upgrade this one.")
    elif current != known[-1]:
        migrate(connection, "head")


def migrate(connection: Connection, revision: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", _MIGRATIONS.replace("%", "%%"))
    command.upgrade(config, revision)
