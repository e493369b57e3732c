"""Optuna's TPE and pruners. The study lives in memory, and is rebuilt from the jobs when the core starts again."""

import math
import random
import warnings
from collections.abc import Callable

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from monkey.core.curves import Curve
from monkey.spec.sweeps.plan import Axis, Plan, Point
from monkey.spec.sweeps.space import draw

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", module="optuna")

_PRUNERS: dict[str | None, Callable[[], optuna.pruners.BasePruner]] = {
    None: optuna.pruners.NopPruner,
    "median": lambda: optuna.pruners.MedianPruner(n_startup_trials=3),
    "asha": lambda: optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
    "hyperband": optuna.pruners.HyperbandPruner,
}


class Search:
    def __init__(self, plan: Plan, made: int) -> None:
        """`made` trials exist already; with the same seed again, the first random points would repeat."""
        assert plan.goal
        self.plan = plan
        self._space = {name: _distribution(axis) for name, axis in plan.space.items()}
        self._study = optuna.create_study(
            study_name="sweep",  # Hyperband deals trials into brackets by it
            direction="maximize" if plan.goal.maximize else "minimize",
            sampler=optuna.samplers.TPESampler(seed=(plan.seed + made * 7919) % 2**32, constant_liar=True),
            pruner=_PRUNERS[plan.pruner](),
        )
        self._trials: dict[int, optuna.Trial] = {}
        self._tried: set[frozenset[tuple[str, str]]] = set()
        self._chance = random.Random(plan.seed + made)
        self._reported: dict[int, int] = {}  # trial: how many points of its curve

    def propose(self, number: int) -> Point:
        """Among listed values TPE soon repeats itself; a point not yet tried, at random, is worth more."""
        trial, axes = self._study.ask(self._space), self.plan.space
        point = {name: axes[name].text(value) if axes[name].draw else value for name, value in trial.params.items()}
        if frozenset(point.items()) in self._tried:
            self._study.tell(trial, state=TrialState.FAIL)
            self._trial(number, point := self._untried())
        else:
            self._trials[number] = trial
            self._tried.add(frozenset(point.items()))
        return point

    def _untried(self) -> Point:
        for _ in range(1000):
            point = {name: draw(axis, self._chance) for name, axis in self.plan.space.items()}
            if frozenset(point.items()) not in self._tried:
                break
        return point

    def report(self, number: int, point: Point, curve: Curve | None) -> bool:
        """Tell it of a trial's progress, and hear whether the trial should stop."""
        trial, start = self._trial(number, point), self._reported.get(number, 0)
        if not curve or not self.plan.pruner:
            return False
        self._reported[number], doomed = len(curve.values), False
        for index in filter(_is_judged, range(start, len(curve.values))):
            if curve.own_steps[index] >= 0:
                trial.report(curve.values[index], int(curve.own_steps[index]))
                doomed = trial.should_prune() or doomed
        return doomed

    def conclude(self, number: int, point: Point, value: float, *, pruned: bool) -> None:
        """A `value` of NaN is a trial that failed."""
        trial = self._trial(number, point)
        if pruned or math.isnan(value):
            self._study.tell(trial, state=TrialState.PRUNED if pruned else TrialState.FAIL)
        else:
            self._study.tell(trial, value)
        del self._trials[number]

    def _trial(self, number: int, point: Point) -> optuna.Trial:
        if number not in self._trials:
            if self._space:
                self._study.enqueue_trial({name: _value(axis, point[name]) for name, axis in self.plan.space.items()})
            self._trials[number] = self._study.ask(self._space)
            self._tried.add(frozenset(point.items()))
        return self._trials[number]


def _is_judged(index: int) -> bool:
    """The first 100 points, then every tenth up to 1,000, and so on: Optuna slows with the square of their number."""
    return not index % 10 ** max(0, len(str(index)) - 2)


def _distribution(axis: Axis) -> BaseDistribution:
    if axis.draw == "randint":
        return IntDistribution(int(axis.low), int(axis.high))
    if axis.draw:
        return FloatDistribution(axis.low, axis.high, log=axis.draw == "loguniform")
    return CategoricalDistribution(axis.values)


def _value(axis: Axis, text: str) -> object:
    if axis.draw == "randint":
        return int(text)
    return min(axis.high, max(axis.low, float(text))) if axis.draw else text  # rounding may have left the range
