"""Runs seeds in processes of their own, where the clock can be replaced and sets of names have a fixed order."""

import gc
import multiprocessing
import os
import re
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from unittest import mock


@dataclass
class Result:
    failures: dict[int, str] = field(default_factory=dict)  # by seed, the promise that was broken
    stories_with: Counter = field(default_factory=Counter)  # each kind of event
    cpu_seconds: float = 0


def workers(count):
    """All are started here, while the variable is set."""
    with mock.patch.dict(os.environ, PYTHONHASHSEED="0"):
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))
        list(pool.map(time.sleep, [0] * count))
    return pool


def try_seeds(seeds):
    from tests.simulation import edges, schedule

    gc.collect()  # or the garbage of earlier stories would be kept for good
    gc.freeze()  # a collection would otherwise look through all of SQLAlchemy each time
    gc.set_threshold(20_000)
    result, began = Result(), time.process_time()
    with edges.replaced():
        for seed in seeds:
            try:
                result.stories_with.update(list(+schedule.simulate(seed).tally))
            except schedule.Broken as broken:
                result.failures[seed] = repr(broken.__cause__)
    result.cpu_seconds = time.process_time() - began
    return result


def first_failure(name, seeds):
    """The first story in which the fault of that name breaks the promise that it should, if there is one."""
    from tests.simulation import edges, planted, schedule

    fault = planted.FAULTS[name]
    with fault.planted(), edges.replaced():
        for seed in seeds:
            try:
                schedule.simulate(seed, fault.features)
            except schedule.Broken as broken:
                if re.search(fault.verdict, repr(broken.__cause__)):
                    return str(broken)
    return None


def story(seed):
    """Its lines, and whether it kept the promises."""
    from tests.simulation import edges, schedule

    with edges.replaced():
        try:
            return schedule.simulate(seed).history, True
        except schedule.Broken as broken:
            return [str(broken), *traceback.format_exception(broken.__cause__)], False
