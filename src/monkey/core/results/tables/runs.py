"""The jobs of a table, and each one's values at the chosen step."""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field

from monkey.agent.site.layout import Site
from monkey.core.curves import Curve, in_json, moments, packed
from monkey.core.results.comparison import Comparison, compare
from monkey.core.results.tables.settings import Setting
from monkey.core.store.history import History
from monkey.spec.job.params import command_program
from monkey.spec.sweeps import ranking, template
from monkey.spec.sweeps.plan import Goal
from monkey.spec.views.results import JobRow, ResultView

_FINAL = ("succeeded", *ranking.CUT_SHORT)


@dataclass
class Runs:
    """All that the database has to say of some jobs."""

    compared: Comparison
    site: Site
    attempts: dict[str, list[tuple[str, int]]] = field(default_factory=dict)  # by job: each one's launch and number
    serials: dict[str, int] = field(default_factory=dict)
    swept: dict[str, list[str]] = field(default_factory=dict)  # by sweep: the names of its parameters
    programs: dict[str, str] = field(default_factory=dict)  # by sweep, or by job if it is in none
    altered: set[str] = field(default_factory=set)  # trials that did not run their sweep's command

    @functools.cached_property
    def _has_one_program(self) -> bool:
        return len(set(self.programs.values())) < 2

    def setting(self, job: ResultView) -> Setting:
        """Two scripts are two methods, though no parameter may say so."""
        program = {} if self._has_one_program else {"command": self.programs[job["sweep"] or job["id"]]}
        return Setting({**program, **job["params"]}, None if job["id"] in self.altered else job["sweep"])

    def age(self, job: ResultView) -> int:
        """It sorts the oldest first."""
        return self.serials.get(job["id"], 0)

    def curves(self, job: ResultView, names: Collection[str] = ()) -> dict[str, Curve]:
        attempts = self.attempts.get(job["id"], [])
        paths = [self.site.launch(launch).stream_path(number, 0, "metrics") for launch, number in attempts]
        return packed.read(paths, names, is_final=job["state"] in _FINAL)

    def row(self, job: ResultView, goal: Goal | None, names: Collection[str] = ()) -> JobRow:
        """With a goal of the best value, the metrics are those of that step: these names, or else all."""
        row: JobRow = {**job, "best": None, "last": None, "step": None, "unit": None, "marks": {}}
        if not goal:
            return row
        if goal.best:
            row["metrics"] = {}
        if goal.metric not in job["metrics"]:
            return row
        row["last"] = last = job["metrics"][goal.metric]
        curves = self.curves(job, names and [goal.metric, *names] if goal.best else [goal.metric])
        leader = curves.get(goal.metric)
        index = moments.best_index(leader.values, maximize=goal.maximize) if leader else None
        if leader is None or index is None:
            if not math.isfinite(ranking.number(last)):
                row["metrics"] = {**row["metrics"], goal.metric: last}
            elif goal.best:
                row["marks"][goal.metric] = "lost"
            return row
        step = moments.named_steps(leader)[index]
        row["best"], row["step"], row["unit"] = leader.values[index], whole(step), leader.unit
        for name in filter(curves.__contains__, job["metrics"]) if goal.best else ():
            value, mark = moments.value_at(curves[name], leader, index)
            if value is not None:
                row["metrics"][name] = in_json(value)
            if mark:
                row["marks"][name] = mark
        return row


def gather(history: History, site: Site, results: list[ResultView]) -> Runs:
    runs = Runs(compare(history, results), site)
    for job_id, serial, launch, number in history.attempts_of([job["id"] for job in results]):
        runs.attempts.setdefault(job_id, []).append((launch, number))
        runs.serials[job_id] = serial
    commands: dict[str, list[str]] = {}
    for job in results:
        job_id, sweep_id = job["id"], job["sweep"]
        if sweep_id and sweep_id not in commands and (sweep := history.sweep(sweep_id)):
            commands[sweep_id] = sweep.details.command
            runs.swept[sweep_id] = list(history.details(job_id).point)
            runs.programs[sweep_id] = command_program(sweep.details.command)
        if not sweep_id:
            runs.programs[job_id] = command_program(history.details(job_id).command)
        elif len(runs.attempts.get(job_id, ())) > 1:  # A retry may have given it another command.
            details = history.details(job_id)
            if details.command != template.fill_command(commands[sweep_id], details.point):
                runs.altered.add(job_id)
    return runs


def whole(step: float) -> float:
    return int(step) if step.is_integer() else step
