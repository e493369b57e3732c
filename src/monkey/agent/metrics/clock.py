"""One axis for all the metrics of a source, so that points with the same step are of the same moment."""

from __future__ import annotations

import math
from typing import Collection

from .batch import UNNUMBERED, Batch, Place


class Clock:
    """Follows the epochs and steps that a run names. A report that names none is placed at the latest."""

    def __init__(self) -> None:
        self.epoch = UNNUMBERED
        self.place = Place(tick=0)
        self.epoch_length = 0.0
        self._first_epoch = UNNUMBERED
        self._reported: set[str] = set()  # at this tick

    def set(self, epoch: float | None, step: float | None) -> None:
        place = self.place
        if epoch is not None and epoch != self.epoch and math.isfinite(epoch):
            self.epoch = epoch
            if self._first_epoch != self._first_epoch:
                self._first_epoch = epoch
            # A report with an epoch and no step follows the last step, and may well count epochs in another way.
            self.place = place = place if place.step == place.step else Place(epoch, UNNUMBERED, 0)
            self._reported.clear()
        if step is not None and math.isfinite(step):
            self.place = Place(self.epoch, step, place.tick)

    def report(self, names: Collection[str]) -> Place:
        """Where these metrics go. A new tick begins when one of them comes round again."""
        if not self._reported.isdisjoint(names):
            epoch, step, tick = self.place
            self.place = Place(epoch, step, tick + 1)
            self._reported.clear()
        self._reported.update(names)
        return self.place

    def describe(self, batch: Batch) -> None:
        if self.epoch == self.epoch:
            batch.epochs = [self._first_epoch, self.epoch, self.epoch_length]
