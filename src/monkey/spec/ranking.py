"""Which results are best."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from monkey.spec.sweep import Goal

_LOWER_IS_BETTER = re.compile(r"loss|err|perplexity|cost|time|(?<![a-z])(ppl|r?mse|mae|nll|[wc]er|fid|bpc)(?![a-z])")
_HIGHER_IS_BETTER = re.compile(r"acc|score|reward|(?<![a-z])(f1|auc|auroc|bleu|map|m?iou|dice|r2)(?![a-z])")
_HELD_OUT = re.compile(r"val|test")


def goal_for(metric: str) -> Goal:
    """The direction that its name suggests."""
    return Goal(metric, maximize=not _LOWER_IS_BETTER.search(metric.lower()))


def guess_goal(names: Iterable[str]) -> Goal | None:
    """Held-out measures first, and an accuracy before a loss."""
    measures = [name for name in names if _HIGHER_IS_BETTER.search(name.lower()) or "loss" in name.lower()]
    best = min(measures, key=lambda name: (not _HELD_OUT.search(name.lower()), "loss" in name.lower()), default=None)
    return goal_for(best) if best else None


def number(value: Any) -> float:
    """NaN for what is missing or is text."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def ranked(jobs: Sequence[dict[str, Any]], goal: Goal) -> list[dict[str, Any]]:
    """Best first, by a metric or else a parameter. Those with no such number come last."""

    def key(job: dict[str, Any]) -> tuple[bool, float, str]:
        value = job["metrics"].get(goal.metric, job["params"].get(goal.metric))
        score = number(value)
        return (
            (True, value is None, str(value)) if math.isnan(score) else (False, -score if goal.maximize else score, "")
        )

    return sorted(jobs, key=key)
