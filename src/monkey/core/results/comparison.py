"""Jobs side by side: what ranks them, and what a reader must know before believing the winner.

`monkey compare`, `info sweep` and the dashboard all start from here, so that they name the same winner.
"""

import difflib
from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import func, select

from monkey.common.units import plural
from monkey.core.jobs.model import FINAL, State
from monkey.core.store.db.database import Database
from monkey.core.store.db.rows import Row
from monkey.core.store.db.schema import jobs, sweeps
from monkey.core.sweeps.model import Sweep, read_sweep
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Goal

_NAMED = 12  # metrics, in a message


@dataclass
class Comparison:
    jobs: list[Row]  # each with its `snapshot`, its `earlier_code`, and a short `code` that stands for both
    metrics: list[str]
    goal: Goal | None
    goal_note: str | None  # why there is no goal, or why it is in doubt; moot once the user chooses an order
    code_note: str | None  # given if the jobs ran different code
    warnings: list[str]


def compare(db: Database, results: list[Row]) -> Comparison:
    """Of rows as `Database.results` gives them. The goal is that of the newest sweep among them that has one."""
    trials: defaultdict[str, list[Row]] = defaultdict(list)
    for job in results:
        spec = db.spec(job.pop("spec"))
        job.update(
            snapshot=spec.code, earlier_code=spec.earlier_code, code=spec.code[:7] + "+" * bool(spec.earlier_code)
        )
        if job["sweep"]:
            trials[job["sweep"]].append(job)
    stored = db.read(sweeps.select().where(sweeps.c.id.in_(trials)).order_by(sweeps.c.serial.desc()))
    found = [read_sweep(row) for row in stored]
    planned = list(dict.fromkeys(sweep.plan.goal for sweep in found if sweep.plan.goal))
    names = _metrics(results)
    goal = ranking.choose_goal(planned, names)
    warnings = [said for sweep in found if (said := _one_number(db, sweep, trials[sweep.id]))]
    doubts = [_goal_note(planned, goal, names), _unranked_note(results, goal)]
    return Comparison(results, names, goal, "; ".join(filter(None, doubts)) or None, _code_note(results), warnings)


def newest(db: Database, project: str | None, owner: str, limit: int) -> tuple[list[Row], int]:
    """That many of a user's jobs, or with 0 all, and the rest of their sweeps; and how many that leaves out."""
    own = (jobs.c.project == project, jobs.c.owner == owner)
    recent = select(jobs.c.serial, jobs.c.sweep).where(*own).order_by(jobs.c.serial.desc()).limit(limit or None)
    last = recent.subquery()
    found = db.results(*own, jobs.c.serial.in_(select(last.c.serial)) | jobs.c.sweep.in_(select(last.c.sweep)))
    return found, db.read(select(func.count()).where(*own))[0][0] - len(found)


def _metrics(results: list[Row]) -> list[str]:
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


def _unranked_note(results: list[Row], goal: Goal | None) -> str | None:
    """After a metric is renamed, one old job would otherwise seem to have beaten all the newer ones."""
    judged = [job for job in results if job["state"] == State.SUCCEEDED and job["metrics"]]
    if goal and (lacking := sum(goal.metric not in job["metrics"] for job in judged)):
        return f"the order is by `{goal.metric}`, which {plural(lacking, 'job')} that succeeded did not report"
    return None


def _code_note(results: list[Row]) -> str | None:
    examples = {job["snapshot"]: job["id"] for job in results}
    said = []
    if len(examples) > 1:
        pair = " ".join(list(examples.values())[-2:])
        said.append(f"these jobs ran {len(examples)} versions of the code; `monkey diff {pair}` compares two")
    if any(job["earlier_code"] for job in results):
        said.append("code marked + went on from a checkpoint of earlier code")
    return "; ".join(said) or None


def _one_number(db: Database, sweep: Sweep, trials: list[Row]) -> str | None:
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
    if len(trials) < (db.tally(sweep.id).total() if sweep.ended_at else sweep.plan.trials):  # These are only some.
        return None
    return (
        f"every trial of {sweep.id} that succeeded reports the same `{judged[0]}`, {values[0].pop():.15g}; most likely "
        "each loaded a saved model that was left in the project or a `persist` folder, or else the script ignores "
        "the sweep's values"
    )
