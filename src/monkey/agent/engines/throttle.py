"""Closes the gap in an array's `%N`: Slurm frees a task's place when it signals the task, and not when that is over."""

from __future__ import annotations

import contextlib
import os
import time

from ..site.layout import Launch
from ..site.order import Order
from . import slurm
from .batch import Batch

_PAUSE = 2.0  # Seconds between looks.
_TO_BE_KILLED = 10.0  # Seconds beyond the grace period.


def wait_for_place(launch: Launch, order: Order) -> None:
    """Wait for the commands of the trials that Slurm is ending. Their runners kill them after the grace period."""
    if order.at_once and order.batch and (array := os.environ.get("SLURM_ARRAY_JOB_ID")):
        deadline = time.monotonic() + order.grace + _TO_BE_KILLED
        with contextlib.suppress(slurm.Failed):  # A silent controller must not hold up the sweep.
            while _is_taken(launch, order.batch, array) and time.monotonic() < deadline:
                time.sleep(_PAUSE)


def _is_taken(launch: Launch, batch: str, array: str) -> bool:
    """A task that is only in Slurm's epilog has recorded its ending."""
    for index in slurm.completing(array):
        name = Batch(launch.site, batch).launch_at(array, os.environ["SLURM_JOB_NAME"], index)
        records = launch.site.launch(name).records() if name and name != launch.name else []
        if records and "ending" not in records[-1].facts:
            return True
    return False
