"""The core's one connection to its database. This one is to SQLite; `postgres.py` has the other."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, Dialect, Executable, UpdateBase, exc
from sqlalchemy.sql.compiler import SQLCompiler

from monkey.core.store.db.changes import Changes
from monkey.core.store.db.rows import Row
from monkey.core.store.errors import Unwritable


@functools.cache
def _prepared(
    statement: UpdateBase, names: tuple[str, ...], dialect: Dialect
) -> tuple[str, list[tuple[str, Callable[[Any], Any] | None]]]:
    """Its text, and for each placeholder the key of its value and what encodes that."""
    compiled = statement.compile(dialect=dialect, column_keys=list(names))
    assert isinstance(compiled, SQLCompiler)
    kinds = {name: compiled.binds[name].type.dialect_impl(dialect) for name in compiled.positiontup or ()}
    return compiled.string, [(name, kinds[name].bind_processor(dialect)) for name in compiled.positiontup or ()]


class Line:
    """A write that fails raises Unwritable, and leaves nothing behind."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.name = name  # for messages
        self.unsure: set[str] = set()  # jobs whose rows may be ahead of what the core takes to be stored

    def read(self, query: Executable, parameters: Mapping[str, object]) -> Sequence[Any]:
        with self.connection.begin():
            return self.connection.execute(query, parameters).all()

    @contextlib.contextmanager
    def writing(self, changes: Changes | None = None) -> Iterator[Connection]:
        try:
            with self.connection.begin():
                yield self.connection
        except exc.OperationalError as error:
            raise Unwritable(
                f"Cannot write to {self.name}: {error.orig}. If the disk is full, free some space."
            ) from None

    def execute_many(self, statement: UpdateBase, batch: list[Row]) -> None:
        """Straight to the driver: SQLAlchemy's work on each call would be a third of the core's time for a job."""
        sql, columns = _prepared(statement, tuple(batch[0]), self.connection.dialect)
        values = [tuple([encode(row[name]) if encode else row[name] for name, encode in columns]) for row in batch]
        self.connection.exec_driver_sql(sql, values)

    def insert_jobs(self, batch: list[Row]) -> None:
        """With the values encoded already, since a large sweep's are mostly alike."""
        names = ", ".join(f'"{name}"' for name in batch[0])
        statement = f"INSERT INTO jobs ({names}) VALUES ({', '.join('?' * len(batch[0]))})"
        self.connection.exec_driver_sql(statement, [tuple(row.values()) for row in batch])

    def is_ours(self) -> bool:
        """False once the core has no database, and should stop."""
        return os.path.exists(self.name)

    def reader(self) -> "Line":
        """Another, for a thread that only reads."""
        engine = sqlalchemy.create_engine(self.connection.engine.url, connect_args={"timeout": 30})
        return Line(engine.connect(), self.name)

    def close(self) -> None:
        self.connection.close()
        self.connection.engine.dispose()
