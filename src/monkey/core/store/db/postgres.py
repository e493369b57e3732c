"""Lines to PostgreSQL, which may restart, be out of reach, or be given to another core at any moment.

A core holds an advisory lock while it is connected. A restart frees that, so each write also moves a mark, which names
the core's run and counts its writes. A core that finds any other mark there has been replaced, and writes no more.
"""

import contextlib
import logging
import os
import select
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Executable, UpdateBase, bindparam, exc

from monkey.agent import files
from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core.store.db.address import Address
from monkey.core.store.db.changes import Changes
from monkey.core.store.db.connect import bring_up_to_date, has_schema
from monkey.core.store.db.line import Line
from monkey.core.store.db.ownership import MARK, check_owner, note_tenant, set_setting, setting, take
from monkey.core.store.db.rows import Row
from monkey.core.store.db.schema import jobs, notices, settings, sweeps
from monkey.core.store.db.server import Server, said
from monkey.core.store.errors import Unreachable, Unwritable

log = logging.getLogger(__name__)

_MOVE_MARK = (
    settings.update().where(settings.c.key == MARK, settings.c.value == bindparam("old")).values(value=bindparam("new"))
)


class Reader(Line):
    """Connects again when it must."""

    def __init__(self, server: Server, connection: Connection | None = None) -> None:
        self._server = server
        self._away: str | None = None
        self._next_try = 0.0
        super().__init__(connection or self._connect(), server.name)

    def read(self, query: Executable, parameters: Mapping[str, object]) -> Sequence[Any]:
        for _ in range(2):  # the first may only show that the server has restarted since the last
            self._restore()
            try:
                return super().read(query, parameters)
            except exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                why = said(error)
        raise self._unreachable(why)

    def reader(self) -> Line:
        return Reader(self._server)

    def _connect(self) -> Connection:
        try:
            return self._server.engine.connect()
        except exc.DBAPIError as error:
            raise self._unreachable(said(error)) from None

    def _restore(self) -> None:
        if not (self.connection.invalidated or self.connection.closed):
            return
        if self._away and time.monotonic() < self._next_try:
            raise Unreachable(self._away)
        self.connection.close()  # or SQLAlchemy would connect again by itself, without the lock
        began = time.monotonic()
        try:
            self.connection = self._connect()
            self._resume()
        except (Unreachable, exc.DBAPIError) as error:
            self.connection.close()
            self._next_try = time.monotonic() + max(0.2, 4 * (time.monotonic() - began))  # trying holds the core up
            raise error if isinstance(error, Unreachable) else self._unreachable(said(error)) from None
        self._away = None

    def _resume(self) -> None:
        pass

    def _unreachable(self, why: str) -> Unreachable:
        self._away = (
            f"The core cannot reach {self._server.name} ({why}). Running jobs go on; try again when it is back."
        )
        return Unreachable(self._away)


class Tenant(Reader):
    """The line of the one core that may write."""

    def __init__(self, address: Address, home: Home) -> None:
        server = Server(address.url)
        super().__init__(server, server.connect())
        self._home = home
        self._refused = home.join("database.refused")
        self._run, self._writes, self._replaced = files.unique_name(), 0, False
        self._doubtful_notices: tuple[list[str], float] = ([], 0)
        try:
            with self.connection.begin():
                take(server, self.connection)
                check_owner(server, self.connection, home, address)
                bring_up_to_date(self.connection, self.name)
                set_setting(self.connection, MARK, self._mark())
                note_tenant(self.connection, home)
                self._take_back()
        except (MonkeyError, exc.DBAPIError) as error:
            self.close()
            raise MonkeyError(
                str(error) if isinstance(error, MonkeyError) else f"Cannot use {self.name}: {said(error)}."
            ) from None
        files.remove(self._refused)

    def _mark(self, ahead: int = 0) -> str:
        return f"{self._run} {self._writes + ahead}"

    @contextlib.contextmanager
    def writing(self, changes: Changes | None = None) -> Iterator[Connection]:
        import psycopg

        began, committing = time.time(), False
        try:
            self._begin()
            yield self.connection
            committing = True
            self.connection.commit()
            self._writes += 1
        except (exc.DBAPIError, psycopg.Error) as error:
            if not (self.connection.invalidated or self._raw().broken):
                if isinstance(error, exc.IntegrityError):
                    raise
                raise Unwritable(f"Cannot write to {self.name}: {said(error)}.") from None
            self.connection.invalidate()
            if not (committing and self._was_committed(changes or Changes(), began)):
                raise self._unreachable(said(error)) from None
        finally:
            if not self.connection.closed:
                with contextlib.suppress(exc.DBAPIError):
                    self.connection.rollback()
        if changes:
            self.unsure -= changes.jobs.keys()

    def _begin(self) -> None:
        for is_last in (False, True):
            self._restore()
            try:
                if not self.connection.execute(_MOVE_MARK, {"old": self._mark(), "new": self._mark(1)}).rowcount:
                    raise self._give_way()
                return
            except exc.DBAPIError as error:
                if is_last or not error.connection_invalidated:
                    raise

    def _was_committed(self, changes: Changes, began: float) -> bool:
        """The answer to a commit was lost. If the server cannot say at once, the core goes on as if it failed."""
        before = self._writes
        with contextlib.suppress(Unreachable):
            self._restore()
            return self._writes > before
        self.unsure |= changes.jobs.keys() - changes.new.keys()
        self._doubtful_notices = (list(changes.notices), began)
        # This goes to disk, since the core may not live to see the server again.
        if refused := [*changes.new, *changes.new_sweeps]:
            files.write_json(self._refused, {"v": 1, "ids": refused})
        return False

    def _resume(self) -> None:
        with self.connection.begin():
            if self._replaced:
                raise self._give_way()
            is_locked = self._server.lock(self.connection)
            found = has_schema(self.connection) and setting(self.connection, MARK)
            if found not in (self._mark(), self._mark(1)):
                raise self._give_way()
            if not is_locked:
                raise self._unreachable("another session holds the core's lock")
            landed = found == self._mark(1)
            if landed and (subjects := self._doubtful_notices[0]):  # the core still has them to write
                since = notices.c.created_at >= self._doubtful_notices[1]
                self.connection.execute(notices.delete().where(notices.c.subject.in_(subjects), since))
            self._take_back()
        files.remove(self._refused)
        self._writes, self._doubtful_notices = self._writes + landed, ([], 0)
        log.info("connected to %s again", self.name)

    def _take_back(self) -> None:
        """Jobs whose clients were told that they were refused must never run."""
        if batch := [{"which": each} for each in (files.read_json(self._refused) or {}).get("ids", [])]:
            for table in (jobs, sweeps):
                self.connection.execute(table.delete().where(table.c.id == bindparam("which")), batch)

    def _give_way(self) -> Unreachable:
        self._away = (
            f"Another core has written to {self.name}, or it was set back to an earlier state. This core stops; "
            "running jobs go on."
        )
        if not self._replaced:
            log.error("%s", self._away)
        self._replaced = True
        self.connection.close()
        return Unreachable(self._away)

    def _raw(self) -> Any:
        return self.connection.connection.driver_connection

    def execute_many(self, statement: UpdateBase, batch: list[Row]) -> None:
        self.connection.execute(statement, batch)

    def insert_jobs(self, batch: list[Row]) -> None:
        names = ", ".join(f'"{name}"' for name in batch[0])
        with self._raw().cursor() as cursor, cursor.copy(f"COPY jobs ({names}) FROM STDIN") as copy:
            for row in batch:
                copy.write_row(tuple(row.values()))

    def is_ours(self) -> bool:
        """Also takes the lock again after a restart. A server that hangs up makes the socket readable."""
        poll = select.poll()
        if is_open := not (self.connection.invalidated or self.connection.closed):
            poll.register(self._raw().fileno(), select.POLLIN)
        if not is_open or poll.poll(0):
            with contextlib.suppress(Unreachable):
                self.read(settings.select().limit(0), {})
        return not self._replaced and os.path.exists(self._home.database_file)
