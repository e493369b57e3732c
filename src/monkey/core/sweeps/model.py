"""A sweep's stored state, and the trials that it makes."""

import functools
import json
import time
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from monkey.core.jobs.model import Job, Requirements
from monkey.core.store.db import rows
from monkey.core.store.db.rows import Details
from monkey.spec.job.params import command_params
from monkey.spec.job.submission import JobSpec
from monkey.spec.sweeps import template
from monkey.spec.sweeps.plan import Plan, Point


@dataclass
class Sweep:
    id: str
    serial: int
    plan: Plan
    details: Details  # its command has the placeholders
    needs: Requirements
    created_at: float
    notifies: bool = False
    ended_at: float | None = None
    halt: str | None = None  # `paused` or `cancelled`: it makes no more trials
    released: bool = False
    announced_hold: bool = False

    @functools.cached_property
    def _fixed_params(self) -> dict[str, Any]:
        found = command_params(self.details.command)
        return {name: value for name, value in found.items() if not template.names_in([str(value)])}

    def trial(self, job_id: str, serial: int, number: int, point: Point, spec: JobSpec) -> tuple[Job, Details]:
        own, switches = self.details, self.plan.switches
        values = template.replacements(point, switches)
        params = {name: value == "true" if name in switches else value for name, value in point.items()}
        details = Details(
            template.fill(own.name, values),
            own.project,
            own.owner,
            template.fill_command(own.command, values),
            own.spec,
            own.private,
            params={**self._fixed_params, **params},
            point=values,
        )
        needs, rules = self.needs, self.needs.gpu_rules
        if rules.env_bound:
            needs = replace(needs, gpu_rules=replace(rules, env_bound=template.fill(rules.env_bound, values)))
        return Job.of(spec, job_id, serial, needs, time.time(), sweep=self.id, trial=number), details

    def row(self) -> rows.Row:
        own = self.details
        return {
            "id": self.id,
            "serial": self.serial,
            "letters": self.id[-3:],
            "request": own.request,
            "owner": own.owner,
            "name": own.name,
            "project": own.project,
            "command": own.command,
            "spec": own.spec,
            "private": own.private,
            "plan": json.dumps(self.plan, default=vars),
            "needs": rows.needs_text(self.needs),
            "created_at": self.created_at,
            "notifies": self.notifies,
            "ended_at": self.ended_at,
            "halt": self.halt,
            "released": self.released,
            "announced_hold": self.announced_hold,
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
        rows.read_needs(row.needs),
        row.created_at,
        row.notifies,
        row.ended_at,
        row.halt,
        row.released,
        row.announced_hold,
    )
