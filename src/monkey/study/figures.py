"""From the runs' results to the study's figures, which the report draws and `--json` prints."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from monkey.study.design import VARIED

Result = dict[str, Any]  # the JSON of `monkey train`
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


def of_study(sweeps: list[dict[str, Any]], trials: list[dict[str, Any]]) -> dict[str, Any]:
    finished = [trial for trial in trials if "result" in trial]
    alike: dict[tuple[str, int], list[Result]] = defaultdict(list)
    for trial in finished:
        key = trial["params"]["experiment"], int(trial["params"]["kill_times"])
        alike[key].append({"job": trial["id"], **trial["result"]})
    return {
        "sweeps": [sweep["id"] for sweep in sweeps],
        "created_at": min(sweep["created_at"] for sweep in sweeps),
        "settings": settings_of(trials[0]),
        "machines": sorted({trial["instance"] for trial in finished}),
        "runs": len(trials),
        "unfinished": [
            {"job": trial["id"], "state": trial["state"], "reason": trial["reason"]}
            for trial in sorted(trials, key=lambda trial: trial["state"] != "failed")
            if "result" not in trial
        ],
        "groups": [_group(*key, results, alike.get((key[0], 0), [])) for key, results in alike.items()],
    }


def settings_of(trial: dict[str, Any]) -> dict[str, str]:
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
        **{name: spread(result[name] for result in results) for name in _OF_A_RUN},
        "stall_seconds": spread(stall for result in results for stall in result["stall_seconds"]),
        "accuracy_against_no_kill": _changes(
            results, lambda each: (baseline.get(each["seed"]), each["final_accuracy"])
        ),
        "accuracy_over_outage": _changes(outages, lambda each: (each["accuracy_before"], each["accuracy_after"])),
        "results": results,
    }


def _changes(items: list[Result], ends: Callable[[Result], tuple[Any, Any]]) -> Spread | None:
    pairs = ((number(before), number(after)) for before, after in map(ends, items))
    return spread(after - before for before, after in pairs if before is not None and after is not None)


def spread(values: Iterable[object]) -> Spread | None:
    """None if nothing was measured."""
    known = [value for value in map(number, values) if value is not None]
    return {"mean": statistics.fmean(known), "min": min(known), "max": max(known)} if known else None


def number(value: object) -> float | None:
    """A run that diverges, or has no test data, reports no number."""
    return value if isinstance(value, int | float) and abs(value) < float("inf") else None
