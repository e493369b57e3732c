"""A job's life, as pure functions: the job, what happened and the time go in, and the next job comes out."""

from monkey.core.jobs.lifecycle.moves import NEXT_STATES, IllegalMove
from monkey.core.jobs.lifecycle.reports import (
    checkpointed,
    collected,
    fetched,
    found_no_room,
    hopeless,
    observed,
    out_of_budget,
    placed,
    postponed,
    provisioned,
    recalled,
    released,
    stalled,
    unorderable,
    withdrawn,
)
from monkey.core.jobs.lifecycle.requests import cancel, move, pause, preempt, prune, resume, retry
from monkey.core.jobs.lifecycle.returns import may_go_on, returned
from monkey.core.jobs.lifecycle.steps import Step, counts, next_step

__all__ = [
    "NEXT_STATES",
    "IllegalMove",
    "Step",
    "cancel",
    "checkpointed",
    "collected",
    "counts",
    "fetched",
    "found_no_room",
    "hopeless",
    "may_go_on",
    "move",
    "next_step",
    "observed",
    "out_of_budget",
    "pause",
    "placed",
    "postponed",
    "preempt",
    "provisioned",
    "prune",
    "recalled",
    "released",
    "resume",
    "retry",
    "returned",
    "stalled",
    "unorderable",
    "withdrawn",
]
