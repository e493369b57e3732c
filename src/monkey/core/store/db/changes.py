"""What one transaction writes, and the statements that write it."""

import functools
import importlib
import json
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import JSON, Table, UpdateBase, bindparam

from monkey.core.jobs.model import Job, Standing
from monkey.core.store.db import rows
from monkey.core.store.db.line import Line
from monkey.core.store.db.rows import Details, Row
from monkey.core.store.db.schema import attempts, jobs, launches, members, notices, settings, specs, sweeps


@dataclass
class Changes:
    jobs: dict[str, tuple[Job | None, Job]] = field(default_factory=dict)  # as stored, and as it is now
    new: dict[str, Details] = field(default_factory=dict)
    specs: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    sweeps: dict[str, Row] = field(default_factory=dict)
    columns: dict[str, Row] = field(default_factory=dict)  # by job: those that are no part of its progress
    notices: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(vars(self).values())


@functools.cache
def upsert(dialect: str, table: Table) -> UpdateBase:
    statement = importlib.import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    key = list(table.primary_key)
    changed = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    if table is specs:  # named by their digest
        return statement.on_conflict_do_nothing()  # type: ignore[no-any-return]
    return statement.on_conflict_do_update(index_elements=key, set_=changed)  # type: ignore[no-any-return]


@functools.cache
def _update_of(columns: tuple[str, ...]) -> UpdateBase:
    """A statement of its own for each set of columns, since a batch must have the same ones throughout."""
    return jobs.update().where(jobs.c.id == bindparam("which"))


_JSON_COLUMNS = [column.name for column in jobs.c if isinstance(column.type, JSON)]
_INSERT_NOTICE = notices.insert()
_INSERT_JOB = jobs.insert()
_UPDATE_JOB = jobs.update().where(jobs.c.serial == bindparam("which"))


def write(line: Line, changes: Changes) -> None:
    with line.writing(changes) as connection:
        for statement, batch in _batches(changes, connection.dialect.name, line.unsure).items():
            if batch and statement is _INSERT_JOB:
                line.insert_jobs(_encoded(batch))
            elif batch:
                line.execute_many(statement, batch)


def _batches(changes: Changes, dialect: str, unsure: set[str]) -> dict[UpdateBase, list[Row]]:
    batches: defaultdict[UpdateBase, list[Row]] = defaultdict(list)
    batches[upsert(dialect, settings)] = [{"key": key, "value": value} for key, value in changes.settings.items()]
    batches[upsert(dialect, specs)] = [{"id": name, "body": body} for name, body in changes.specs.items()]
    batches[upsert(dialect, sweeps)] = list(changes.sweeps.values())
    batches[_INSERT_JOB] = []  # listed now, since rows come before those that refer to them
    for stored, job in changes.jobs.values():
        known = None if job.id in unsure else stored
        if not stored:
            batches[_INSERT_JOB].append(rows.new_job_row(job, changes.new[job.id]))
        elif (row := rows.progress_row(job)) != (known and rows.progress_row(known)):
            batches[_UPDATE_JOB].append({"which": job.serial, **row})
        for launch in sorted(job.launches, key=lambda each: each.standing is Standing.LIVE):  # only one may be
            if not known or launch not in known.launches:
                batches[upsert(dialect, launches)].append(rows.launch_row(job, launch))
        for attempt in job.attempts:
            if not known or attempt not in known.attempts:
                batches[upsert(dialect, attempts)].append(rows.attempt_row(job, attempt))
                batches[upsert(dialect, members)] += [rows.member_row(job, attempt, each) for each in attempt.members]
    for job_id, columns in changes.columns.items():
        batches[_update_of(tuple(columns))].append({"which": job_id, **columns})
    batches[_INSERT_NOTICE] = [{"subject": each, "created_at": time.time(), "tried": []} for each in changes.notices]
    return batches


def _encoded(batch: list[Row]) -> list[Row]:
    encode = json.JSONEncoder(check_circular=False).encode
    for name in _JSON_COLUMNS:
        empty = encode(type(batch[0][name])())
        for row in batch:
            row[name] = encode(row[name]) if row[name] else empty
    return batch
