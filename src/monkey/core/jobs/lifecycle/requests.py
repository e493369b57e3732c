"""What the user asks."""

from dataclasses import replace

from monkey.common.errors import MonkeyError
from monkey.core.jobs.lifecycle import checkpoints, moves
from monkey.core.jobs.model import FINAL, Job, Outcome, Requirements, Standing, State, Stop


def cancel(job: Job, now: float, *, force: bool = False) -> Job:
    """With `force` it does not wait to hear that the command has stopped."""
    if job.state in FINAL:
        return job
    if job.live and not force:
        return moves.stop(job, Stop.CANCEL)
    return moves.finish(moves.abandon(job, now, Outcome.CANCELLED, "cancelled"), State.CANCELLED, "cancelled", now)


def prune(job: Job) -> Job:
    """Cancel a running trial that is doing poorly."""
    return replace(moves.stop(job, Stop.CANCEL), pruned=True) if job.state is State.RUNNING else job


def pause(job: Job) -> Job:
    _require(job, "paused", job.state not in FINAL and not (job.live and job.live.stop is Stop.CANCEL))
    return moves.stop(job, Stop.PAUSE) if job.live else moves.to(job, State.PAUSED, moves.paused_reason(job))


def resume(job: Job, *, anyway: bool = False) -> Job:
    """With `anyway`, the jobs that it runs after need only end."""
    _require(job, "resumed", job.state not in FINAL, "`monkey retry` queues a failed or cancelled job again")
    job = replace(job, after_any=job.after) if anyway else job
    if job.live and job.live.stop is Stop.PAUSE:
        return moves.stop(job, Stop.MOVE)
    return moves.to(job, State.QUEUED, None) if job.state is State.PAUSED else job


def move(job: Job, needs: Requirements) -> Job:
    _require(job, "moved", job.state not in FINAL and not (job.live and job.live.stop is Stop.CANCEL))
    job = replace(job, needs=replace(needs, terms=replace(job.needs.terms, cluster=None)))
    return moves.stop(job, Stop.MOVE) if job.live else moves.to(job, State.QUEUED, None)


def preempt(job: Job, *, hard: bool) -> Job:
    _require(job, "preempted", job.state in (State.PREPARING, State.RUNNING))
    return moves.stop(job, Stop.KILL if hard else Stop.PREEMPT)


def retry(job: Job, checkpoint: int | None = None) -> Job:
    _require(job, "retried", job.state in (State.FAILED, State.CANCELLED), "only a failed or cancelled job can")
    job = checkpoints.chosen(job, checkpoint)
    for launch in job.launches:
        if launch.standing is Standing.REPLACED:
            job = moves.update(job, launch, standing=Standing.VOID)
    job = replace(job, failures=0, interruptions=0, time_used=0, exit_code=None, ended_at=None, pruned=False)
    return moves.to(replace(job, needs=replace(job.needs, unfit=(), no_room=())), State.QUEUED, None)


def _require(job: Job, done: str, possible: bool, advice: str = "") -> None:
    if not possible:
        state = f"has {job.state}" if job.state in (State.SUCCEEDED, State.FAILED) else f"is {job.state}"
        raise MonkeyError(f"{job.id} {state}, so it cannot be {done}{advice and '; ' + advice}.")
