"""Trains a PyTorch model with a parameter server and workers on Ray, and goes on when they die.

Only `fit` needs PyTorch and Ray, so it is imported on first use. This package is also shipped into jobs, where the
rest of Monkey is absent: it may import only the names that `monkey` itself offers there.
"""

from typing import TYPE_CHECKING

from monkey.train.results import Outage, Result, Sample
from monkey.train.settings import PRESETS, Kills, Strategy, Task

__all__ = ["PRESETS", "Kills", "Outage", "Result", "Sample", "Strategy", "Task", "fit"]

if TYPE_CHECKING:
    from monkey.train.fitting import fit
else:

    def __getattr__(name: str) -> object:
        if name != "fit":
            raise AttributeError(f"module 'monkey.train' has no attribute {name!r}")
        from monkey.train.fitting import fit

        return fit
