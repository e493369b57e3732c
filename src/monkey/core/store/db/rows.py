"""Jobs and sweeps to rows and back."""

import dataclasses
import functools
import json
from typing import Any

from pydantic import TypeAdapter

from monkey.core.jobs.details import Details
from monkey.core.jobs.model import (
    Allocation,
    Attempt,
    Bill,
    Checkpoint,
    Job,
    Launch,
    Member,
    Outcome,
    Output,
    Requirements,
    Standing,
    State,
    Stop,
)
from monkey.core.jobs.sweep import Sweep
from monkey.core.store.text import storable
from monkey.spec.job.cloud import Terms
from monkey.spec.job.config import Resources
from monkey.spec.job.gpu_rules import GpuRules
from monkey.spec.sweeps.plan import Plan

Row = dict[str, Any]


DETAILS = tuple(each.name for each in dataclasses.fields(Details))


def new_job_row(job: Job, details: Details) -> Row:
    return {
        **{name: getattr(details, name) for name in DETAILS},
        **progress_row(job),
        "name": storable(details.name),
        "project": storable(details.project),
        "request": storable(details.request),
        "serial": job.serial,
        "id": job.id,
        "letters": job.id[-3:],
        "max_interruptions": job.max_interruptions,
        "after": job.after,
        "created_at": job.created_at,
        "awaited": False,
        "notifies": job.notifies,
        "sweep": job.sweep,
        "trial": job.trial,
    }


def progress_row(job: Job) -> Row:
    return {
        "needs": needs_text(job.needs),
        "retries": job.retries,
        "timeout": job.timeout,
        "state": job.state.value,
        "active": job.is_active,
        "provider": (last := job.last_launch) and last.grant.provider,
        "reason": storable(job.reason),
        "exit_code": job.exit_code,
        "ended_at": job.ended_at,
        "failures": job.failures,
        "interruptions": job.interruptions,
        "time_used": job.time_used,
        "checkpoint": job.checkpoint,
        "checkpoints": [dataclasses.asdict(each) for each in job.checkpoints],
        "pruned": job.pruned,
        **_output_columns(job.output),
    }


def _output_columns(output: Output | None) -> Row:
    return {
        "output": output and output.snapshot,
        "output_size": output and output.size,
        "output_provider": output and output.provider,
        "output_instance": output and output.instance,
        "output_at_home": output and output.at_home,
        "output_lost": bool(output and output.lost),
    }


def launch_row(job: Job, launch: Launch) -> Row:
    grant = launch.grant
    return {
        "name": launch.name,
        "job": job.serial,
        "attempt": launch.attempt,
        "provider": grant.provider,
        "instance": grant.instance,
        "cpus": grant.cpus,
        "memory": grant.memory,
        "gpus": grant.gpus,
        "site": grant.site,
        "rank": grant.rank,
        "standing": launch.standing.value,
        "stop": launch.stop and launch.stop.value,
        "holds": launch.holds,
        "checkpointed": launch.checkpointed,
        "logs_at_site": launch.logs_at_site,
        "cost": launch.bill and launch.bill.cost,
        "rate": launch.bill and launch.bill.rate,
        "rate_since": launch.bill and launch.bill.since,
        "over_budget": launch.over_budget,
    }


def attempt_row(job: Job, attempt: Attempt) -> Row:
    return {
        "job": job.serial,
        "number": attempt.number,
        "launch": attempt.launch,
        "started_at": attempt.started_at,
        "ended_at": attempt.ended_at,
        "runtime": attempt.runtime,
        "outcome": attempt.outcome and attempt.outcome.value,
        "reason": attempt.reason,
        **_output_columns(attempt.output),
        "folder": attempt.folder,
        "restored_until": attempt.restored_until,
        "started_over": attempt.started_over,
        "downloads": attempt.downloads,
    }


def member_row(job: Job, attempt: Attempt, member: Member) -> Row:
    return {
        "job": job.serial,
        "attempt": attempt.number,
        "rank": member.rank,
        "host": member.host,
        "exit_code": member.exit_code,
        "sizes": member.sizes,
    }


def read_details(row: Any) -> Details:
    return Details(*(getattr(row, name) for name in DETAILS))


def read_job(row: Any, launches: list[Any], attempts: list[Any], members: list[Any]) -> Job:
    needs = read_needs(row.needs)
    return Job(
        id=row.id,
        serial=row.serial,
        needs=needs,
        created_at=row.created_at,
        retries=row.retries,
        max_interruptions=row.max_interruptions,
        timeout=row.timeout,
        after=tuple(row.after),
        state=State(row.state),
        reason=row.reason,
        exit_code=row.exit_code,
        ended_at=row.ended_at,
        failures=row.failures,
        interruptions=row.interruptions,
        time_used=row.time_used,
        checkpoint=row.checkpoint,
        checkpoints=tuple(Checkpoint(**each) for each in row.checkpoints),
        sweep=row.sweep,
        trial=row.trial,
        pruned=row.pruned,
        notifies=row.notifies,
        output=_read_output(row),
        launches=tuple(
            _read_launch(each, needs.owner) for each in sorted(launches, key=lambda each: (len(each.name), each.name))
        ),
        attempts=tuple(_read_attempt(each, members) for each in sorted(attempts, key=lambda each: each.number)),
    )


OF_A_NEW_JOB = (
    "id",
    "serial",
    "needs",
    "created_at",
    "retries",
    "max_interruptions",
    "timeout",
    "sweep",
    "trial",
    "notifies",
)


def read_new_job(row: Any) -> Job:
    job_id, serial, needs, at, retries, most, timeout, sweep, trial, notifies, _ = row
    return Job(
        job_id, serial, read_needs(needs), at, retries, most, timeout, sweep=sweep, trial=trial, notifies=notifies
    )


def _read_launch(row: Any, owner: str) -> Launch:
    grant = Allocation(
        row.provider, row.instance, row.cpus, row.memory, tuple(row.gpus), row.site, rank=row.rank, owner=owner
    )
    stop = row.stop and Stop(row.stop)
    return Launch(
        row.name,
        grant,
        row.attempt,
        Standing(row.standing),
        stop,
        row.holds,
        row.checkpointed,
        row.logs_at_site,
        bill=None if row.cost is None else Bill(row.cost, row.rate, row.rate_since),
        over_budget=row.over_budget,
    )


def _read_attempt(row: Any, members: list[Any]) -> Attempt:
    own = sorted((each for each in members if each.attempt == row.number), key=lambda each: each.rank)
    return Attempt(
        row.number,
        row.launch,
        tuple(Member(each.rank, each.host, each.exit_code, each.sizes) for each in own),
        row.started_at,
        row.ended_at,
        row.runtime,
        row.outcome and Outcome(row.outcome),
        row.reason,
        _read_output(row),
        row.folder,
        row.restored_until,
        row.started_over,
        row.downloads,
    )


def _read_output(row: Any) -> Output | None:
    where = (row.output_provider, row.output_instance, row.output_at_home, row.output_lost)
    return Output(row.output, row.output_size, *where) if row.output else None


@functools.lru_cache(256)
def needs_text(needs: Requirements) -> str:
    """Without the parts that say nothing, since they would be half of a job's row."""
    plain = {key: value for key, value in dataclasses.asdict(needs).items() if value or key not in ("disk", "no_room")}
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
    )


def sweep_row(sweep: Sweep) -> Row:
    own = sweep.details
    return {
        "id": sweep.id,
        "serial": sweep.serial,
        "letters": sweep.id[-3:],
        "request": own.request,
        "owner": own.owner,
        "name": own.name,
        "project": own.project,
        "command": own.command,
        "spec": own.spec,
        "private": own.private,
        "plan": json.dumps(sweep.plan, default=vars),
        "needs": needs_text(sweep.needs),
        "created_at": sweep.created_at,
        "notifies": sweep.notifies,
        "ended_at": sweep.ended_at,
        "halt": sweep.halt,
        "released": sweep.released,
        "announced_hold": sweep.announced_hold,
    }


@functools.cache
def _plan_reader() -> TypeAdapter[Plan]:
    return TypeAdapter(Plan)


def read_sweep(row: Any) -> Sweep:
    return Sweep(
        row.id,
        row.serial,
        _plan_reader().validate_python(json.loads(row.plan)),
        Details(row.name, row.project, row.owner, row.command, row.spec, row.private, row.request),
        read_needs(row.needs),
        row.created_at,
        row.notifies,
        row.ended_at,
        row.halt,
        row.released,
        row.announced_hold,
    )
