"""Which trial `--data PATH=best:SWEEP/SUBPATH` means."""

from dataclasses import dataclass

from monkey.agent.metrics.batch import read_lines
from monkey.agent.site.layout import Site
from monkey.agent.site.order_parts import Choice
from monkey.common.errors import MonkeyError
from monkey.core.jobs.model import Job, State
from monkey.core.results import tables
from monkey.core.scheduler.gate import OPENERS
from monkey.core.store.history import History
from monkey.providers.transport.connection import in_thread
from monkey.spec.sweeps import ranking


@dataclass(frozen=True)
class Leader:
    """The best of a sweep's trials that have succeeded so far."""

    trial: str
    metric: str
    score: float  # Higher is better.


def choices_of(site: Site, job: Job) -> dict[str, Choice]:
    """By path. The first attempt that started made them, and they hold for the job's later attempts and its reruns."""
    for attempt in job.attempts:
        for line, _ in read_lines(site.launch(attempt.launch).stream_path(attempt.number, 0, "runtime")):
            if "choices" in line:
                return dict(line["choices"])
    return {}


def settled_for(history: History, site: Site, job: Job) -> dict[str, Choice]:
    """The choices that a launch must keep to. The trials of one sweep all get the same data."""
    fellows = history.opening_trials(job.sweep, OPENERS) if job.sweep else []
    return next(filter(None, (choices_of(site, each) for each in [job, *fellows])), {})


async def leader_of(history: History, site: Site, sweep_id: str) -> Leader:
    """By the goal that `monkey compare` ranks it by. Raises MonkeyError, with the cause, if there is none."""
    runs = tables.gather(history, site, history.results_of_sweep(sweep_id))
    goal, succeeded = runs.compared.goal, [job for job in runs.compared.jobs if job["state"] == State.SUCCEEDED]
    if not succeeded:
        raise MonkeyError(f"no trial of {sweep_id} succeeded; `monkey retry` that sweep, and then this job")
    if goal:
        rows = await in_thread(lambda: [runs.row(job, goal, [goal.metric]) for job in succeeded])
        best = ranking.ranked(rows, goal)[0]
        if (value := ranking.score(best, goal.metric)) is not None:
            return Leader(best["id"], goal.metric, value if goal.maximize else -value)
    why = f"none that succeeded has a finite `{goal.metric}`" if goal else runs.compared.goal_note or "it has no goal"
    raise MonkeyError(
        f"{sweep_id} has no best trial: {why}. Choose one from `monkey compare {sweep_id}`, and give it as job:JOB"
    )
