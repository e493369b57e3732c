"""Every query the core makes."""

import contextlib
import functools
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Executable, Table, bindparam, exc, func, select, true
from sqlalchemy.dialects.sqlite import insert

from monkey._errors import MonkeyError
from monkey.core.db import rows
from monkey.core.db.rows import Details, Row
from monkey.core.db.schema import attempts, jobs, launches, members, settings, specs
from monkey.core.model import Job, State
from monkey.spec.submission import JobSpec


class Unwritable(MonkeyError):
    pass


@dataclass
class Changes:
    """What one transaction writes."""

    jobs: dict[str, tuple[Job | None, Job]] = field(default_factory=dict)  # as stored, and as it is now
    new: dict[str, Details] = field(default_factory=dict)
    specs: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def add_spec(self, spec: JobSpec) -> str:
        body = json.dumps(spec, default=vars)
        name = hashlib.sha256(body.encode()).hexdigest()[:24]
        self.specs[name] = body
        return name


@functools.cache
def _upsert(table: Table) -> Executable:
    statement = insert(table)
    changed = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)


_INSERT_SPEC = insert(specs).on_conflict_do_nothing()
_INSERT_JOB = jobs.insert()
_UPDATE_JOB = jobs.update().where(jobs.c.serial == bindparam("which"))
_JOB_BY_ID = jobs.select().where(jobs.c.id == bindparam("id"))
_ID_BY_REQUEST = select(jobs.c.id).where(jobs.c.request == bindparam("request"))


@functools.cache
def _spec_reader() -> TypeAdapter[JobSpec]:
    return TypeAdapter(JobSpec)


class Database:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.spec = functools.lru_cache(64)(self._spec)

    def close(self) -> None:
        self._connection.close()
        self._connection.engine.dispose()

    @contextlib.contextmanager
    def writing(self) -> Iterator[Connection]:
        try:
            with self._connection.begin():
                yield self._connection
        except exc.OperationalError as error:
            path = self._connection.engine.url.database
            raise Unwritable(f"Cannot write to {path}: {error.orig}. If the disk is full, free some space.") from None

    def read(self, query: Executable, **parameters: Any) -> Sequence[Any]:
        with self._connection.begin():
            return self._connection.execute(query, parameters).all()

    def write(self, changes: Changes) -> None:
        batches: defaultdict[Executable, list[Row]] = defaultdict(list)
        batches[_upsert(settings)] = [{"key": key, "value": value} for key, value in changes.settings.items()]
        batches[_INSERT_SPEC] = [{"id": name, "body": body} for name, body in changes.specs.items()]
        batches[_INSERT_JOB] = []  # listed now, since rows come before those that refer to them
        for stored, job in changes.jobs.values():
            if not stored:
                batches[_INSERT_JOB].append(rows.new_job_row(job, changes.new[job.id]))
            elif (row := rows.progress_row(job)) != rows.progress_row(stored):
                batches[_UPDATE_JOB].append({"which": job.serial, **row})
            for launch in job.launches:
                if not stored or launch not in stored.launches:
                    batches[_upsert(launches)].append(rows.launch_row(job, launch))
            for attempt in job.attempts:
                if not stored or attempt not in stored.attempts:
                    batches[_upsert(attempts)].append(rows.attempt_row(job, attempt))
                    batches[_upsert(members)] += [rows.member_row(job, attempt, each) for each in attempt.members]
        with self.writing() as connection:
            for statement, batch in batches.items():
                if batch:
                    connection.execute(statement, batch)

    def setting(self, key: str) -> Any:
        return next((row.value for row in self.read(settings.select().where(settings.c.key == key))), None)

    def _spec(self, name: str) -> JobSpec:
        ((body,),) = self.read(select(specs.c.body).where(specs.c.id == name))
        return _spec_reader().validate_python(json.loads(body))

    def details(self, job_id: str) -> Details:
        return rows.read_details(self.read(_JOB_BY_ID, id=job_id)[0])

    def state_of(self, job_id: str) -> State | None:
        return next((State(row.state) for row in self.read(_JOB_BY_ID, id=job_id)), None)

    def id_for_request(self, request: str) -> str | None:
        return next((row.id for row in self.read(_ID_BY_REQUEST, request=request)), None)

    def newest_with_letters(self, letters: str) -> str | None:
        return next(iter(self.ids(jobs.c.letters == letters, limit=1)), None)

    def ids(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[str]:
        query = select(jobs.c.id).where(*conditions).order_by(jobs.c.serial.desc()).limit(limit)
        return [row.id for row in self.read(query)]

    def find(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[tuple[Job, Details]]:
        """Newest first."""
        query = jobs.select().where(*conditions).order_by(jobs.c.serial.desc()).limit(limit)
        found = self.read(query)
        serials = [row.serial for row in found] if len(found) < 500 else query.with_only_columns(jobs.c.serial)
        parts: list[defaultdict[int, list[Any]]] = []
        for table in (launches, attempts, members):
            parts.append(defaultdict(list))
            for row in self.read(table.select().where(table.c.job.in_(serials))) if found else ():
                parts[-1][row.job].append(row)
        return [
            (rows.read_job(row, *(part.get(row.serial, []) for part in parts)), rows.read_details(row)) for row in found
        ]

    def job(self, job_id: str) -> Job | None:
        return next((job for job, _ in self.find(jobs.c.id == job_id)), None)

    def active_jobs(self) -> list[Job]:
        return [job for job, _ in reversed(self.find(jobs.c.active == true()))]

    def counts(self) -> dict[str, int]:
        return dict(self.read(select(jobs.c.state, func.count()).group_by(jobs.c.state)))

    def distinct(self, column: str, *conditions: ColumnElement[bool]) -> list[str]:
        query = select(jobs.c[column]).where(jobs.c[column].is_not(None), *conditions).distinct()
        return [value for (value,) in self.read(query)]

    def update(self, job_ids: Iterable[str], **values: Any) -> None:
        """Set columns that are no part of a job's progress."""
        if batch := [{"which": job_id} for job_id in job_ids]:
            with self.writing() as connection:
                connection.execute(jobs.update().where(jobs.c.id == bindparam("which")).values(values), batch)

    def delete(self, job_ids: Iterable[str]) -> None:
        if batch := [{"which": job_id} for job_id in job_ids]:
            with self.writing() as connection:
                connection.execute(jobs.delete().where(jobs.c.id == bindparam("which")), batch)
                connection.execute(specs.delete().where(specs.c.id.not_in(select(jobs.c.spec))))
