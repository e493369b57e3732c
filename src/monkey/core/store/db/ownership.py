"""Whose a PostgreSQL database is, as its own settings and its lock say."""

import os
import socket
from typing import Any

from sqlalchemy import Connection, inspect

from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core.store.db.address import Address
from monkey.core.store.db.changes import upsert
from monkey.core.store.db.connect import has_schema
from monkey.core.store.db.schema import metadata, settings
from monkey.core.store.db.server import Server

MARK = "mark"  # the keys of two settings
TENANT = "tenant"
MOVED = "moved"  # the mark of a database that its home has left


def setting(connection: Connection, key: str) -> Any:
    return connection.scalar(settings.select().with_only_columns(settings.c.value).where(settings.c.key == key))


def set_setting(connection: Connection, key: str, value: Any) -> None:
    connection.execute(upsert("postgresql", settings), {"key": key, "value": value})


def occupant(connection: Connection) -> str:
    """The home that a database belongs to, for a message."""
    found = has_schema(connection) and setting(connection, TENANT)
    return f"{found['home']} on {found['host']}" if found else "another home"


def take(server: Server, connection: Connection) -> None:
    if not server.lock(connection):
        raise MonkeyError(
            f"Another core is using {server.name}: that of {occupant(connection)}. Stop it first. If its machine has "
            "died, the database lets go within a minute."
        )


def check_owner(server: Server, connection: Connection, home: Home, address: Address) -> None:
    if not (owner := has_schema(connection) and setting(connection, "core_id")):
        raise MonkeyError(
            f"This home's history is no longer in {server.name}. Put it back, restore a backup into a new home, or "
            f"remove {home.database_file} to begin without it."
        )
    if owner != address.core_id:
        raise MonkeyError(f"The history in {server.name} is not this home's, but that of {occupant(connection)}.")
    if setting(connection, MARK) == MOVED:
        raise MonkeyError(f"The history in {server.name} has been moved elsewhere, by {occupant(connection)}.")


def note_tenant(connection: Connection, home: Home) -> None:
    set_setting(connection, TENANT, _tenant(home))


def was_tenant(connection: Connection, home: Home) -> bool:
    """Of a home that has had a core, and has lost only its note of the database."""
    return setting(connection, TENANT) == _tenant(home) and os.path.exists(home.join("private"))


def _tenant(home: Home) -> dict[str, str]:
    return {"home": home.path, "host": socket.gethostname()}


def owner_of(server: Server, target: Connection) -> str:
    """The id of the core whose history is there. Empty if there is none."""
    tables = set(inspect(target).get_table_names())
    if tables >= {"alembic_version", "settings", "launches", "specs"}:
        return str(setting(target, "core_id") or "")
    if tables & {"alembic_version", *metadata.tables}:
        raise MonkeyError(f"Another program has tables in {server.name}. Give Monkey a database of its own.")
    if target.exec_driver_sql("SHOW server_encoding").scalar() != "UTF8":
        raise MonkeyError(f"The encoding of {server.name} is not UTF8. Make it with: createdb -E UTF8 -T template0")
    return ""
