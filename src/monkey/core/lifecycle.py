"""A job's life, as pure functions: the job, what happened and the time go in, and the next job comes out."""

from dataclasses import replace
from enum import Enum
from typing import Any

from monkey._errors import MonkeyError
from monkey.agent.order import Cause
from monkey.core import endings, gangs
from monkey.core.model import FINAL, Attempt, Grant, Job, Launch, Member, Needs, Outcome, Output, Standing, State, Stop
from monkey.providers.contract import MemberReport, Presence, Seen

NEXT_STATES: dict[State, set[State]] = {
    # A queued or paused job succeeds when an attempt that was given up for lost turns out to have finished.
    # One in an engine's queue is queued, with a live launch, and goes back there after each interruption.
    State.QUEUED: {State.PROVISIONING, State.PREPARING, State.RUNNING, State.STOPPING, State.PAUSED, *FINAL},
    State.PROVISIONING: {State.PREPARING, State.RUNNING, State.STOPPING, State.QUEUED, *FINAL},
    State.PREPARING: {State.RUNNING, State.STOPPING, State.QUEUED, *FINAL},
    State.RUNNING: {State.PREPARING, State.STOPPING, State.QUEUED, *FINAL},
    State.STOPPING: {State.QUEUED, State.PAUSED, *FINAL},
    State.PAUSED: {State.QUEUED, State.CANCELLED, State.SUCCEEDED},
    State.SUCCEEDED: set(),
    State.FAILED: {State.QUEUED},
    State.CANCELLED: {State.QUEUED},
}


class IllegalMove(Exception):
    """A bug in this module, never a user's mistake."""


class Step(Enum):
    """What the core should do next about a launch."""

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


# What the sites report


def placed(job: Job, grant: Grant) -> Job:
    number = job.attempts[-1].number + 1 if job.attempts else 1
    launches, grants = list(job.launches), (*reversed(grant.peers), replace(grant, peers=()) if grant.peers else grant)
    for each in grants:
        name, standing = f"{job.id}.{len(launches) + 1}", Standing.PEER if each.rank else Standing.LIVE
        launches.append(Launch(name, each if each.instance else replace(each, instance=name), number, standing))
    state = State.PROVISIONING if grant.unready else State.PREPARING
    return _move(replace(job, launches=tuple(launches)), state, None)


def provisioned(job: Job, name: str) -> Job:
    was_waiting = job.state is State.PROVISIONING and job.launch(name) is job.live
    return _move(job, State.PREPARING, None) if was_waiting else job


def observed(job: Job, name: str, seen: Seen, now: float) -> Job:
    launch = job.launch(name)
    if launch.standing in (Standing.SETTLED, Standing.CLOSED):
        return job
    if seen.presence is Presence.GONE and (seen.stopped or _attempts_of(job, launch)):
        if launch.stop and not seen.stopped:
            return job  # a start may still be on its way there
        return _vanished(job, launch, seen.reason, now)
    if launch.holds and (seen.done or (seen.astray and seen.presence is Presence.LOST)):
        job = _update(job, launch, holds=False)
    if launch.grant.rank:
        return _peer_observed(job, launch, seen, now)
    if launch.standing is not Standing.LIVE:
        return job
    if seen.presence is Presence.LOST:
        return _given_up(job, launch, Standing.REPLACED, seen.reason, seen.heard_at or now, now)
    if seen.presence is Presence.UNKNOWN:
        return stalled(job, name, seen.reason)
    for member in seen.members:
        if member.began_at is not None and not job.attempt(member.attempt):
            job = _record(job, Attempt(member.attempt, name, (Member(member.rank, member.host),)))
        if member.started_at and (attempt := job.attempt(member.attempt)) and not attempt.started_at:
            job = _record(job, replace(attempt, started_at=member.started_at))
        if _is_behind(job, member, seen):
            job = _end_attempt(job, launch, member, Outcome.INTERRUPTED, endings.interruption(launch, member))
    if seen.presence is Presence.GONE:
        return job
    current = next((member for member in seen.members[-1:] if seen.done or not member.done), None)
    reason = seen.reason or (current.stage if current else None)
    if job.state is State.STOPPING:
        return stalled(job, name, reason or (launch.stop and endings.STOPS[launch.stop]))
    if seen.queued:
        return _move(job, State.QUEUED, reason)
    return _move(job, State.RUNNING if current and current.started_at else State.PREPARING, reason)


def _peer_observed(job: Job, peer: Launch, seen: Seen, now: float) -> Job:
    """Rank 0 hears of most endings itself, and acts on them. These are the others."""
    for member in seen.members:
        job = gangs.noted(job, gangs.lead_of(job, peer), member)
    if seen.presence is Presence.LOST and job.state is not State.RUNNING:
        return _disbanded(job, peer)
    if not (seen.done and (ending := seen.members[-1].ending)):
        return job
    if ending.cause == Cause.UNFIT:
        job = _unfit(job, peer, ending.detail)
    if ending.told or ending.cause == Cause.PEER or peer.standing is not Standing.PEER or peer.stop:
        return job
    outcome, reason = endings.judge(job, peer, seen.members[-1])
    if outcome is Outcome.CANCELLED:
        return _stop(job, Stop.CANCEL)
    return (
        hopeless(job, f"rank {peer.grant.rank}: {reason}", now) if outcome is Outcome.FAILED else _disbanded(job, peer)
    )


def _disbanded(job: Job, peer: Launch) -> Job:
    return _stop(job, Stop.DISBAND) if peer.standing is Standing.PEER and not peer.stop else job


def _unfit(job: Job, launch: Launch, why: str | None) -> Job:
    unfit = (launch.grant.provider, launch.grant.instance, why or "")
    return job if unfit in job.needs.unfit else replace(job, needs=replace(job.needs, unfit=(*job.needs.unfit, unfit)))


def _is_behind(job: Job, member: MemberReport, seen: Seen) -> bool:
    """Whether it is news that its attempt was interrupted, and that the engine has gone on, or will, to another."""
    attempt = job.attempt(member.attempt)
    return bool(member.done and attempt and not attempt.outcome) and not (seen.done and member is seen.members[-1])


def postponed(job: Job, name: str, reason: str) -> Job:
    """Its engine will not take it yet."""
    return _move(job, State.QUEUED, reason) if job.launch(name) is job.live and job.state != State.STOPPING else job


def recalled(job: Job) -> Job:
    """Take a job back from an engine's queue, as it is no longer due to run."""
    return _stop(job, Stop.MOVE)


def stalled(job: Job, name: str, reason: str | None) -> Job:
    """The launch stands as it did, and this is why."""
    return replace(job, reason=reason) if job.launch(name) is job.live and reason != job.reason else job


def checkpointed(job: Job, name: str, snapshot: str) -> Job:
    """A checkpoint of the launch is safe at home."""
    launch = job.launch(name)
    if launch.standing is not Standing.LIVE or snapshot == job.checkpoint:
        return job
    # The outputs of an earlier attempt are now older than the checkpoint.
    return replace(_update(job, launch, checkpointed=True), checkpoint=snapshot, interruptions=0, output=None)


def collected(job: Job, name: str, seen: Seen, output: Output | None, logs_at_site: bool, now: float) -> Job:
    """The launch is over, and what the core wants of it is at home."""
    launch, last = job.launch(name), seen.members[-1]
    if launch.standing in (Standing.SETTLED, Standing.CLOSED):
        return job
    wins = counts(job, launch, seen)
    outcome, reason = endings.judge(job, launch, last)
    job = _update(job, launch, standing=Standing.SETTLED, holds=False, logs_at_site=logs_at_site)
    if last.began_at is not None:
        job = _end_attempt(job, launch, last, outcome if wins else None, reason)
    if not wins:
        return job
    assert last.ending
    if len(seen.members) > 1:
        job, launch = _count_restarts(job, launch, seen.members)
    if output:
        job = replace(job, output=output)
    if outcome is Outcome.SUCCEEDED:
        return _finish(_abandon(job, now), State.SUCCEEDED, reason, now, 0)
    if outcome is Outcome.FAILED:
        return _failed(job, launch, reason, last, now)
    if outcome is Outcome.CANCELLED:
        return _finish(job, State.CANCELLED, reason, now)
    if last.ending.cause == Cause.BUDGET and not launch.stop:
        launch = replace(launch, stop=Stop.PAUSE, over_budget=last.ending.detail)
        job = _move(job, State.STOPPING, None)
    if last.ending.cause == Cause.UNFIT:
        job = _unfit(job, launch, last.ending.detail)
    free = last.ending.cause == Cause.UNFIT or (
        last.began_at is None and last.ending.cause in (Cause.DECLINED, Cause.STOPPED, Cause.PEER)
    )
    return _interrupted(job, launch, reason, now, free=free)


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
        return _update(_disbanded(job, launch), launch, standing=Standing.VOID, stop=Stop.REPLACED)
    if launch.standing is not Standing.LIVE:
        return job
    job = _update(job, launch, standing=Standing.VOID, stop=Stop.REPLACED)
    return _interrupted(job, launch, reason, now, free=True)


def hopeless(job: Job, reason: str, now: float) -> Job:
    """It cannot be started, here or anywhere."""
    return job if job.state in FINAL else _finish(_abandon(job, now), State.FAILED, reason, now)


def unorderable(job: Job, name: str, reason: str, now: float) -> Job:
    """No order can be made for the launch. If the user has since stopped it, that stands."""
    return job if job.launch(name).stop else hopeless(job, reason, now)


def out_of_budget(job: Job, name: str, why: str) -> Job:
    launch = job.launch(name)
    return _stop(_update(job, launch, over_budget=why), Stop.PAUSE) if launch is job.live and not launch.stop else job


def released(job: Job, name: str) -> Job:
    return _update(job, job.launch(name), standing=Standing.CLOSED)


# What the user asks


def cancel(job: Job, now: float, *, force: bool = False) -> Job:
    """With `force` it does not wait to hear that the command has stopped."""
    if job.state in FINAL:
        return job
    if job.live and not force:
        return _stop(job, Stop.CANCEL)
    return _finish(_abandon(job, now, Outcome.CANCELLED, "cancelled"), State.CANCELLED, "cancelled", now)


def prune(job: Job) -> Job:
    """Cancel a running trial that is doing poorly."""
    return replace(_stop(job, Stop.CANCEL), pruned=True) if job.state is State.RUNNING else job


def pause(job: Job) -> Job:
    _require(job, "paused", job.state not in FINAL and not (job.live and job.live.stop is Stop.CANCEL))
    return _stop(job, Stop.PAUSE) if job.live else _move(job, State.PAUSED, _paused_reason(job))


def resume(job: Job) -> Job:
    _require(job, "resumed", job.state not in FINAL, "`monkey retry` queues a failed or cancelled job again")
    if job.live and job.live.stop is Stop.PAUSE:
        return _stop(job, Stop.MOVE)
    return _move(job, State.QUEUED, None) if job.state is State.PAUSED else job


def move(job: Job, needs: Needs) -> Job:
    _require(job, "moved", job.state not in FINAL and not (job.live and job.live.stop is Stop.CANCEL))
    job = replace(job, needs=replace(needs, terms=replace(job.needs.terms, cluster=None)))
    return _stop(job, Stop.MOVE) if job.live else _move(job, State.QUEUED, None)


def preempt(job: Job, *, hard: bool) -> Job:
    _require(job, "preempted", job.state in (State.PREPARING, State.RUNNING))
    return _stop(job, Stop.KILL if hard else Stop.PREEMPT)


def retry(job: Job) -> Job:
    _require(job, "retried", job.state in (State.FAILED, State.CANCELLED), "only a failed or cancelled job can")
    for launch in job.launches:
        if launch.standing is Standing.REPLACED:
            job = _update(job, launch, standing=Standing.VOID)
    fresh: dict[str, Any] = {"failures": 0, "interruptions": 0, "time_used": 0, "exit_code": None, "ended_at": None}
    return _move(replace(job, needs=replace(job.needs, unfit=()), pruned=False, **fresh), State.QUEUED, None)


def _require(job: Job, done: str, possible: bool, advice: str = "") -> None:
    if not possible:
        state = f"has {job.state}" if job.state in (State.SUCCEEDED, State.FAILED) else f"is {job.state}"
        raise MonkeyError(f"{job.id} {state}, so it cannot be {done}{advice and '; ' + advice}.")


# The moves themselves


def _move(job: Job, state: State, reason: str | None) -> Job:
    if state is not job.state and state not in NEXT_STATES[job.state]:
        raise IllegalMove(f"{job.state} to {state} ({reason}): {job}")
    return job if (state, reason) == (job.state, job.reason) else replace(job, state=state, reason=reason)


def _finish(job: Job, state: State, reason: str | None, now: float, code: int | None = None) -> Job:
    return replace(_move(job, state, reason), ended_at=now, exit_code=code)


def _update(job: Job, launch: Launch, **changes: Any) -> Job:
    launches = tuple(replace(each, **changes) if each.name == launch.name else each for each in job.launches)
    job = replace(job, launches=launches)
    return gangs.following(job, job.launch(launch.name)) if job.needs.is_gang else job


def _record(job: Job, attempt: Attempt) -> Job:
    others = [each for each in job.attempts if each.number != attempt.number]
    return replace(job, attempts=tuple(sorted([*others, attempt], key=lambda each: each.number)))


def _attempts_of(job: Job, launch: Launch) -> list[Attempt]:
    return [attempt for attempt in job.attempts if attempt.launch == launch.name]


def _stop(job: Job, why: Stop) -> Job:
    assert job.live
    return _move(_update(job, job.live, stop=why), State.STOPPING, endings.STOPS[why])


def _paused_reason(job: Job) -> str:
    return f"paused; `monkey resume {job.id}` goes on"


def _end_attempt(job: Job, launch: Launch, member: MemberReport, outcome: Outcome | None, reason: str | None) -> Job:
    """With no `outcome`, the attempt was written off before, and only its logs are news."""
    assert member.ending
    attempt = job.attempt(member.attempt) or Attempt(member.attempt, launch.name)
    if attempt.launch != launch.name:
        return job
    code = endings.exit_status(member.ending.code)
    attempt = replace(
        attempt, members=(Member(member.rank, member.host, code, member.sizes), *(m for m in attempt.members if m.rank))
    )
    if not outcome or (attempt.outcome and outcome is Outcome.CANCELLED):
        return _record(job, attempt) if attempt.outcome else job
    runtime = member.ending.ran_for
    if runtime is None:
        runtime = max(0, member.ending.at - (member.started_at or attempt.started_at or member.ending.at))
    ended: dict[str, Any] = {"started_at": attempt.started_at or member.started_at, "ended_at": member.ending.at}
    job = replace(job, time_used=job.time_used + runtime - attempt.runtime)
    return _record(job, replace(attempt, outcome=outcome, reason=reason, runtime=runtime, **ended))


def _write_off(job: Job, launch: Launch, outcome: Outcome, reason: str | None, heard_at: float) -> Job:
    """End an attempt without word from its site. Its number is spent even if it was never seen to begin."""
    attempt = next(reversed(_attempts_of(job, launch)), Attempt(launch.attempt, launch.name))
    if attempt.outcome:  # and the launch was back in its engine's queue
        return job
    runtime = max(0, heard_at - attempt.started_at) if attempt.started_at else 0
    job = _record(job, replace(attempt, outcome=outcome, reason=reason, ended_at=heard_at, runtime=runtime))
    return replace(job, time_used=job.time_used + runtime)


def _abandon(job: Job, now: float, outcome: Outcome = Outcome.CANCELLED, reason: str = "no longer needed") -> Job:
    """The job is ending, so its live launch, if it has one, no longer matters."""
    if not (launch := job.live):
        return job
    if _attempts_of(job, launch):
        job = _write_off(job, launch, outcome, reason, now)
    return _update(job, launch, standing=Standing.VOID, stop=launch.stop or Stop.REPLACED)


def _given_up(job: Job, launch: Launch, standing: Standing, reason: str | None, heard_at: float, now: float) -> Job:
    outcome = Outcome.CANCELLED if launch.stop is Stop.CANCEL else Outcome.INTERRUPTED
    job = _write_off(job, launch, outcome, reason, heard_at)
    job = _update(job, launch, standing=standing, stop=launch.stop or Stop.REPLACED)
    return _interrupted(job, launch, reason, now)


def _vanished(job: Job, launch: Launch, reason: str | None, now: float) -> Job:
    """The site has no trace of a runner, and none can start there now."""
    if launch.standing is Standing.LIVE and _attempts_of(job, launch):
        reason = reason or f"its files on {launch.grant.instance} were removed while it ran"
        job = _given_up(job, launch, Standing.SETTLED, reason, now, now)
    elif launch.standing is Standing.LIVE:
        job = _interrupted(_update(job, launch, standing=Standing.SETTLED), launch, None, now, free=True)
    return _update(_disbanded(job, launch), launch, standing=Standing.SETTLED, holds=False)


def _failed(job: Job, launch: Launch, reason: str | None, member: MemberReport, now: float) -> Job:
    assert member.ending
    job = replace(job, failures=job.failures + 1)
    out_of_time = member.ending.cause in (Cause.TIMEOUT, Cause.TIME_LIMIT)
    if job.failures <= job.retries and not out_of_time:
        return _interrupted(job, launch, f"retry {job.failures} of {job.retries}: {reason}", now, free=True)
    code = None if out_of_time else endings.exit_status(member.ending.code)
    return _finish(job, State.FAILED, reason, now, code)


def _interrupted(job: Job, launch: Launch, reason: str | None, now: float, *, free: bool = False) -> Job:
    """The launch ended with no verdict on the job. What follows depends on why it was being stopped, if it was."""
    if launch.stop is Stop.CANCEL:
        return _finish(job, State.CANCELLED, "cancelled", now)
    if launch.stop is Stop.PAUSE:
        return _move(job, State.PAUSED, launch.over_budget or _paused_reason(job))
    if not (free or launch.checkpointed or launch.stop is Stop.MOVE):
        job = replace(job, interruptions=job.interruptions + 1)
        if job.interruptions > job.max_interruptions:
            advice = "have it save to a `persist` folder more often, or raise `max_interruptions`"
            story = f"interrupted {job.interruptions} times in a row with no new checkpoint (last: {reason}); {advice}"
            return _finish(job, State.FAILED, story, now)
    return _move(job, State.QUEUED, reason)
