"""The history, with the right to change it."""

import contextlib
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, select

from monkey.core.store.db.changes import INSERT_JOB, Changes, batches_of, encoded
from monkey.core.store.db.schema import jobs, notices, specs, sweeps
from monkey.core.store.history import History


class Database(History):
    """In a running core only the job store has this. Each write is one transaction, and raises if that fails."""

    def writing(self) -> contextlib.AbstractContextManager[Connection]:
        return self._line.writing()

    def write(self, changes: Changes) -> None:
        with self._line.writing(changes) as connection:
            for statement, batch in batches_of(changes, connection.dialect.name, self._line.unsure).items():
                if batch and statement is INSERT_JOB:
                    self._line.insert_jobs(encoded(batch))
                elif batch:
                    self._line.execute_many(statement, batch)

    def delete(self, ids: Iterable[str]) -> None:
        """Of jobs and of sweeps."""
        if batch := [{"which": each} for each in ids]:
            with self.writing() as connection:
                for table in (jobs, sweeps):
                    connection.execute(table.delete().where(table.c.id == bindparam("which")), batch)
                connection.execute(specs.delete().where(*(specs.c.id.not_in(select(t.c.spec)) for t in (jobs, sweeps))))

    def mark_notice(self, notice: int, tried: Collection[int]) -> None:
        with self.writing() as connection:
            connection.execute(notices.update().where(notices.c.id == notice).values(tried=sorted(tried)))

    def drop_notice(self, notice: int) -> None:
        with self.writing() as connection:
            connection.execute(notices.delete().where(notices.c.id == notice))
