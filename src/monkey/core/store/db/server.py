"""A PostgreSQL server: reaching it, and speaking of it without the password."""

import os
from typing import TYPE_CHECKING, Any

import sqlalchemy
from sqlalchemy import Connection, func, select

from monkey.common.errors import MonkeyError, UsageError

if TYPE_CHECKING:
    import psycopg

_LOCK = int.from_bytes(b"mnky")
# A server that vanishes is given up in seconds, since the core waits for each answer. The URL may say otherwise.
_TIMEOUT = {"connect_timeout": 3, "tcp_user_timeout": 15_000, "keepalives_idle": 5, "keepalives_interval": 2}
# A commit must be on disk when it is answered, and the lock of a core whose machine died must come free.
_SESSION = """
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4; SET statement_timeout = 0
"""


class Server:
    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise MonkeyError("PostgreSQL needs an extra: pip install 'monkey-runner[postgres]'") from None
        given = _parse(url)
        self.name = f"the database {given.get('dbname', '')} at {given.get('host', 'localhost')}".replace("  ", " ")
        self.name += f":{given['port']}" if "port" in given else ""
        self._session = f"monkey {os.urandom(6).hex()}"
        options: dict[str, Any] = {**_TIMEOUT, **given, "application_name": self._session, "client_encoding": "utf8"}

        def dial() -> "psycopg.Connection[Any]":
            raw = psycopg.connect(**options)
            raw.execute(_SESSION)
            raw.commit()
            return raw

        self.engine = sqlalchemy.create_engine(
            "postgresql+psycopg://",
            creator=dial,
            poolclass=sqlalchemy.NullPool,
            hide_parameters=True,
            use_native_hstore=False,
        )

    def connect(self) -> Connection:
        try:
            return self.engine.connect()
        except sqlalchemy.exc.DBAPIError as error:
            raise MonkeyError(f"Cannot connect to {self.name}: {said(error)}.") from None

    def lock(self, connection: Connection) -> bool:
        """Take the lock that a core holds for as long as it is connected. Each schema has its own."""
        # After a broken network the server may still keep this very process's last session, and so the lock.
        connection.exec_driver_sql(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) "
            "WHERE locktype = 'advisory' AND application_name = %s AND pid <> pg_backend_pid()",
            (self._session,),
        )
        connection.exec_driver_sql("SET LOCAL lock_timeout = '1s'")  # a session that is ending needs a moment
        try:
            with connection.begin_nested():
                schema = func.hashtext(func.coalesce(func.current_schema(), ""))
                connection.execute(select(func.pg_advisory_lock(_LOCK, schema)))
        except sqlalchemy.exc.OperationalError as error:
            if error.connection_invalidated:
                raise
            return False
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        return True


def said(error: Exception) -> str:
    """The first line of what the server or its driver said. Later ones may quote users' rows."""
    first = str(getattr(error, "orig", error)).strip().partition("\n")[0]
    return " ".join(first.rpartition("failed:")[2].replace("FATAL:", "").split()).rstrip(".")


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes what it cannot read, and takes the rest of a password with `@` or `/` in it for the host."""
    import psycopg

    try:
        given: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        given = {"port": "?"}
    is_split = any("@" in given.get(key, "") for key in ("host", "dbname")) or given.get("port", "").strip(
        "0123456789,"
    )
    if is_split or not url.startswith(("postgresql://", "postgres://")):
        raise UsageError(
            "That is not a database URL such as postgresql://USER:PASSWORD@HOST:5432/NAME. "
            "In a password, write @ as %40, / as %2F and % as %25."
        )
    return given
