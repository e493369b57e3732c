"""From jobs and a query to a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from monkey.agent.metrics.names import SPLITS, meaning, stand_in_for
from monkey.common.errors import UsageError
from monkey.core.results.comparison import goal_view
from monkey.core.results.tables import notes
from monkey.core.results.tables.groups import counted_in, group
from monkey.core.results.tables.runs import Runs
from monkey.core.results.tables.settings import Setting, key_of, partition
from monkey.spec.results.query import Query, parse_at, unknown
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Goal
from monkey.spec.views.results import GroupRow, JobRow, ResultView, TableView

Row = TypeVar("Row", JobRow, GroupRow)


def tabulate(runs: Runs, query: Query) -> TableView:
    compared = runs.compared
    names, params = compared.metrics, list({name: None for job in compared.jobs for name in job["params"]})
    query = _checked(query, names, params) if compared.jobs else query
    goal, order = _goals(compared.goal, query, names)
    if query.best_over and names and not goal:
        raise UsageError("--best-over needs to know what is good. Add --at max:NAME or --at min:NAME.")
    metrics = [name for name in query.metrics if name in names or name not in params]
    if not query.metrics:
        metrics = [name for name in names if not _echoes_a_parameter(name, compared.jobs)]
        metrics.sort(key=lambda name: name != (order.metric if order else None))
    needed = list(dict.fromkeys([*metrics, *(each.metric for each in (goal, order) if each)]))
    jobs = [runs.row(job, goal, needed if query.mean_over else ()) for job in compared.jobs]

    said = [*compared.warnings, compared.code_note]
    if compared.goal_note and not query.sort and query.at in (None, "last"):
        said.append(f"{compared.goal_note}. {'' if goal else 'They are not ranked. '}--sort NAME chooses the order")
    groups: list[GroupRow] = []
    if query.mean_over:
        found = partition(list(map(runs.setting, jobs)), query.mean_over, runs.swept)
        members = [sorted((jobs[n] for n in part), key=runs.age) for _, part in found.parts]
        groups = [
            group(shared, each, query.mean_over, goal, needed)
            for (shared, _), each in zip(found.parts, members, strict=True)
        ]
        said += notes.on_groups(groups, jobs, found.followers, query.mean_over, goal)
        said += [notes.on_inputs(found.mixed), notes.on_winners(groups, goal)]
        settings = [
            Setting(row["params"], runs.setting(each[0]).sweep) for row, each in zip(groups, members, strict=True)
        ]
        groups = _ordered(_best_over(groups, settings, runs, query, goal, said), order, query)
        said += notes.on_means(groups, metrics)
        shown = {job for row in groups for job in counted_in(row)}
        marks = notes.on_marks([job for job in jobs if job["id"] in shown], metrics, goal)
        jobs = []
    else:
        said.append(notes.on_winners(jobs, goal))
        jobs = _ordered(_best_over(jobs, list(map(runs.setting, jobs)), runs, query, goal, said), order, query)
        marks = notes.on_marks(jobs, metrics, goal)
    rows: Sequence[JobRow | GroupRow] = groups or jobs
    return {
        "jobs": jobs,
        "groups": groups,
        "params": _columns(rows, query.best_over),
        "metrics": metrics,
        "goal": goal_view(goal),
        "order": goal_view(order),
        "maximize": _directions(metrics, [compared.goal, goal]),
        "mixed_code": bool(compared.code_note),
        "notes": list(filter(None, said)),
        "mark_notes": list(marks),
    }


def _checked(query: Query, names: list[str], params: list[str]) -> Query:
    """With each name as the jobs have it."""

    def column(name: str) -> str:
        if name in names or name.removeprefix("params.") in params or name in params or not names:
            return name
        if (found := stand_in_for(name, names)) not in names:
            raise unknown(name, "metrics", names, also=params)
        return found

    return replace(
        query,
        mean_over=[parameter(name, params) for name in query.mean_over],
        best_over=[parameter(name, params) for name in query.best_over],
        metrics=list(dict.fromkeys(map(column, query.metrics))),
        sort=query.sort and column(query.sort),
    )


def parameter(name: str, params: Sequence[str]) -> str:
    for each in (name, name.removeprefix("params."), name.replace("_", "-"), name.replace("-", "_")):
        if each in params:
            return each
    raise unknown(name, "parameters", params)


def _goals(planned: Goal | None, query: Query, names: list[str]) -> tuple[Goal | None, Goal | None]:
    """What chooses steps and winners, and what orders the rows. So --sort can never choose by a test result."""
    if both := set(query.mean_over) & set(query.best_over):
        raise UsageError(f"`{both.pop()}` is given to both --mean-over and --best-over. Leave it out of one.")
    goal = planned
    if query.at and (goal := parse_at(query.at)):
        goal = goal.among(names)
        if names and goal.metric not in names:
            raise unknown(goal.metric, "metrics", names)
    elif query.at:
        goal = planned and replace(planned, best=False)
    if not query.sort or (goal and goal.metric == query.sort):
        return goal, goal
    if planned and planned.metric == query.sort:
        return goal, planned
    if query.sort not in names:
        return goal, None
    guessed = ranking.goal_for(query.sort).maximize
    return goal, Goal(query.sort, _directions([query.sort], [planned, goal]).get(query.sort, guessed))


def _best_over(
    rows: list[Row], settings: list[Setting], runs: Runs, query: Query, goal: Goal | None, said: list[str | None]
) -> list[Row]:
    if not (query.best_over and goal):
        return rows
    swept = {sweep: [name for name in names if name not in query.mean_over] for sweep, names in runs.swept.items()}
    found = partition(settings, query.best_over, swept)
    standing = _standing(goal)
    families = [sorted((rows[n] for n in part), key=standing) for _, part in found.parts]
    tied = [each[0] for each in families if len(each) > 1 and standing(each[0]) == standing(each[1])]
    said.append(notes.on_inputs(found.mixed))
    said += notes.on_choices(families, tied, query.best_over, goal)
    return [family[0] for family in families]


def _standing(goal: Goal) -> Callable[[JobRow | GroupRow], tuple[int, float]]:
    def key(row: JobRow | GroupRow) -> tuple[int, float]:
        if "id" in row:
            return ranking.standing(row, goal)
        mean = row["metrics"][goal.metric]["mean"]
        return (1, 0) if mean is None else (0, -mean if goal.maximize else mean)

    return key


def _ordered(rows: list[Row], order: Goal | None, query: Query) -> list[Row]:
    if order:
        return sorted(rows, key=_standing(replace(order, maximize=order.maximize != query.reverse)))
    if name := query.sort:
        name = name if any(name in row["params"] for row in rows) else name.removeprefix("params.")
        return ranking.by_parameter(rows, name, descending=query.reverse)
    return rows[::-1] if query.reverse else rows


def _columns(rows: Sequence[JobRow | GroupRow], chosen: Sequence[str]) -> list[str]:
    """The parameters that tell the rows apart, and then those that were chosen. A single row shows all of its own."""
    names = dict.fromkeys(name for row in rows for name in row["params"] if name not in chosen)
    varying = [name for name in names if len({key_of(row["params"], [name]) for row in rows}) > 1 or len(rows) == 1]
    return [*varying, *chosen]


def _directions(metrics: list[str], goals: list[Goal | None]) -> dict[str, bool]:
    """Only of those for which a goal or the name says which way is better. `test_r2` goes as `val_r2` does."""
    known = {name: ranking.goal_for(name).maximize for name in ranking.measures(metrics)}
    splits = set(SPLITS.values())
    for goal in filter(None, goals):
        measure = meaning(goal.metric) - splits
        known |= {name: goal.maximize for name in metrics if meaning(name) - splits == measure}
    return known | {goal.metric: goal.maximize for goal in goals if goal}


def _echoes_a_parameter(name: str, jobs: list[ResultView]) -> bool:
    """Scripts often print their settings, as in `lr=0.1`."""
    dashed = name.replace("_", "-")
    having = (job for job in jobs if name in job["metrics"])
    return all(
        ranking.number(job["params"].get(name, job["params"].get(dashed))) == job["metrics"][name] for job in having
    )
