"""The questions that the core asks of its database."""

import functools
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import (
    ColumnElement,
    Executable,
    Text,
    and_,
    bindparam,
    case,
    desc,
    false,
    func,
    or_,
    select,
    true,
    type_coerce,
    union_all,
)

from monkey.core.jobs.details import Details
from monkey.core.jobs.model import FINAL, Checkpoint, Job, Outcome, State
from monkey.core.jobs.sweep import Sweep
from monkey.core.store.db import rows
from monkey.core.store.db.line import Line
from monkey.core.store.db.schema import attempts, jobs, launches, members, notices, settings, specs, sweeps
from monkey.spec.job.submission import JobSpec
from monkey.spec.sweeps.plan import is_sweep
from monkey.spec.views.results import ResultView

SHOWN_STATE = case((jobs.c.pruned & (jobs.c.state == State.CANCELLED.value), "pruned"), else_=jobs.c.state).label(
    "shown"
)
_PARTS_OF = [table.select().where(table.c.job.in_(bindparam("serials"))) for table in (launches, attempts, members)]
_DETAILS = select(*jobs.c[rows.DETAILS]).where(jobs.c.id == bindparam("id"))
_STATE = select(jobs.c.state).where(jobs.c.id == bindparam("id"))
_SETTING = select(settings.c.value).where(settings.c.key == bindparam("key"))
_SPEC = select(specs.c.body).where(specs.c.id == bindparam("id"))
_MADE_BY = {
    kind: select(table.c.id).where(table.c.request == bindparam("request"))
    for kind, table in (("job", jobs), ("sweep", sweeps))
}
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


@functools.cache
def _spec_reader() -> TypeAdapter[JobSpec]:
    return TypeAdapter(JobSpec)


def in_groups(values: Sequence[object]) -> Iterator[Sequence[object]]:
    """A statement can have only so many parameters."""
    return (values[start : start + 5000] for start in range(0, len(values), 5000))


def is_for(provider: str) -> ColumnElement[bool]:
    """A job last ran there, or may if it has yet to."""
    may = jobs.c.provider.is_(None) & jobs.c.needs.contains(f"[{json.dumps(provider)},", autoescape=True)
    return (jobs.c.provider == provider) | may


def has_tag(tags: ColumnElement[Any], tag: str) -> ColumnElement[bool]:
    """A tag holds no comma, so the list can be searched as text. LIKE would ignore case in SQLite."""
    text = type_coerce(tags, Text)
    return or_(*(func.replace(text, before + json.dumps(tag), "") != text for before in ("[", ", ")))


class Notice(NamedTuple):
    """That a job or a sweep has ended, for as long as some of its targets have yet to be told."""

    id: int
    subject: str
    created_at: float
    tried: list[int]


class Named(NamedTuple):
    """Enough of a job or a sweep for a user to tell it from another of the same name."""

    id: str
    serial: int
    name: str
    project: str
    created_at: float


class History:
    """What is stored of all jobs and sweeps, finished or not. It only reads, and answers with values.

    It knows nothing of changes that await their commit, so ask the job store about any one job. While PostgreSQL is
    away, each method raises Unreachable.
    """

    def __init__(self, line: Line) -> None:
        self._line = line
        self.spec = functools.lru_cache(64)(self._spec)

    @property
    def name(self) -> str:
        return self._line.name

    @property
    def dialect(self) -> str:
        return self._line.connection.dialect.name

    def is_ours(self) -> bool:
        """False once the core has no database, and should stop."""
        return self._line.is_ours()

    def reader(self) -> "History":
        """Another, on a connection of its own, for a thread."""
        return History(self._line.reader())

    def close(self) -> None:
        self._line.close()

    def read(self, query: Executable, **parameters: object) -> Sequence[Any]:
        """For the store's own modules, since no other may import the schema."""
        return self._line.read(query, parameters)

    def setting(self, key: str) -> Any:
        return next((row.value for row in self.read(_SETTING, key=key)), None)

    def _spec(self, name: str) -> JobSpec:
        ((body,),) = self.read(_SPEC, id=name)
        return _spec_reader().validate_python(json.loads(body))

    def details(self, job_id: str) -> Details:
        return Details(*self.read(_DETAILS, id=job_id)[0])

    def state_of(self, job_id: str) -> State | None:
        return next((State(row.state) for row in self.read(_STATE, id=job_id)), None)

    def id_for_request(self, request: str, kind: Literal["job", "sweep"] = "job") -> str | None:
        return next((row.id for row in self.read(_MADE_BY[kind], request=request)), None)

    def notices(self) -> list[Notice]:
        return [Notice(*row) for row in self.read(select(*notices.c[Notice._fields]))]

    def with_letters(self, letters: str, owner: str | None) -> list[Named]:
        """The newest job or sweep whose id ends so, if there is one."""
        return self._named(jobs.c.letters == letters, sweeps.c.letters == letters, owner, 1)

    def with_name(self, name: str, owner: str | None, limit: int) -> list[Named]:
        """Newest first, and without the trials of a sweep that has the name itself."""
        is_apart = jobs.c.sweep.is_(None) | jobs.c.sweep.not_in(select(sweeps.c.id).where(sweeps.c.name == name))
        return self._named((jobs.c.name == name) & is_apart, sweeps.c.name == name, owner, limit)

    def unfinished_with_name(self, name: str, owner: str | None, limit: int) -> list[Named]:
        is_open = jobs.c.state.not_in([state.value for state in FINAL])
        return self._named((jobs.c.name == name) & is_open, false(), owner, limit)

    def _named(
        self, of_jobs: ColumnElement[bool], of_sweeps: ColumnElement[bool], owner: str | None, limit: int
    ) -> list[Named]:
        queries = [  # The comparison of owners is wrapped, or SQLite may read all of a user's jobs by that index.
            select(*table.c[Named._fields]).where(condition, func.coalesce(table.c.owner == owner, true()))
            if owner
            else select(*table.c[Named._fields]).where(condition)
            for table, condition in ((jobs, of_jobs), (sweeps, of_sweeps))
        ]
        return [Named(*row) for row in self.read(union_all(*queries).order_by(desc("serial")).limit(limit))]

    def recent_names(self) -> set[str]:
        queries = (select(each.c.name).order_by(each.c.serial.desc()).limit(2000) for each in (jobs, sweeps))
        return {name for query in queries for (name,) in self.read(query)}

    def points_of(self, sweep_id: str) -> list[dict[str, str | None]]:
        return [
            row.point for row in self.read(select(jobs.c.point).where(jobs.c.sweep == sweep_id).order_by(jobs.c.trial))
        ]

    def unsuccessful_trials(self, sweep_id: str) -> list[str]:
        """One that was pruned is no failure."""
        return self._ids(jobs.c.sweep == sweep_id, SHOWN_STATE.in_([State.FAILED.value, State.CANCELLED.value]))

    def tags_of_trials(self, sweep_id: str) -> dict[str, list[str]]:
        return dict(self.read(select(jobs.c.id, jobs.c.tags).where(jobs.c.sweep == sweep_id)))

    def sweep(self, sweep_id: str) -> Sweep | None:
        return next(map(rows.read_sweep, self.read(sweeps.select().where(sweeps.c.id == sweep_id))), None)

    def sweeps(
        self,
        *,
        under_way: bool = False,
        owner: str | None = None,
        tags: Iterable[str] = (),
        before: int = 0,
        limit: int | None = None,
    ) -> list[Sweep]:
        """Newest first. `before` is a serial number."""
        conditions: list[ColumnElement[bool]] = [sweeps.c.ended_at.is_(None)] if under_way else []
        conditions += [sweeps.c.owner == owner] if owner else []
        conditions += [has_tag(sweeps.c.tags, tag) for tag in tags]
        conditions += [sweeps.c.serial < before] if before else []
        query = sweeps.select().where(*conditions).order_by(sweeps.c.serial.desc()).limit(limit)
        return list(map(rows.read_sweep, self.read(query)))

    def trials(self, sweep_id: str, *, states: Collection[State] = (), begun: bool = False) -> list[str]:
        """Oldest first."""
        conditions = [jobs.c.state.in_(states)] if states else []
        conditions += [jobs.c.provider.is_not(None)] if begun else []
        return self._ids(jobs.c.sweep == sweep_id, *conditions)[::-1]

    def with_trials(self, ids: Iterable[str]) -> list[str]:
        """The ids of jobs, with each sweep's trials in its place."""
        return list(dict.fromkeys(job for each in ids for job in (self.trials(each) if is_sweep(each) else [each])))

    def last_queued_trial(self, sweep_id: str) -> str | None:
        return next(iter(self._ids(jobs.c.sweep == sweep_id, jobs.c.state == State.QUEUED.value, limit=1)), None)

    def opening_trials(self, sweep_id: str, count: int) -> list[Job]:
        """The first so many, and one that has succeeded."""
        success = self._ids(jobs.c.sweep == sweep_id, jobs.c.state == State.SUCCEEDED.value, limit=1)
        return [
            job for job, _ in self._find(jobs.c.sweep == sweep_id, (jobs.c.trial <= count) | jobs.c.id.in_(success))
        ]

    def sweep_cost(self, sweep_id: str, *, without: Collection[str]) -> float | None:
        """Of all its launches but those named. None if none of them was billed."""
        query = select(func.sum(launches.c.cost)).join(jobs).where(jobs.c.sweep == sweep_id)
        total: float | None = self.read(query.where(launches.c.name.not_in(without)))[0][0]
        return total

    def provider_cost(self, provider: str) -> float:
        return float(self.read(select(func.sum(launches.c.cost)).where(launches.c.provider == provider))[0][0] or 0)

    def last_trial(self, sweep_id: str) -> int:
        return int(self.read(select(func.max(jobs.c.trial)).where(jobs.c.sweep == sweep_id))[0][0] or 0)

    def tally(self, sweep_id: str) -> Counter[str]:
        return Counter(
            dict(self.read(select(SHOWN_STATE, func.count()).where(jobs.c.sweep == sweep_id).group_by("shown")))
        )

    def _results(self, *conditions: ColumnElement[bool]) -> list[ResultView]:
        """Just what a comparison needs, oldest first."""
        query = select(SHOWN_STATE, *jobs.c["id", "name", "params", "metrics", "sweep", "owner", "spec"])
        return [
            {
                "id": job_id,
                "name": name,
                "state": state,
                "params": params,
                "metrics": metrics,
                "sweep": sweep,
                "owner": owner,
                "snapshot": (spec := self.spec(spec_name)).code,
                "earlier_code": spec.earlier_code,
                "code": spec.code[:7] + "+" * bool(spec.earlier_code),
            }
            for state, job_id, name, params, metrics, sweep, owner, spec_name in self.read(
                query.where(*conditions).order_by(jobs.c.serial)
            )
        ]

    def results_of(self, job_ids: list[str]) -> list[ResultView]:
        found = {row["id"]: row for group in in_groups(job_ids) for row in self._results(jobs.c.id.in_(group))}
        return [found[job_id] for job_id in job_ids]

    def results_of_sweep(self, sweep_id: str) -> list[ResultView]:
        return self._results(jobs.c.sweep == sweep_id)

    def attempts_of(self, job_ids: list[str]) -> list[tuple[str, int, str, int]]:
        """The job's id and serial, and the attempt's launch and number. One that succeeded is its job's last."""
        query = select(jobs.c.id, jobs.c.serial, attempts.c.launch, attempts.c.number).join(attempts)
        query = query.order_by(case((attempts.c.outcome == Outcome.SUCCEEDED.value, 1), else_=0), attempts.c.number)
        return [row for group in in_groups(job_ids) for row in self.read(query.where(jobs.c.id.in_(group)))]

    def newest_results(self, project: str | None, owner: str, limit: int) -> tuple[list[ResultView], int]:
        """That many of a user's jobs, or with 0 all, and the rest of their sweeps; and how many that leaves out."""
        own = (jobs.c.project == project, jobs.c.owner == owner)
        recent = select(jobs.c.serial, jobs.c.sweep).where(*own).order_by(jobs.c.serial.desc()).limit(limit or None)
        last = recent.subquery()
        found = self._results(*own, jobs.c.serial.in_(select(last.c.serial)) | jobs.c.sweep.in_(select(last.c.sweep)))
        return found, self.read(select(func.count()).where(*own))[0][0] - len(found)

    def failures_not_awaited(self, owner: str) -> list[str]:
        return self._ids(jobs.c.state == State.FAILED.value, jobs.c.awaited == false(), jobs.c.owner == owner)

    def end_times(self, job_ids: list[str]) -> dict[str, float | None]:
        query = select(jobs.c.id, jobs.c.ended_at)
        return {key: at for group in in_groups(job_ids) for key, at in self.read(query.where(jobs.c.id.in_(group)))}

    def jobs(self, job_ids: list[str]) -> list[tuple[Job, Details]]:
        """In the order given, less those that have been removed."""
        found = {each[0].id: each for group in in_groups(job_ids) for each in self._find(jobs.c.id.in_(group))}
        return [found[job_id] for job_id in job_ids if job_id in found]

    def newest(
        self,
        limit: int | None,
        states: Collection[State] = (),
        providers: Collection[str] = (),
        project: str | None = None,
        owner: str | None = None,
        also: Iterable[ColumnElement[bool]] = (),
    ) -> list[tuple[Job, Details]]:
        """`also` takes what `search.matching` returns."""
        conditions = [*also, jobs.c.state.in_(states)] if states else [*also]
        conditions += [jobs.c.project == project] if project else []
        conditions += [jobs.c.owner == owner] if owner else []
        conditions += [or_(*map(is_for, providers))] if providers else []
        return self._find(*conditions, limit=limit)

    def ids(self) -> list[str]:
        """Of all jobs, newest first."""
        return self._ids()

    def _ids(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[str]:
        query = select(jobs.c.id).where(*conditions).order_by(jobs.c.serial.desc()).limit(limit)
        return [row.id for row in self.read(query)]

    def _find(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[tuple[Job, Details]]:
        """Newest first."""
        query = jobs.select().where(*conditions).order_by(jobs.c.serial.desc()).limit(limit)
        found = self.read(query)
        parts: list[defaultdict[int, list[Any]]] = [defaultdict(list) for _ in _PARTS_OF]
        launched = [row.serial for row in found if row.provider]
        for group in in_groups(launched):
            for part, statement in zip(parts, _PARTS_OF, strict=True):
                for row in self.read(statement, serials=group):
                    part[row.job].append(row)
        return [
            (rows.read_job(row, *(part.get(row.serial, []) for part in parts)), rows.read_details(row)) for row in found
        ]

    def job(self, job_id: str) -> Job | None:
        return next((job for job, _ in self._find(jobs.c.id == job_id)), None)

    def active_jobs(self) -> list[Job]:
        """Oldest first. Most of a long queue has no history, and is read without the columns for one."""
        found = self.read(_ACTIVE)
        others = [row.serial for row in found if not row[-1]]
        whole = {job.serial: job for group in in_groups(others) for job, _ in self._find(jobs.c.serial.in_(group))}
        return [rows.read_new_job(row) if row[-1] else whole[row.serial] for row in found]

    def places_in_use(self) -> set[tuple[str, str]]:
        """Each provider and instance with a launch whose end is not yet known, or with the only copy of an output."""
        away = select(attempts.c.output_provider, attempts.c.output_instance).where(_IS_AWAY, ~attempts.c.output_lost)
        query = (
            select(launches.c.provider, launches.c.instance)
            .join(jobs)
            .where(jobs.c.active == true(), launches.c.standing.in_(["live", "peer", "replaced"]))
        )
        return {(provider, instance) for provider, instance in self.read(query.union(away))}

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
        return self._ids(jobs.c.serial.in_(select(attempts.c.job).where(_IS_AWAY)))

    def jobs_with_results_at(self, provider: str) -> list[str]:
        """Those that left outputs or logs there."""
        with_logs = select(launches.c.job).where(launches.c.provider == provider, launches.c.logs_at_site)
        return self._ids((jobs.c.output_provider == provider) | jobs.c.serial.in_(with_logs))

    def output_sizes(self) -> Counter[str]:
        """By job, over all its attempts."""
        made = select(jobs.c.id, attempts.c.output, attempts.c.output_size).join(attempts)
        sizes: Counter[str] = Counter()
        for job_id, _, size in self.read(made.where(attempts.c.output_size > 0).distinct()):
            sizes[job_id] += size
        return sizes

    def checkpoints(self) -> dict[str, list[Checkpoint]]:
        """Of each job that has any."""
        listed = self.read(select(jobs.c.id, jobs.c.checkpoints).where(jobs.c.checkpoints.cast(Text) != "[]"))
        return {job_id: [Checkpoint(**each) for each in kept] for job_id, kept in listed}

    def launch_names(self) -> set[str]:
        return {row.name for row in self.read(select(launches.c.name))}

    def secrets(self) -> list[str]:
        return self._distinct("private")

    def snapshots(self, *, only_at_home: bool = False) -> list[str]:
        """All that the history names."""
        inputs = [each for name in self._distinct("spec") for each in self.spec(name).snapshots()]
        if only_at_home:
            return [*inputs, *self._distinct("output", jobs.c.output_provider.is_(None)), *self.outputs(at_home=True)]
        return [*inputs, *self._distinct("output"), *self.outputs()]

    def snapshots_for_unfinished(self) -> list[str]:
        """What unfinished jobs and sweeps may yet start with: their inputs, and their own and other jobs' outputs."""
        is_active = jobs.c.active == true()
        named = (select(jobs.c.spec).where(is_active), select(sweeps.c.spec).where(sweeps.c.ended_at.is_(None)))
        found = [self.spec(name) for name in {name for query in named for (name,) in self.read(query.distinct())}]
        sources = list({source.job for spec in found for source in spec.outputs.values()})
        outputs = self._distinct("output", is_active)
        for group in in_groups(sources):
            outputs += self._distinct("output", jobs.c.id.in_(group) | jobs.c.sweep.in_(group))
        return [*(each for spec in found for each in spec.snapshots()), *outputs]

    def counts(self) -> dict[str, int]:
        return dict(self.read(select(jobs.c.state, func.count()).group_by(jobs.c.state)))

    def _distinct(self, column: str, *conditions: ColumnElement[bool]) -> list[str]:
        """Over the jobs that meet the conditions, and over all sweeps if they have the column too."""
        queries = [
            select(jobs.c[column]).where(*conditions),
            *([select(sweeps.c[column])] if column in sweeps.c else []),
        ]
        return list({value for query in queries for (value,) in self.read(query.distinct()) if value is not None})
