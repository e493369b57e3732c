"""Which results are best."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from monkey.spec.sweep import Goal

_LOWER_IS_BETTER = {"loss", "err", "error", "perplexity", "ppl", "cost", "time", "latency", "nll", "bpc", "fid"}
_LOWER_IS_BETTER |= {"mse", "rmse", "mae", "wer", "cer"}
_HIGHER_IS_BETTER = {"acc", "accuracy", "score", "reward", "f", "auc", "auroc", "bleu", "map", "iou", "miou", "dice"}
_HELD_OUT = {"val", "valid", "validation", "eval", "test"}
_CUT_SHORT = ("failed", "cancelled", "pruned")


def _words(name: str) -> set[str]:
    """Of `val/top1Acc`: val, top and acc."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def goal_for(metric: str) -> Goal:
    """The direction that its name suggests."""
    return Goal(metric, maximize=not _words(metric) & _LOWER_IS_BETTER)


def guess_goal(names: Iterable[str]) -> Goal | None:
    """Held-out measures first, and an accuracy before a loss."""
    measures = [name for name in names if _words(name) & {*_HIGHER_IS_BETTER, "loss"}]
    best = min(measures, key=lambda name: (not _words(name) & _HELD_OUT, "loss" in _words(name)), default=None)
    return goal_for(best) if best else None


def number(value: Any) -> float:
    """NaN for what is missing or is text."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def ranked(jobs: Sequence[dict[str, Any]], goal: Goal) -> list[dict[str, Any]]:
    """Best first, by a metric or else a parameter. Those with no such number come last.

    A job that was cut short may have stopped on a lucky value, so its metric ranks after those of the others.
    """

    def key(job: dict[str, Any]) -> tuple[int, float, str]:
        value = job["metrics"].get(goal.metric, job["params"].get(goal.metric))
        if math.isnan(score := number(value)):
            return 2, value is None, str(value)
        return job["state"] in _CUT_SHORT and goal.metric in job["metrics"], -score if goal.maximize else score, ""

    return sorted(jobs, key=key)
