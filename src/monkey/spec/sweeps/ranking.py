"""Which results are best."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from monkey.spec.sweeps.plan import Goal

if TYPE_CHECKING:
    from monkey.spec.views.jobs import Params
    from monkey.spec.views.results import GroupRow, Scored


COUNTERS = ("epoch", "step", "global_step", "iter", "iteration")
CUT_SHORT = ("failed", "cancelled", "pruned")

_SCORES = {"acc", "accuracy", "score", "reward", "f", "auc", "auroc", "bleu", "map", "iou", "miou", "dice"}
_SCORES |= {"top1", "psnr", "ssim"}
_ERRORS = {"err", "error", "perplexity", "ppl", "nll", "bpc", "fid", "mse", "rmse", "mae", "wer", "cer"}
_ERRORS |= {"mape", "smape", "msle", "rmsle", "bpb", "lpips", "logloss", "mlogloss"}
_LOWER_IS_BETTER = {*_ERRORS, "loss", "cost", "time", "runtime", "latency"}
_ABOUT_A_MEASURE = {"std", "stddev", "stderr", "variance", "scale", "weight", "coef", "threshold"}
_ONE_BATCH = {"step", "batch", "iter"}
_VALIDATION = {"val", "valid", "validation", "eval", "dev"}
_TEST = {"test", "testing", "tst", "predict"}  # Hugging Face's scripts report the test set as `predict`.

Job = TypeVar("Job", bound="Scored")
Row = TypeVar("Row", bound="Scored | GroupRow")


def _words(name: str) -> set[str]:
    """Of `val/meanAcc5`: val, mean and acc."""
    found = re.findall(r"mAP(?![A-Z])|m?IoU|[Tt]op1(?!\d)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return {word.lower() for word in found}


def goal_for(metric: str) -> Goal:
    """The direction that its name suggests."""
    return Goal(metric, maximize=not _words(metric) & _LOWER_IS_BETTER)


def measures(names: Iterable[str]) -> list[str]:
    """The names that say how good a model is: validation first, and a score before a loss before an error."""

    def preference(name: str) -> tuple[bool, ...]:
        words = _words(name)
        is_cost, is_partial = bool(words & _LOWER_IS_BETTER), bool(words & _ONE_BATCH)
        return not words & _VALIDATION, is_partial, is_cost, "loss" not in words, "train" in words

    return sorted(filter(_is_measure, names), key=preference)


def _is_measure(name: str) -> bool:
    """`reward_std` and `loss_scale` are not."""
    words = _words(name)
    return bool(words & {*_SCORES, *_ERRORS, "loss"}) and not words & _ABOUT_A_MEASURE


def is_test(name: str) -> bool:
    return bool(_words(name) & _TEST)


def guess_goal(names: Iterable[str]) -> Goal | None:
    """Never a test result: a model that was chosen by it can no longer be judged by it."""
    return next((goal_for(name) for name in measures(names) if not is_test(name)), None)


def choose_goal(planned: Sequence[Goal], names: Sequence[str]) -> Goal | None:
    """The first of the planned goals that is among these metrics. Only where none was planned is one guessed."""
    reported = (goal for each in planned if (goal := each.among(names)).metric in names)
    return next(reported, None) if planned else guess_goal(names)


def number(value: Any) -> float:
    """NaN for what is missing or is text."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def score(job: Scored, metric: str) -> float | None:
    """None if the job did not report it, or diverged."""
    value = number(job["metrics"].get(metric))
    return value if math.isfinite(value) else None


def ranked(jobs: Sequence[Job], goal: Goal) -> list[Job]:
    """Best first, by the metrics as they are given."""
    return sorted(jobs, key=lambda job: standing(job, goal))


def standing(job: Scored, goal: Goal) -> tuple[int, float]:
    """It sorts the best first, and those with no score last.

    A job that was cut short may have stopped on a lucky value, so it ranks after the others that have one.
    """
    if (value := score(job, goal.metric)) is None:
        return 2, goal.metric not in job["metrics"]
    return job["state"] in CUT_SHORT, -value if goal.maximize else value


def by_parameter(jobs: Sequence[Row], name: str, *, descending: bool) -> list[Row]:
    """Numbers, then text, then the jobs that lack it."""
    having = [(number(job["params"][name]), job) for job in jobs if name in job["params"]]
    numbers = sorted((pair for pair in having if math.isfinite(pair[0])), key=lambda pair: pair[0], reverse=descending)
    texts = [job for value, job in having if not math.isfinite(value)]
    texts.sort(key=lambda job: str(job["params"][name]), reverse=descending)
    return [*(job for _, job in numbers), *texts, *(job for job in jobs if name not in job["params"])]


def parameters(jobs: Sequence[Scored]) -> tuple[list[str], Params]:
    """The names of those that differ, and the values of those that all share."""
    first = jobs[0]["params"] if jobs else {}
    names = dict.fromkeys(name for job in jobs for name in job["params"])
    varying = [name for name in names if any(job["params"].get(name) != first.get(name) for job in jobs)]
    return varying, {name: value for name, value in first.items() if name not in varying}
