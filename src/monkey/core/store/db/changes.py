"""What one transaction writes, and the statements that write it."""

import functools
import importlib
import json
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TypedDict

from sqlalchemy import JSON, Table, UpdateBase, bindparam

from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Job, Standing
from monkey.core.jobs.sweep import Sweep
from monkey.core.store.db import rows
from monkey.core.store.db.rows import Row
from monkey.core.store.db.schema import attempts, jobs, launches, members, notices, settings, specs, sweeps
from monkey.spec.job.submission import JobSpec
from monkey.spec.views.jobs import Metrics, Params


class DetailChanges(TypedDict, total=False):
    command: list[str]
    spec: str
    private: str | None
    params: Params
    metrics: Metrics
    tags: list[str]
    note: str | None


@dataclass
class Changes:
    jobs: dict[str, tuple[Job | None, Job]] = field(default_factory=dict)  # As stored, and as it is now.
    new: dict[str, Details] = field(default_factory=dict)
    details: dict[str, DetailChanges] = field(default_factory=dict)
    awaited: dict[str, bool] = field(default_factory=dict)
    sweeps: dict[str, Sweep] = field(default_factory=dict)
    new_sweeps: set[str] = field(default_factory=set)
    extended: dict[str, Sweep] = field(default_factory=dict)  # Each sweep as it was before it got new trials.
    specs: dict[str, JobSpec] = field(default_factory=dict)
    settings: dict[str, object] = field(default_factory=dict)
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
INSERT_JOB = jobs.insert()
_UPDATE_JOB = jobs.update().where(jobs.c.serial == bindparam("which"))


def batches_of(changes: Changes, dialect: str, unsure: set[str]) -> dict[UpdateBase, list[Row]]:
    batches: defaultdict[UpdateBase, list[Row]] = defaultdict(list)
    batches[upsert(dialect, settings)] = [{"key": key, "value": value} for key, value in changes.settings.items()]
    batches[upsert(dialect, specs)] = [
        {"id": name, "body": json.dumps(spec, default=vars)} for name, spec in changes.specs.items()
    ]
    batches[upsert(dialect, sweeps)] = list(map(rows.sweep_row, changes.sweeps.values()))
    batches[INSERT_JOB] = []  # listed now, since rows come before those that refer to them
    for stored, job in changes.jobs.values():
        known = None if job.id in unsure else stored
        if not stored:
            batches[INSERT_JOB].append(rows.new_job_row(job, changes.new[job.id]))
        elif (row := rows.progress_row(job)) != (known and rows.progress_row(known)):
            batches[_UPDATE_JOB].append({"which": job.serial, **row})
        for launch in sorted(job.launches, key=lambda each: each.standing is Standing.LIVE):  # only one may be
            if not known or launch not in known.launches:
                batches[upsert(dialect, launches)].append(rows.launch_row(job, launch))
        for attempt in job.attempts:
            if not known or attempt not in known.attempts:
                batches[upsert(dialect, attempts)].append(rows.attempt_row(job, attempt))
                batches[upsert(dialect, members)] += [rows.member_row(job, attempt, each) for each in attempt.members]
    for job_id, columns in changes.details.items():
        batches[_update_of(tuple(columns))].append({"which": job_id, **columns})
    batches[_update_of(("awaited",))] = [{"which": key, "awaited": value} for key, value in changes.awaited.items()]
    batches[_INSERT_NOTICE] = [{"subject": each, "created_at": time.time(), "tried": []} for each in changes.notices]
    return batches


def encoded(batch: list[Row]) -> list[Row]:
    encode = json.JSONEncoder(check_circular=False).encode
    for name in _JSON_COLUMNS:
        empty = encode(type(batch[0][name])())
        for row in batch:
            row[name] = encode(row[name]) if row[name] else empty
    return batch
