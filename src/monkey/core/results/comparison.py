"""Jobs side by side: what ranks them, and what a reader must know before believing the winner.

`monkey compare`, `info sweep` and the dashboard all start from here, so that they name the same winner.
"""

import difflib
from collections import defaultdict
from dataclasses import dataclass

from monkey.common.units import plural
from monkey.core.jobs.model import FINAL, State
from monkey.core.jobs.sweep import Sweep
from monkey.core.store.history import History
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Goal
from monkey.spec.views.results import GoalView, ResultView

_NAMED = 12  # metrics, in a message


@dataclass
class Comparison:
    jobs: list[ResultView]
    metrics: list[str]
    goal: Goal | None
    goal_note: str | None  # why there is no goal, or why it is in doubt; moot once the user chooses an order
    code_note: str | None  # given if the jobs ran different code
    warnings: list[str]


def compare(history: History, results: list[ResultView]) -> Comparison:
    """The goal is that of the newest sweep among them that has one."""
    trials: defaultdict[str, list[ResultView]] = defaultdict(list)
    for job in results:
        if job["sweep"]:
            trials[job["sweep"]].append(job)
    found = sorted(filter(None, map(history.sweep, trials)), key=lambda sweep: -sweep.serial)
    planned = list(dict.fromkeys(sweep.plan.goal for sweep in found if sweep.plan.goal))
    names = _metrics(results)
    goal = ranking.choose_goal(planned, names)
    warnings = [said for sweep in found if (said := _one_number(history, sweep, trials[sweep.id]))]
    doubts = [_goal_note(planned, goal, names), _unranked_note(results, goal)]
    return Comparison(results, names, goal, "; ".join(filter(None, doubts)) or None, _code_note(results), warnings)


def goal_view(goal: Goal | None) -> GoalView | None:
    if goal and goal.best:
        return {"metric": goal.metric, "maximize": goal.maximize, "best": True}
    return {"metric": goal.metric, "maximize": goal.maximize} if goal else None


def _metrics(results: list[ResultView]) -> list[str]:
    return list({name: None for job in results for name in job["metrics"]})


def _goal_note(planned: list[Goal], goal: Goal | None, names: list[str]) -> str | None:
    if planned and names and not goal:
        likely = difflib.get_close_matches(planned[0].metric, names, _NAMED, cutoff=0)
        return f"no trial reported `{planned[0].metric}`; they report {', '.join(likely)}" + ", …" * (
            len(names) > _NAMED
        )
    if goal and len({each.among(names) for each in planned}) > 1:
        return f"these sweeps have different goals, and all are ranked by `{goal.metric}`"
    if not goal and (tests := ranking.measures(names)):
        return f"`{tests[0]}` is a test result, and Monkey does not choose by one unless it is asked to"
    return None


def _unranked_note(results: list[ResultView], goal: Goal | None) -> str | None:
    """After a metric is renamed, one old job would otherwise seem to have beaten all the newer ones."""
    judged = [job for job in results if job["state"] == State.SUCCEEDED and job["metrics"]]
    if goal and (lacking := sum(goal.metric not in job["metrics"] for job in judged)):
        return f"the order is by `{goal.metric}`, which {plural(lacking, 'job')} that succeeded did not report"
    return None


def _code_note(results: list[ResultView]) -> str | None:
    examples = {job["snapshot"]: job["id"] for job in results}
    said = []
    if len(examples) > 1:
        pair = " ".join(list(examples.values())[-2:])
        said.append(f"these jobs ran {len(examples)} versions of the code; `monkey diff {pair}` compares two")
    if any(job["earlier_code"] for job in results):
        said.append("code marked + went on from a checkpoint of earlier code")
    return "; ".join(said) or None


def _one_number(history: History, sweep: Sweep, trials: list[ResultView]) -> str | None:
    """Trials that resume from one finished model have nothing left to train, and only report its result."""
    done = [job for job in trials if job["state"] == State.SUCCEEDED]
    if len(done) < 2 or any(job["state"] not in FINAL for job in trials):  # One that was pruned did differ.
        return None
    names = _metrics(done)
    goal = ranking.choose_goal([sweep.plan.goal] if sweep.plan.goal else [], names)
    others = [name for name in names if name not in ranking.COUNTERS and name not in done[0]["params"]]
    judged = [goal.metric] if goal else ranking.measures(names) or others
    values = [{ranking.score(job, name) for job in done} for name in judged]
    if not judged or any(len(each) > 1 or None in each for each in values):
        return None
    if len(trials) < (history.tally(sweep.id).total() if sweep.ended_at else sweep.plan.trials):  # These are only some.
        return None
    return (
        f"every trial of {sweep.id} that succeeded reports the same `{judged[0]}`, {values[0].pop():.15g}; most likely "
        "each loaded a saved model that was left in the project or a `persist` folder, or else the script ignores "
        "the sweep's values"
    )
