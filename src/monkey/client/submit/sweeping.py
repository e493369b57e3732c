"""From a command with placeholders and the values for them to an accepted sweep."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, get_args

from monkey.agent import files
from monkey.client.batch.expanded import ARRAY_PARAM
from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.client.submit.flags import words
from monkey.client.submit.options import checked
from monkey.client.submit.submitter import Submitter, as_command
from monkey.common.errors import UsageError
from monkey.spec.job.declaration import declared
from monkey.spec.job.options import RunOptions
from monkey.spec.results.query import parse_goal
from monkey.spec.sweeps import space, template
from monkey.spec.sweeps.options import ExtendKeywords, SweepOptions
from monkey.spec.sweeps.plan import Axis, Goal, Plan, Point, Pruner

if TYPE_CHECKING:
    from monkey.spec.views.dry_runs import SweepDryRunView
    from monkey.spec.views.sweeps import ExtendedSweepView, SweepView


_MOST_SEARCHED = 1000


def plan_sweep(options: SweepOptions, texts: Sequence[str]) -> tuple[Plan, list[Point]]:
    """`texts` are those that placeholders may stand in."""
    listed = options.get("points")
    trials, max_parallel, seed = options.get("trials"), options.get("max_parallel"), options.get("seed")
    if max_parallel is None and options.get("in_job"):  # Each trial gets all that the shell holds.
        max_parallel = 1
    sampler, pruner = options.get("sampler"), options.get("pruner")
    rows, axes, switches = _values(options)
    names, used = [*rows[0], *axes], template.names_in(texts)
    if not names:
        raise UsageError("There is nothing to sweep over. Give -P NAME=VALUES, as in -P lr=0.1,0.01, or --points FILE.")
    if unused := [name for name in names if name not in used]:
        raise UsageError(f"The command does not use {{{unused[0]}}}. Put it where the value should go, or drop it.")
    goal = _goal(options)
    for flag, count in (("--trials", trials), ("--max-parallel", max_parallel)):
        if count is not None and count < 1:
            raise UsageError(f"{flag}: give a count of 1 or more.")
    seed = int.from_bytes(os.urandom(3)) if seed is None else seed
    if not 0 <= seed < 2**32:
        raise UsageError(f"--seed: give a whole number from 0 to {2**32 - 1}.")
    if is_tpe := sampler == "tpe" or (not sampler and goal and trials and not listed):
        if not (goal and trials) or listed:
            raise UsageError("TPE needs --trials and one of --maximize and --minimize, and takes no --points.")
        space.refuse_too_many(trials)
    if is_tpe and trials and trials < space.size_of(axes):
        # With all started at once, no trial would learn from another.
        at_once = max_parallel or min(8, max(2, trials // 5))
        return Plan(trials, axes, switches, goal, pruner, seed, at_once), []
    points = space.choose_points(rows, axes, trials, seed)
    return Plan(len(points), {}, switches, goal, pruner, seed, max_parallel, sampled=axes if trials else {}), points


def _values(options: SweepOptions) -> tuple[list[Point], dict[str, Axis], dict[str, str]]:
    """The listed points, the axes that each of them is crossed with, and the flag of each switch."""
    params = options.get("params", {})
    switches = {
        name: flag for name, each in params.items() if isinstance(each, str) and (flag := space.switch_in(each))
    }
    rows = _rows(options.get("points"), switches)
    axes = {space.check_name(name): _axis(name, values) for name, values in params.items()}
    for name in set(axes) & set(rows[0]):
        if name not in switches:
            raise UsageError(f"`{name}` has values both in -P and in the points. Keep one.")
        del axes[name]
        rows = [{**row, name: space.switch_value(name, row[name])} for row in rows]
    return rows, axes, switches


def _goal(options: SweepOptions) -> Goal | None:
    highest, lowest, pruner = options.get("maximize"), options.get("minimize"), options.get("pruner")
    if highest and lowest:
        raise UsageError("Give one of --maximize and --minimize.")
    if options.get("sampler") not in (None, "tpe", "random") or pruner not in (None, *get_args(Pruner)):
        raise UsageError(f"The samplers are tpe and random, and the pruners {', '.join(get_args(Pruner))}.")
    metric = highest or lowest
    if pruner and not metric:
        raise UsageError("A pruner needs to know what is good. Add --maximize METRIC or --minimize METRIC.")
    return parse_goal(metric, maximize=bool(highest)) if metric else None


def _axis(name: str, values: object) -> Axis:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return space.parse_axis(name, str(values))
    return space.listed(name, map(str, values))


def _rows(
    points: str | os.PathLike[str] | Iterable[Mapping[str, object]] | None, switches: Container[str]
) -> list[Point]:
    if points is None:
        return [{}]
    if isinstance(points, str | os.PathLike):
        from monkey.spec.sweeps.points_file import load_points

        return load_points(os.fspath(points), switches)
    rows = [{space.check_name(name): str(value) for name, value in point.items()} for point in points]
    if not rows or any(row.keys() != rows[0].keys() for row in rows):
        raise UsageError("Give at least one point, and the same names in each.")
    return rows


def _varied(points: list[Point]) -> list[Point]:
    """Enough of them to find the files that the trials name, however large the sweep."""
    if len(points) <= _MOST_SEARCHED:
        return points
    first = {(name, value): point for point in points for name, value in point.items() if not value[:1].isdigit()}
    return [points[0], *first.values()][:_MOST_SEARCHED]


def submit_sweep(command: str | Sequence[object], options: SweepOptions, reporter: Reporter) -> SweepView:
    submitter, plan, points = _prepare(command, options, reporter)
    accepted: SweepView = submitter.send("sweeps", plan=plan, points=points)["sweep"]
    return accepted


def preview_sweep(command: str | Sequence[object], options: SweepOptions, reporter: Reporter) -> SweepDryRunView:
    """What `submit_sweep` would do."""
    submitter, plan, points = _prepare(command, options, reporter)
    argv = submitter.expanded.command
    commands = [template.fill_command(argv, template.replacements(point, plan.switches)) for point in points]
    return {**submitter.dry_run(sweep=True), "trials": plan.trials, "commands": commands}


def extend_sweep(
    client: Client, sweep: str, options: SweepOptions, reporter: Reporter, *, dry_run: bool = False
) -> ExtendedSweepView:
    """It reads no file of the project, since the core has the sweep's own. A core that dies gets the same request."""
    for name in options.keys() - {"params", *ExtendKeywords.__annotations__}:
        flag = next(each for each in declared(RunOptions, SweepOptions)[name].flags if each.startswith("--"))
        raise UsageError(
            f"New trials run as the sweep's others did, so --extend takes no {flag}. "
            "It takes -P, --points, --trials, --budget and --tag."
        )
    rows, axes, _ = _values(options)
    request = {"request": files.unique_name(), "sweep": sweep, "dry_run": dry_run, **checked(options, "budget")}
    more = {"rows": rows, "axes": axes, "trials": options.get("trials")}
    answer = client.post("sweeps/extend", **request, more=more, tags=words(options.get("tags")))
    for note in answer["notes"]:
        reporter.note(note)
    extended: ExtendedSweepView = answer["sweep"]
    return extended


def _prepare(
    command: str | Sequence[object], options: SweepOptions, reporter: Reporter
) -> tuple[Submitter, Plan, list[Point]]:
    if options.get("tty"):
        raise UsageError(
            "A sweep has many trials, and --tty is for one command. "
            "Debug one with `monkey run --tty`, then sweep without it."
        )
    of_a_trial: SweepOptions = {**options, "budget": None}  # The flag is the whole sweep's, and the key is a trial's.
    submitter = Submitter(as_command(command), of_a_trial, reporter)
    argv, spec = submitter.expanded.command, submitter.inputs.spec
    if array := submitter.expanded.array:
        params = {**options.get("params", {}), ARRAY_PARAM: array.indices}
        options = {**options, "params": params, "max_parallel": options.get("max_parallel") or array.at_once}
    if options.get("fresh") is None and (model := submitter.inputs.seeded_model()):
        raise UsageError(
            f"`{model}` looks like a saved model, and every trial would start with it. "
            "Add --fresh to start them with empty `persist` folders, or --no-fresh if that is what you mean."
        )
    of_roles = (word for role in spec.roles for word in role.command)
    plan, points = plan_sweep(options, [*argv, *spec.env.values(), *of_roles])
    plan = replace(plan, **checked(options, "budget"), runs_all=bool(array))
    if any("\0" in value for point in points for value in point.values()):
        raise UsageError("A value holds a NUL byte, which no program can be given.")
    given = plan.space or points[0]
    for name in sorted(template.names_in(argv) - given.keys() - {"resume"}):
        if re.search(rf"(^|[ =])\{{{re.escape(name)}\}}( |$)", " ".join(argv)):  # not Python's f"{x}"
            reporter.note(f"{{{name}}} is given no values, so it stays as it is.")
    for name, axis in plan.space.items():  # a value that cannot be quoted is refused now, not when TPE chooses it
        for value in axis.values:
            template.fill_command(argv, template.replacements({name: value}, plan.switches))
    if stray := template.names_in([*spec.not_code(), *submitter.inputs.copies]) & given.keys():
        raise UsageError(f"{{{min(stray)}}} is not replaced in `persist` or `data`. Each trial has folders of its own.")
    if plan.trials < (options.get("trials") or 0):
        reporter.note(f"There are only {plan.trials} different points, so that is how many trials run.")
    chosen = points or [{name: value} for name, axis in plan.space.items() for value in axis.values]
    submitter.commands = [
        template.fill_command(argv, template.replacements(each, plan.switches)) for each in _varied(chosen)
    ]
    submitter.commands.append(argv)
    return submitter, plan, points
