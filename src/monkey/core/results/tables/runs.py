"""The jobs of a table, and each one's values at the chosen step."""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field

from monkey.agent.metrics.params.secrecy import is_secret
from monkey.agent.site.layout import Site
from monkey.core.curves import Curve, in_json, moments, packed
from monkey.core.jobs.details import Details
from monkey.core.results.comparison import Comparison, compare
from monkey.core.results.tables.settings import Setting, is_label
from monkey.core.store.history import History
from monkey.spec.job.params import command_params, command_program
from monkey.spec.job.submission import JobSpec
from monkey.spec.results.values import Value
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
    submitted: dict[str, Setting] = field(default_factory=dict)  # by sweep, or by job if it is in none
    altered: set[str] = field(default_factory=set)  # trials that did not run their sweep's command

    @functools.cached_property
    def _differing(self) -> set[str]:
        each = [{**given.params, **given.inputs} for given in self.submitted.values()]
        return {name for name in set().union(*each) if len({values.get(name) for values in each}) > 1}

    def setting(self, job: ResultView) -> Setting:
        """Two scripts are two methods, though no parameter may say so."""
        sweep = None if job["id"] in self.altered else job["sweep"]
        if not self._differing:
            return Setting(job["params"], sweep)
        given = self.submitted[job["sweep"] or job["id"]]
        params, inputs = (
            {name: value for name, value in each.items() if name in self._differing}
            for each in (given.params, given.inputs)
        )
        return Setting({**params, **job["params"]}, sweep, inputs)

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
            runs.submitted[sweep_id] = _submitted(sweep.details, history.spec(sweep.details.spec), runs.swept[sweep_id])
        if not sweep_id:
            details = history.details(job_id)
            runs.submitted[job_id] = _submitted(details, history.spec(details.spec), [])
        elif len(runs.attempts.get(job_id, ())) > 1:  # A retry may have given it another command.
            details = history.details(job_id)
            if details.command != template.fill_command(commands[sweep_id], details.point):
                runs.altered.add(job_id)
    return runs


def _submitted(details: Details, spec: JobSpec, swept: Collection[str]) -> Setting:
    """What a job or a sweep was given that its parameters do not show, such as `--init ours_{seed}.pt`."""
    params: dict[str, Value] = {"command": command_program(details.command)}
    inputs: dict[str, Value] = {f"env.{name}": text for name, text in spec.env.items() if not is_secret(name, text)}
    for name, value in command_params(details.command).items() if swept else ():
        if name not in swept and template.names_in([str(value)]):
            (inputs if is_label(name, [str(value)]) else params)[name] = value
    sources = {
        **{path: snapshot[:7] for path, snapshot in spec.data.items()},
        **{path: url.partition("?")[0] for path, url in spec.downloads.items()},  # The rest may be a signature.
        **{path: f"{each.job}/{each.path}" for path, each in spec.outputs.items()},
        **{path: str(source) for path, source in spec.mounts.items()},
    }
    return Setting(params, None, inputs | {f"data.{path}": source for path, source in sources.items()})


def whole(step: float) -> float:
    return int(step) if step.is_integer() else step
