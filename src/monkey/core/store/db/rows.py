"""Jobs and sweeps to rows and back. A field that has a column of its name needs no line here."""

import dataclasses
import functools
import json
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Table

from monkey.core.jobs import model
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Allocation, Attempt, Job, Launch, Member, Output, Requirements
from monkey.core.jobs.sweep import Sweep
from monkey.core.store.db import schema
from monkey.core.store.text import storable
from monkey.spec.job.cloud import Terms
from monkey.spec.job.config import Resources
from monkey.spec.job.gpu_rules import GpuRules
from monkey.spec.sweeps.plan import Plan

Row = dict[str, Any]


def _shared(kind: Any, table: Table, *but: str) -> tuple[str, ...]:
    return tuple(each.name for each in dataclasses.fields(kind) if each.name in table.c and each.name not in but)


def _values(source: object, names: Iterable[str], **converted: object) -> Row:
    return {name: getattr(source, name) for name in names} | converted


DETAILS = _shared(Details, schema.jobs)
_FIXED = ("id", "serial", "max_interruptions", "created_at", "notifies", "sweep", "trial")
_PROGRESS = _shared(Job, schema.jobs, *_FIXED, "after", "output")
OF_A_NEW_JOB = (*_FIXED, "needs", "retries", "timeout")
_LAUNCH, _ALLOCATION = _shared(Launch, schema.launches), _shared(Allocation, schema.launches)
_ATTEMPT, _MEMBER = _shared(Attempt, schema.attempts, "output"), _shared(Member, schema.members)
_SWEEP, _SWEEP_DETAILS = _shared(Sweep, schema.sweeps), _shared(Details, schema.sweeps)
_OUTPUT = {each.name: f"output_{each.name}" for each in dataclasses.fields(Output)} | {"snapshot": "output"}
_NO_OUTPUT = dict.fromkeys(_OUTPUT.values()) | {"output_lost": False}


def new_job_row(job: Job, details: Details) -> Row:
    texts = {name: storable(getattr(details, name)) for name in ("name", "project", "request")}
    fixed = _values(job, _FIXED, after=job.after, letters=job.id[-3:], awaited=False)
    return _values(details, DETAILS, **texts) | fixed | progress_row(job)


def progress_row(job: Job) -> Row:
    return _output_columns(job.output) | _values(
        job,
        _PROGRESS,
        needs=needs_text(job.needs),
        state=job.state.value,
        active=job.is_active,
        provider=(last := job.last_launch) and last.allocation.provider,
        reason=storable(job.reason),
        checkpoints=[dataclasses.asdict(each) for each in job.checkpoints],
    )


def _output_columns(output: Output | None) -> Row:
    return {column: getattr(output, name) for name, column in _OUTPUT.items()} if output else _NO_OUTPUT


def launch_row(job: Job, launch: Launch) -> Row:
    bill, stop = launch.bill, launch.stop and launch.stop.value
    billed = {"cost": bill and bill.cost, "rate": bill and bill.rate, "rate_since": bill and bill.since}
    own = _values(launch, _LAUNCH, job=job.serial, standing=launch.standing.value, stop=stop)
    return own | _values(launch.allocation, _ALLOCATION) | billed


def attempt_row(job: Job, attempt: Attempt) -> Row:
    outcome = attempt.outcome and attempt.outcome.value
    return _values(attempt, _ATTEMPT, job=job.serial, outcome=outcome) | _output_columns(attempt.output)


def member_row(job: Job, attempt: Attempt, member: Member) -> Row:
    return _values(member, _MEMBER, job=job.serial, attempt=attempt.number)


def sweep_row(sweep: Sweep) -> Row:
    plan, needs = json.dumps(sweep.plan, default=vars), needs_text(sweep.needs)
    return _values(sweep, _SWEEP, letters=sweep.id[-3:], plan=plan, needs=needs) | _values(
        sweep.details, _SWEEP_DETAILS
    )


def read_details(row: Any) -> Details:
    return Details(**_values(row, DETAILS))


def read_job(row: Any, launches: list[Any], attempts: list[Any], members: list[Any]) -> Job:
    needs, in_order = read_needs(row.needs), sorted(launches, key=lambda each: (len(each.name), each.name))
    values = _values(
        row,
        (*_FIXED, *_PROGRESS),
        needs=needs,
        after=tuple(row.after),
        after_any=tuple(row.after_any),
        state=model.State(row.state),
        checkpoints=tuple(model.Checkpoint(**each) for each in row.checkpoints),
        output=_read_output(row),
        launches=tuple(_read_launch(each, needs.owner) for each in in_order),
        attempts=tuple(_read_attempt(each, members) for each in sorted(attempts, key=lambda each: each.number)),
    )
    return Job(**values)


def read_new_job(row: Any) -> Job:
    job_id, serial, most, at, notifies, sweep, trial, needs, retries, timeout, _ = row
    return Job(
        job_id, serial, read_needs(needs), at, retries, most, timeout, sweep=sweep, trial=trial, notifies=notifies
    )


def _read_launch(row: Any, owner: str) -> Launch:
    allocation = Allocation(**_values(row, _ALLOCATION, gpus=tuple(row.gpus), owner=owner))
    standing, stop = model.Standing(row.standing), row.stop and model.Stop(row.stop)
    bill = None if row.cost is None else model.Bill(row.cost, row.rate, row.rate_since)
    return Launch(**_values(row, _LAUNCH, allocation=allocation, standing=standing, stop=stop, bill=bill))


def _read_attempt(row: Any, members: list[Any]) -> Attempt:
    own = sorted((each for each in members if each.attempt == row.number), key=lambda each: each.rank)
    found, outcome = tuple(Member(**_values(each, _MEMBER)) for each in own), row.outcome and model.Outcome(row.outcome)
    return Attempt(**_values(row, _ATTEMPT, members=found, outcome=outcome, output=_read_output(row)))


def _read_output(row: Any) -> Output | None:
    return Output(**{name: getattr(row, column) for name, column in _OUTPUT.items()}) if row.output else None


@functools.cache
def _plan_reader() -> TypeAdapter[Plan]:
    return TypeAdapter(Plan)


def read_sweep(row: Any) -> Sweep:
    plan, details = _plan_reader().validate_python(json.loads(row.plan)), Details(**_values(row, _SWEEP_DETAILS))
    return Sweep(**_values(row, _SWEEP, plan=plan, details=details, needs=read_needs(row.needs)))


@functools.lru_cache(256)
def needs_text(needs: Requirements) -> str:
    """Without the parts that say nothing, since they would be half of a job's row."""
    seldom = ("disk", "no_room", "is_shell", "within")
    plain = {key: value for key, value in dataclasses.asdict(needs).items() if value or key not in seldom}
    if needs.gpu_rules == GpuRules():
        del plain["gpu_rules"]
    if needs.allocation == 1 and not needs.runs_once:
        del plain["allocation"], plain["runs_once"]
    return json.dumps({**plain, "terms": None} if needs.terms == Terms() else plain)


@functools.lru_cache(256)
def read_needs(text: str) -> Requirements:
    needs = json.loads(text)
    places, unfit = (tuple(map(tuple, needs[key])) for key in ("places", "unfit"))
    roles = tuple(Resources(**each) for each in needs["roles"])
    return Requirements(
        places,
        Resources(**needs["resources"]),
        needs["priority"],
        unfit,
        Terms.from_json(needs["terms"]) if needs["terms"] else Terms(),
        roles,
        owner=needs["owner"],
        gpu_rules=GpuRules(**needs.get("gpu_rules") or {}),
        disk=needs.get("disk", 0),
        no_room=tuple(needs.get("no_room", ())),
        allocation=needs.get("allocation", 1),
        runs_once=needs.get("runs_once", False),
        is_shell=needs.get("is_shell", False),
        within=needs.get("within"),
    )
