"""What becomes of an attempt that was given up for lost, when its machine answers again."""

from dataclasses import replace

from monkey.core.jobs.lifecycle import moves
from monkey.core.jobs.model import Checkpoint, Job, Launch, Standing, State, Stop
from monkey.providers.contract import Presence, Seen

_WAITING = (State.QUEUED, State.PROVISIONING, State.PREPARING)
_WORTH_A_RESTART = 30  # seconds of work


def may_go_on(job: Job, launch: Launch, seen: Seen) -> bool:
    """Whether it still runs where the job may, and no other attempt has begun."""
    if launch.standing is not Standing.REPLACED or launch.stop is not Stop.REPLACED or job.needs.is_gang:
        return False
    member, allocation = next(reversed(seen.members), None), launch.allocation
    is_healthy = seen.presence is Presence.PRESENT and not seen.stopped and member and not member.ending
    is_wanted = job.state in _WAITING or (job.live and job.live.stop is Stop.BEHIND)
    is_allowed = {(allocation.provider, None), (allocation.provider, allocation.instance)} & set(job.needs.places)
    return bool(is_healthy and is_wanted and is_allowed and job.attempts[-1].launch == launch.name)


def returned(job: Job, name: str, seen: Seen, *, is_successor_unsent: bool) -> Job:
    """It becomes the job's attempt again, once its successor is sure never to run."""
    if not may_go_on(job, launch := job.launch(name), seen):
        return job
    if job.live and not is_successor_unsent:
        return job if job.live.stop else moves.stop(job, Stop.BEHIND)
    if job.live:
        job = moves.to(moves.update(job, job.live, standing=Standing.VOID, stop=Stop.REPLACED), State.QUEUED, None)
    attempt = job.attempts[-1]
    job = moves.update(job, launch, standing=Standing.LIVE, stop=None)
    job = moves.record(job, replace(attempt, outcome=None, reason=None, ended_at=None, runtime=0))
    return replace(job, time_used=job.time_used - attempt.runtime, interruptions=max(0, job.interruptions - 1))


def caught_up(job: Job, overtaken: Checkpoint | None, now: float) -> Job:
    """The returning attempt's checkpoint is the job's now. An attempt that is far behind it starts again from there."""
    ahead, live = job.current_checkpoint, job.live
    if not (ahead and live) or live.stop:
        return job
    started_at = next((each.started_at for each in reversed(moves.attempts_of(job, live))), None)
    reached = (overtaken.worked if overtaken else 0) + now - max(started_at or now, overtaken.at if overtaken else 0)
    return moves.stop(job, Stop.BEHIND) if not started_at or ahead.worked > reached + _WORTH_A_RESTART else job
