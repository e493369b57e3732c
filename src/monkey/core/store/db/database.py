"""Every query the core makes."""

import contextlib
import functools
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Executable, Text, and_, bindparam, case, func, select, true, union_all

from monkey.core.jobs.model import Job, State
from monkey.core.store.db import rows
from monkey.core.store.db.changes import Changes, write
from monkey.core.store.db.line import Line
from monkey.core.store.db.rows import Details, Row
from monkey.core.store.db.schema import attempts, jobs, launches, members, settings, specs, sweeps
from monkey.spec.job.submission import JobSpec

_RECENT = 1000
SHOWN_STATE = case((jobs.c.pruned & (jobs.c.state == State.CANCELLED.value), "pruned"), else_=jobs.c.state).label(
    "shown"
)
_PARTS_OF = [table.select().where(table.c.job.in_(bindparam("serials"))) for table in (launches, attempts, members)]
_JOB_BY_ID = jobs.select().where(jobs.c.id == bindparam("id"))
_IS_NEW = and_(
    jobs.c.state == State.QUEUED.value,
    jobs.c.provider.is_(None),
    jobs.c.reason.is_(None),
    jobs.c.checkpoint.is_(None),
    jobs.c.after.cast(Text) == "[]",
)
_ACTIVE = (
    select(*(jobs.c[name] for name in rows.OF_A_NEW_JOB), _IS_NEW)
    .where(jobs.c.active == true())
    .order_by(jobs.c.serial)
)
_IS_AWAY = attempts.c.output_provider.is_not(None) & attempts.c.output_at_home.is_distinct_from(attempts.c.output)
_ID_BY_REQUEST = select(jobs.c.id).where(jobs.c.request == bindparam("request"))


@functools.cache
def _spec_reader() -> TypeAdapter[JobSpec]:
    return TypeAdapter(JobSpec)


class Database:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.spec = functools.lru_cache(64)(self._spec)
        self._recent: dict[str, Details] = {}  # of the newest jobs, which are asked for again at once

    def close(self) -> None:
        self.line.close()

    def writing(self) -> contextlib.AbstractContextManager[Connection]:
        return self.line.writing()

    def read(self, query: Executable, **parameters: Any) -> Sequence[Any]:
        return self.line.read(query, parameters)

    def write(self, changes: Changes) -> None:
        write(self.line, changes)
        if len(self._recent) > _RECENT:
            self._recent = {}
        self._recent.update(itertools.islice(changes.new.items(), _RECENT))
        for job_id in changes.columns:
            self._recent.pop(job_id, None)

    def setting(self, key: str) -> Any:
        return next((row.value for row in self.read(settings.select().where(settings.c.key == key))), None)

    def _spec(self, name: str) -> JobSpec:
        ((body,),) = self.read(select(specs.c.body).where(specs.c.id == name))
        return _spec_reader().validate_python(json.loads(body))

    def details(self, job_id: str) -> Details:
        return self._recent.get(job_id) or rows.read_details(self.read(_JOB_BY_ID, id=job_id)[0])

    def state_of(self, job_id: str) -> State | None:
        return next((State(row.state) for row in self.read(_JOB_BY_ID, id=job_id)), None)

    def id_for_request(self, request: str) -> str | None:
        return next((row.id for row in self.read(_ID_BY_REQUEST, request=request)), None)

    def newest_with_letters(self, letters: str, owner: str | None = None) -> str | None:
        """That owner's, if they have one."""
        queries = [
            select(each.c.serial, each.c.id, each.c.owner).where(each.c.letters == letters) for each in (jobs, sweeps)
        ]
        found = self.read(union_all(*queries))
        return max(found, key=lambda row: (row.owner == owner, row.serial)).id if found else None

    def has_sweep(self, sweep_id: str) -> bool:
        return bool(self.read(select(sweeps.c.id).where(sweeps.c.id == sweep_id)))

    def last_trial(self, sweep_id: str) -> int:
        return int(self.read(select(func.max(jobs.c.trial)).where(jobs.c.sweep == sweep_id))[0][0] or 0)

    def tally(self, sweep_id: str) -> Counter[str]:
        return Counter(
            dict(self.read(select(SHOWN_STATE, func.count()).where(jobs.c.sweep == sweep_id).group_by("shown")))
        )

    def results(self, *conditions: ColumnElement[bool]) -> list[Row]:
        """Just what a comparison needs, oldest first."""
        columns = (
            jobs.c.id,
            jobs.c.name,
            SHOWN_STATE,
            jobs.c.params,
            jobs.c.metrics,
            *jobs.c["sweep", "owner", "spec"],
        )
        found = self.read(select(*columns).where(*conditions).order_by(jobs.c.serial))
        keys = ("id", "name", "state", "params", "metrics", "sweep", "owner", "spec")
        return [dict(zip(keys, row, strict=True)) for row in found]

    def results_of(self, job_ids: list[str]) -> list[Row]:
        groups = (job_ids[start : start + 5000] for start in range(0, len(job_ids), 5000))
        found = {row["id"]: row for group in groups for row in self.results(jobs.c.id.in_(group))}
        return [found[job_id] for job_id in job_ids]

    def ids(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[str]:
        query = select(jobs.c.id).where(*conditions).order_by(jobs.c.serial.desc()).limit(limit)
        return [row.id for row in self.read(query)]

    def find(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[tuple[Job, Details]]:
        """Newest first."""
        query = jobs.select().where(*conditions).order_by(jobs.c.serial.desc()).limit(limit)
        found = self.read(query)
        parts: list[defaultdict[int, list[Any]]] = [defaultdict(list) for _ in _PARTS_OF]
        launched = [row.serial for row in found if row.provider]
        for start in range(0, len(launched), 5000):
            for part, statement in zip(parts, _PARTS_OF, strict=True):
                for row in self.read(statement, serials=launched[start : start + 5000]):
                    part[row.job].append(row)
        return [
            (rows.read_job(row, *(part.get(row.serial, []) for part in parts)), rows.read_details(row)) for row in found
        ]

    def job(self, job_id: str) -> Job | None:
        return next((job for job, _ in self.find(jobs.c.id == job_id)), None)

    def active_jobs(self) -> list[Job]:
        """Oldest first. Most of a long queue has no history, and is read without the columns for one."""
        found = self.read(_ACTIVE)
        others = [row.serial for row in found if not row[-1]]
        whole = {
            job.serial: job
            for start in range(0, len(others), 5000)
            for job, _ in self.find(jobs.c.serial.in_(others[start : start + 5000]))
        }
        return [rows.read_new_job(row) if row[-1] else whole[row.serial] for row in found]

    def places_in_use(self) -> set[tuple[str, str]]:
        query = (
            select(launches.c.provider, launches.c.instance)
            .join(jobs)
            .where(jobs.c.active == true(), launches.c.standing.in_(["live", "peer", "replaced"]))
        )
        return {(row.provider, row.instance) for row in self.read(query)}

    def left_at_sites(self) -> set[str]:
        is_there = launches.c.logs_at_site | launches.c.name.in_(select(attempts.c.launch).where(_IS_AWAY))
        return {row.name for row in self.read(select(launches.c.name).where(is_there))}

    def outputs(self, *, at_home: bool | None = None) -> list[str]:
        """The snapshots of all attempts' outputs, or only of what is at home of them, or of those that are not."""
        where = [] if at_home is None else [~_IS_AWAY if at_home else _IS_AWAY]
        queries = [
            select(attempts.c.output).where(*where),
            *[select(attempts.c.output_at_home)] * (at_home is not False),
        ]
        return list({snapshot for query in queries for (snapshot,) in self.read(query.distinct()) if snapshot})

    def jobs_with_outputs_away(self) -> list[str]:
        return self.ids(jobs.c.serial.in_(select(attempts.c.job).where(_IS_AWAY)))

    def snapshots(self) -> list[str]:
        """All that the history names."""
        inputs = [each for name in self.distinct("spec") for each in self.spec(name).snapshots()]
        return [*inputs, *self.distinct("output"), *self.outputs()]

    def snapshots_for_unfinished(self) -> list[str]:
        """What unfinished jobs and sweeps may yet start with: their inputs, and their own and other jobs' outputs."""
        is_active = jobs.c.active == true()
        named = (select(jobs.c.spec).where(is_active), select(sweeps.c.spec).where(sweeps.c.ended_at.is_(None)))
        found = [self.spec(name) for name in {name for query in named for (name,) in self.read(query.distinct())}]
        sources = list({source.job for spec in found for source in spec.outputs.values()})
        outputs = self.distinct("output", is_active)
        for start in range(0, len(sources), 5000):
            outputs += self.distinct("output", jobs.c.id.in_(sources[start : start + 5000]))
        return [*(each for spec in found for each in spec.snapshots()), *outputs]

    def counts(self) -> dict[str, int]:
        return dict(self.read(select(jobs.c.state, func.count()).group_by(jobs.c.state)))

    def distinct(self, column: str, *conditions: ColumnElement[bool]) -> list[str]:
        """Over the jobs that meet the conditions, and over all sweeps if they have the column too."""
        queries = [
            select(jobs.c[column]).where(*conditions),
            *([select(sweeps.c[column])] if column in sweeps.c else []),
        ]
        return list({value for query in queries for (value,) in self.read(query.distinct()) if value is not None})

    def delete(self, ids: Iterable[str]) -> None:
        """Of jobs and of sweeps."""
        if batch := [{"which": each} for each in ids]:
            with self.writing() as connection:
                for table in (jobs, sweeps):
                    connection.execute(table.delete().where(table.c.id == bindparam("which")), batch)
                connection.execute(specs.delete().where(*(specs.c.id.not_in(select(t.c.spec)) for t in (jobs, sweeps))))
