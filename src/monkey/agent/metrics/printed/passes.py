"""Tells the lines that report a moment of the training from those that report a part of a pass over some data."""

from __future__ import annotations

import enum

from ..clock import Clock
from .plans import Plan


class Use(enum.Enum):
    NONE = enum.auto()
    STEP = enum.auto()  # its counter is the run's step
    REDRAW = enum.auto()  # its counter is the run's step, and a later line with the same one replaces it
    SO_FAR = enum.auto()  # it holds the epoch's values, until a later line does
    MEANS = enum.auto()  # it ends an evaluation, but only its running means are of all the batches


class Passes:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._total: float | None = None  # of the training's steps
        self._of_batches: set[str] = set()  # what an evaluation has reported before its end
        self._bars_count_steps: bool | None = None
        self._bar = (0.0, 0.0, 0.0)  # the epoch, count and total of the training's bar
        self._is_another_bar = False

    def use_of(self, plan: Plan, step: float, total: float | None) -> Use:
        """Of a line that has a counter."""
        counters, is_evaluation = plan.counters, plan.is_evaluation
        if is_evaluation and self._counts_batches(plan, step, total):
            names = [value.name.short for value in plan.values if value.is_result]
            if total is None or step < total - 1:
                self._of_batches.update(names)
                return Use.NONE
            return Use.MEANS if counters.is_bar or not self._of_batches.isdisjoint(names) else Use.SO_FAR
        self._of_batches.clear()
        if counters.is_bar:
            return self._use_of_bar(step, total or 0)
        if not is_evaluation:
            if self._is_another_pass(plan, total):
                return Use.NONE
            self._total = total
        return Use.STEP

    def _is_another_pass(self, plan: Plan, total: float | None) -> bool:
        """Of the passes in an epoch the first is the training's. Nothing says what the others measure."""
        is_same_epoch = self._clock.place.epoch == self._clock.epoch and self._clock.place.step > 0
        return is_same_epoch and not plan.split and bool(total and self._total) and total != self._total

    def _counts_batches(self, plan: Plan, step: float, total: float | None) -> bool:
        if total is None:
            place = self._clock.place
            return plan.counters.counts_batches or (step < place.step and place.epoch == self._clock.epoch)
        is_of_the_training = total == self._total and (step >= self._clock.place.step or not plan.split)
        return not is_of_the_training and (
            self._total is not None or (plan.counters.counts_batches and bool(plan.split))
        )

    def _use_of_bar(self, count: float, total: float) -> Use:
        epoch = self._clock.epoch
        if self._bars_count_steps is None:
            self._bars_count_steps = epoch != epoch and self._clock.place.step != self._clock.place.step
            self._bar = (epoch, count, total)
        last_epoch, last_count, last_total = self._bar
        if self._bars_count_steps:
            self._total = last_total
            return Use.REDRAW if total == last_total else Use.NONE
        if epoch != last_epoch:
            self._is_another_bar = False
        elif total != last_total:
            return Use.NONE
        elif count < last_count:
            self._is_another_bar = True
        self._bar = (epoch, count, total)
        return Use.NONE if self._is_another_bar else Use.SO_FAR
