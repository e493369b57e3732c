"""What the core should do next about a launch."""

from enum import Enum

from monkey.core.jobs import endings
from monkey.core.jobs.model import FINAL, Job, Launch, Outcome, Standing
from monkey.providers.contract import Presence, Seen


class Step(Enum):
    START = "start"
    STOP = "stop"
    COLLECT = "collect"
    RELEASE = "release"
    WAIT = "wait"


def next_step(launch: Launch, seen: Seen) -> Step:
    if launch.standing is Standing.SETTLED:
        return Step.RELEASE
    if launch.stop and seen.stoppable:
        return Step.STOP
    if launch.standing is Standing.CLOSED or seen.presence in (Presence.UNKNOWN, Presence.LOST):
        return Step.WAIT
    if seen.done:
        return Step.WAIT if launch.standing is Standing.PEER else Step.COLLECT  # rank 0's takes its outputs first
    if launch.stop and not seen.stopped:
        return Step.STOP
    return Step.START if seen.presence is Presence.GONE and not launch.stop else Step.WAIT


def counts(job: Job, launch: Launch, seen: Seen) -> bool:
    """Whether a finished launch's result would be the job's."""
    if launch.standing is Standing.REPLACED and job.state not in FINAL:
        return endings.judge(job, launch, seen.members[-1])[0] is Outcome.SUCCEEDED
    return launch.standing is Standing.LIVE
