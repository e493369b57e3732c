"""A sweep's stored state, and the trials that it makes."""

import functools
import time
from collections import Counter
from dataclasses import dataclass, replace

from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Job, Requirements, State
from monkey.spec.job.params import command_params
from monkey.spec.job.submission import JobSpec
from monkey.spec.sweeps import template
from monkey.spec.sweeps.plan import Plan, Point
from monkey.spec.views.jobs import Params


@dataclass(frozen=True)
class Sweep:
    """Many jobs as one object. It is under way until `ended_at` is set, and changes only through the job store."""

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
    def _fixed_params(self) -> Params:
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
            tags=own.tags,
        )
        needs, rules = self.needs, self.needs.gpu_rules
        if rules.env_bound:
            needs = replace(needs, gpu_rules=replace(rules, env_bound=template.fill(rules.env_bound, values)))
        return Job.of(spec, job_id, serial, needs, time.time(), sweep=self.id, trial=number), details

    def final_state(self, tally: Counter[str]) -> State:
        """Given how many trials are in each state. A pruned trial is no failure."""
        if self.halt == "cancelled" and (tally[State.CANCELLED] or tally.total() < self.plan.trials):
            return State.CANCELLED
        return State.FAILED if tally[State.FAILED] else State.CANCELLED if tally[State.CANCELLED] else State.SUCCEEDED
