"""From the runs' results to the study's figures, which the report draws and `--json` prints."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypedDict

from monkey.spec.views.jobs import JobView, Params
from monkey.spec.views.sweeps import FullSweepView
from monkey.study.design import VARIED

Spread = dict[str, float]

_OF_A_RUN = (
    "final_accuracy",
    "kills",
    "updates_applied",
    "updates_lost",
    "gradients_lost",
    "worker_busy",
    "worker_busy_before",
    "worker_busy_during",
    "cpu_seconds",
    "peak_memory_bytes",
)


class Result(TypedDict):
    """The keys that a study names, of the JSON of a `monkey.train.Result`. It passes the others on."""

    job: str
    seed: int
    seconds: float
    final_accuracy: float | None
    stall_seconds: list[float]
    outages: list[dict[str, float]]
    timeline: list[dict[str, float]]


class Study(TypedDict):
    sweeps: list[str]
    created_at: str
    settings: Params
    machines: list[str]
    runs: int
    unfinished: list[dict[str, str | None]]  # The job, state and reason of each, with those that failed first.
    groups: list[dict[str, Any]]  # Each has a `Spread` under the name of each measure.


def of_study(sweeps: list[FullSweepView], trials: list[JobView], results: dict[str, Result]) -> Study:
    """`results` are by job, and only of the trials that have finished."""
    alike: dict[tuple[str, int], list[Result]] = defaultdict(list)
    for trial in (trial for trial in trials if trial["id"] in results):
        alike[str(trial["params"]["experiment"]), int(trial["params"]["kill_times"] or 0)].append(results[trial["id"]])
    return {
        "sweeps": [sweep["id"] for sweep in sweeps],
        "created_at": min(sweep["created_at"] for sweep in sweeps),
        "settings": settings_of(trials[0]),
        "machines": sorted({str(trial["instance"]) for trial in trials if trial["id"] in results}),
        "runs": len(trials),
        "unfinished": [
            {"job": trial["id"], "state": trial["state"], "reason": trial["reason"]}
            for trial in sorted(trials, key=lambda trial: trial["state"] != "failed")
            if trial["id"] not in results
        ],
        "groups": [_group(*key, each, alike.get((key[0], 0), [])) for key, each in alike.items()],
    }


def settings_of(trial: JobView) -> Params:
    """The options of `monkey train` that all runs share, and that bear on their results."""
    return {name: value for name, value in trial["params"].items() if name not in (*VARIED, "output", "metrics_port")}


def _group(experiment: str, kill_times: int, results: list[Result], undisturbed: list[Result]) -> dict[str, Any]:
    """One strategy at one count of kills, over its seeds."""
    baseline = {result["seed"]: result["final_accuracy"] for result in undisturbed if kill_times}
    outages = [outage for result in results for outage in result["outages"] if outage["injected"]]
    return {
        "experiment": experiment,
        "kill_times": kill_times,
        "seeds": [result["seed"] for result in results],
        **{name: spread(result.get(name) for result in results) for name in _OF_A_RUN},
        "stall_seconds": spread(stall for result in results for stall in result["stall_seconds"]),
        "accuracy_against_no_kill": _changes((baseline.get(each["seed"]), each["final_accuracy"]) for each in results),
        "accuracy_over_outage": _changes((each["accuracy_before"], each["accuracy_after"]) for each in outages),
        "results": results,
    }


def _changes(ends: Iterable[tuple[object, object]]) -> Spread | None:
    pairs = ((number(before), number(after)) for before, after in ends)
    return spread(after - before for before, after in pairs if before is not None and after is not None)


def spread(values: Iterable[object]) -> Spread | None:
    """None if nothing was measured."""
    known = [value for value in map(number, values) if value is not None]
    return {"mean": statistics.fmean(known), "min": min(known), "max": max(known)} if known else None


def number(value: object) -> float | None:
    """A run that diverges, or has no test data, reports no number."""
    return value if isinstance(value, int | float) and abs(value) < float("inf") else None
