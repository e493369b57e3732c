"""What placement decides and the sites report."""

from collections.abc import Mapping
from dataclasses import replace

from monkey.agent.site.order import Cause
from monkey.core.jobs import endings, gangs
from monkey.core.jobs.lifecycle import checkpoints, moves, returns, steps
from monkey.core.jobs.model import (
    FINAL,
    Allocation,
    Attempt,
    Checkpoint,
    Job,
    Launch,
    Member,
    Outcome,
    Output,
    Standing,
    State,
    Stop,
)
from monkey.providers.contract import MemberReport, Presence, Seen


def placed(job: Job, allocation: Allocation) -> Job:
    number = job.attempts[-1].number + 1 if job.attempts else 1
    launches, allocations = (
        list(job.launches),
        (*reversed(allocation.peers), replace(allocation, peers=()) if allocation.peers else allocation),
    )
    for each in allocations:
        name, standing = f"{job.id}.{len(launches) + 1}", Standing.PEER if each.rank else Standing.LIVE
        launches.append(Launch(name, each if each.instance else replace(each, instance=name), number, standing))
    state = State.PROVISIONING if allocation.unready else State.PREPARING
    return moves.to(replace(job, launches=tuple(launches)), state, None)


def provisioned(job: Job, name: str) -> Job:
    was_waiting = job.state is State.PROVISIONING and job.launch(name) is job.live
    return moves.to(job, State.PREPARING, None) if was_waiting else job


def observed(job: Job, name: str, seen: Seen, now: float) -> Job:
    launch = job.launch(name)
    if launch.standing in (Standing.SETTLED, Standing.CLOSED):
        return job
    if seen.presence is Presence.GONE and (seen.stopped or moves.attempts_of(job, launch)):
        if launch.stop and not seen.stopped:
            return job  # a start may still be on its way there
        return moves.vanished(job, launch, seen.reason, now)
    if launch.holds and (seen.done or (seen.astray and seen.presence is Presence.LOST)):
        job = moves.update(job, launch, holds=False)
    if launch.allocation.rank:
        return _peer_observed(job, launch, seen, now)
    if (launch := job.launch(name)).standing is not Standing.LIVE:
        return job
    if seen.members and seen.members[-1].checkpointed != launch.checkpointed:
        job = moves.update(job, launch, checkpointed=seen.members[-1].checkpointed)
    if seen.presence is Presence.LOST:
        return moves.given_up(job, launch, Standing.REPLACED, seen.reason, seen.heard_at or now, now)
    if seen.presence is Presence.UNKNOWN:
        return stalled(job, name, seen.reason)
    for member in seen.members:
        if member.began_at is not None and not job.attempt(member.attempt):
            job = moves.record(job, Attempt(member.attempt, name, (Member(member.rank, member.host),)))
        if member.started_at and (attempt := job.attempt(member.attempt)) and not attempt.started_at:
            job = moves.record(job, replace(attempt, started_at=member.started_at))
        job = moves.noted(job, launch, member)
        if _is_behind(job, member, seen):
            job = moves.end_attempt(job, launch, member, Outcome.INTERRUPTED, endings.interruption(launch, member))
    if seen.presence is Presence.GONE:
        return job
    current = next((member for member in seen.members[-1:] if seen.done or not member.done), None)
    reason = seen.reason or (current.stage if current else None)
    if job.state is State.STOPPING:
        return stalled(job, name, reason)
    if seen.queued:
        return moves.to(job, State.QUEUED, reason)
    return moves.to(job, State.RUNNING if current and current.started_at else State.PREPARING, reason)


def _peer_observed(job: Job, peer: Launch, seen: Seen, now: float) -> Job:
    """Rank 0 hears of most endings itself, and acts on them. These are the others."""
    for member in seen.members:
        job = gangs.noted(job, gangs.lead_of(job, peer), member)
    if seen.presence is Presence.LOST and job.state is not State.RUNNING:
        return moves.disbanded(job, peer)
    if not (seen.done and (ending := seen.members[-1].ending)):
        return job
    if ending.cause == Cause.UNFIT:
        job = moves.unfit(job, peer, ending.detail)
    if ending.cause == Cause.NO_ROOM:
        job = moves.without_room(job, peer, ending.detail)
    if ending.told or ending.cause == Cause.PEER or peer.standing is not Standing.PEER or peer.stop:
        return job
    outcome, reason = endings.judge(job, peer, seen.members[-1])
    if outcome is Outcome.CANCELLED:
        return moves.stop(job, Stop.CANCEL)
    return (
        hopeless(job, f"rank {peer.allocation.rank}: {reason}", now)
        if outcome is Outcome.FAILED
        else moves.disbanded(job, peer)
    )


def _is_behind(job: Job, member: MemberReport, seen: Seen) -> bool:
    """Whether it is news that its attempt was interrupted, and that the engine has gone on, or will, to another."""
    attempt = job.attempt(member.attempt)
    return bool(member.done and attempt and not attempt.outcome) and not (seen.done and member is seen.members[-1])


def postponed(job: Job, name: str, reason: str) -> Job:
    """Its engine will not take it yet."""
    return moves.to(job, State.QUEUED, reason) if job.launch(name) is job.live and job.state != State.STOPPING else job


def recalled(job: Job) -> Job:
    """Take a job back from an engine's queue, as it is no longer due to run."""
    return moves.stop(job, Stop.MOVE)


def stalled(job: Job, name: str, reason: str | None) -> Job:
    """The launch stands as it did, and this is why. With nothing else to say, one that is being stopped says that."""
    launch = job.launch(name)
    reason = reason or (launch.stop and endings.STOPS[launch.stop])
    return replace(job, reason=reason) if launch is job.live and reason != job.reason else job


def checkpointed(job: Job, name: str, checkpoint: Checkpoint, now: float) -> Job:
    """A checkpoint of the launch is safe at home."""
    standing, is_known = (
        job.launch(name).standing,
        any(each.snapshot == checkpoint.snapshot for each in job.checkpoints),
    )
    if is_known or standing not in (Standing.LIVE, Standing.REPLACED) or job.state is State.SUCCEEDED:
        return job
    new = checkpoints.added(job, checkpoint)
    is_ahead = standing is Standing.REPLACED and new.checkpoint != job.checkpoint
    return returns.caught_up(new, job.current_checkpoint, now) if is_ahead else new


def collected(job: Job, name: str, seen: Seen, outputs: Mapping[int, Output], logs_at_site: bool, now: float) -> Job:
    """The launch is over, and what the core wants of it is at home. `outputs` are by attempt."""
    launch, last = job.launch(name), seen.members[-1]
    if launch.standing in (Standing.SETTLED, Standing.CLOSED):
        return job
    wins = steps.counts(job, launch, seen)
    outcome, reason = endings.judge(job, launch, last)
    job = moves.update(job, launch, standing=Standing.SETTLED, holds=False, logs_at_site=logs_at_site)
    if last.began_at is not None:
        job = moves.end_attempt(job, launch, last, outcome if wins else None, reason)
    for member in seen.members:
        job = moves.noted(job, launch, member, outputs.get(member.attempt))
    if not wins:
        return checkpoints.trimmed(job)
    assert last.ending
    job, launch = _count_restarts(job, launch, seen.members)
    if outputs:
        job = replace(job, output=outputs[max(outputs)])
    if seen.checkpoint_is_bulky and job.checkpoint != seen.checkpoint and last.attempt in outputs:  # they stand for it
        job = replace(job, checkpoint=None)
    if outcome is Outcome.SUCCEEDED:
        job = replace(job, checkpoint=None)
        return moves.finish(moves.abandon(job, now), State.SUCCEEDED, reason, now, 0)
    if outcome is Outcome.FAILED:
        return moves.failed(job, launch, reason, last, now)
    if outcome is Outcome.CANCELLED:
        return moves.finish(job, State.CANCELLED, reason, now)
    if last.ending.cause == Cause.BUDGET and not launch.stop:
        launch = replace(launch, stop=Stop.PAUSE, over_budget=last.ending.detail)
        job = moves.to(job, State.STOPPING, None)
    if last.ending.cause == Cause.UNFIT:
        job = moves.unfit(job, launch, last.ending.detail)
    if last.ending.cause == Cause.NO_ROOM:
        job = moves.without_room(job, launch, last.ending.detail)
    elif last.started_at and job.needs.no_room:
        job = replace(job, needs=replace(job.needs, no_room=()))
    free = last.ending.cause in (Cause.UNFIT, Cause.NO_ROOM) or (
        last.began_at is None and last.ending.cause in (Cause.DECLINED, Cause.STOPPED, Cause.PEER)
    )
    return moves.interrupted(moves.turned_out(job, launch), launch, reason, now, free=free)


def fetched(job: Job, snapshot: str, at_home: str, lost: bool) -> Job:
    """More has come of an output that was left at its site, or some of it was found to be gone."""

    def updated(output: Output | None) -> Output | None:
        is_it = output and output.snapshot == snapshot and output.is_away
        return replace(output, at_home=at_home, lost=lost) if output and is_it else output

    attempts = tuple(replace(each, output=updated(each.output)) for each in job.attempts)
    return checkpoints.trimmed(replace(job, output=updated(job.output), attempts=attempts))


def _count_restarts(job: Job, launch: Launch, members: tuple[MemberReport, ...]) -> tuple[Job, Launch]:
    """Count the interruptions that the engine dealt with. The last member's is still to be."""
    count = job.interruptions
    for member in members[:-1]:
        count = 0 if member.checkpointed else count + (member.began_at is not None)
    saved = members[-1].checkpointed
    return replace(job, interruptions=0 if saved else count), replace(launch, checkpointed=saved)


def withdrawn(job: Job, name: str, reason: str, now: float) -> Job:
    """Its machine went away before the order was sent, so the job need not wait to be sure."""
    launch = job.launch(name)
    if launch.standing is Standing.PEER:
        return moves.update(moves.disbanded(job, launch), launch, standing=Standing.VOID, stop=Stop.REPLACED)
    if launch.standing is not Standing.LIVE:
        return job
    job = moves.update(job, launch, standing=Standing.VOID, stop=Stop.REPLACED)
    return moves.interrupted(job, launch, reason, now, free=True)


def found_no_room(job: Job, name: str, reason: str, now: float) -> Job:
    """The disk filled up as its files were sent."""
    return withdrawn(moves.without_room(job, job.launch(name), reason), name, reason, now)


def hopeless(job: Job, reason: str, now: float) -> Job:
    """It cannot be started, here or anywhere."""
    return job if job.state in FINAL else moves.finish(moves.abandon(job, now), State.FAILED, reason, now)


def unorderable(job: Job, name: str, reason: str, now: float) -> Job:
    """No order can be made for the launch. If the user has since stopped it, that stands."""
    return job if job.launch(name).stop else hopeless(job, reason, now)


def out_of_budget(job: Job, name: str, why: str) -> Job:
    launch = job.launch(name)
    return (
        moves.stop(moves.update(job, launch, over_budget=why), Stop.PAUSE)
        if launch is job.live and not launch.stop
        else job
    )


def released(job: Job, name: str) -> Job:
    return moves.update(job, job.launch(name), standing=Standing.CLOSED)
