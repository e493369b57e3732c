"""The legal moves, and the changes to launches and attempts that events are made of."""

from dataclasses import replace
from typing import Any

from monkey.agent.site.order import Cause
from monkey.common.units import plural
from monkey.core.jobs import endings, gangs
from monkey.core.jobs.lifecycle import checkpoints
from monkey.core.jobs.model import FINAL, Attempt, Job, Launch, Member, Outcome, Output, Standing, State, Stop
from monkey.providers.contract import MemberReport

_ROUNDS_IN_VAIN = 3
_TRIES_OF_A_DISK = 3  # as it is, with its idle caches freed, and with no other job on it
_TRIES_OF_ALL_DISKS = 7  # where each launch gets a new one, none is ever ruled out

NEXT_STATES: dict[State, set[State]] = {
    # A queued or paused job succeeds when an attempt that was given up for lost turns out to have finished.
    # One in an engine's queue is queued, with a live launch, and goes back there after each interruption.
    State.QUEUED: {State.PROVISIONING, State.PREPARING, State.RUNNING, State.STOPPING, State.PAUSED, *FINAL},
    State.PROVISIONING: {State.PREPARING, State.RUNNING, State.STOPPING, State.QUEUED, State.PAUSED, *FINAL},
    State.PREPARING: {State.RUNNING, State.STOPPING, State.QUEUED, State.PAUSED, *FINAL},
    State.RUNNING: {State.PREPARING, State.STOPPING, State.QUEUED, *FINAL},
    State.STOPPING: {State.QUEUED, State.PAUSED, *FINAL},
    State.PAUSED: {State.QUEUED, State.CANCELLED, State.SUCCEEDED},
    State.SUCCEEDED: set(),
    State.FAILED: {State.QUEUED},
    State.CANCELLED: {State.QUEUED},
}


class IllegalMove(Exception):
    """A bug in this module, never a user's mistake."""


def to(job: Job, state: State, reason: str | None) -> Job:
    if state is not job.state and state not in NEXT_STATES[job.state]:
        raise IllegalMove(f"{job.state} to {state} ({reason}): {job}")
    return job if (state, reason) == (job.state, job.reason) else replace(job, state=state, reason=reason)


def finish(job: Job, state: State, reason: str | None, now: float, code: int | None = None) -> Job:
    return checkpoints.trimmed(replace(to(job, state, reason), ended_at=now, exit_code=code))


def update(job: Job, launch: Launch, **changes: Any) -> Job:
    launches = tuple(replace(each, **changes) if each.name == launch.name else each for each in job.launches)
    job = replace(job, launches=launches)
    return gangs.following(job, job.launch(launch.name)) if job.needs.is_gang else job


def record(job: Job, attempt: Attempt) -> Job:
    others = [each for each in job.attempts if each.number != attempt.number]
    return replace(job, attempts=tuple(sorted([*others, attempt], key=lambda each: each.number)))


def attempts_of(job: Job, launch: Launch) -> list[Attempt]:
    return [attempt for attempt in job.attempts if attempt.launch == launch.name]


def stop(job: Job, why: Stop) -> Job:
    assert job.live
    return to(update(job, job.live, stop=why), State.STOPPING, endings.STOPS[why])


def paused_reason(job: Job) -> str:
    has_nothing = job.attempts and not (job.checkpoint or (job.output and job.output.provider))
    return f"paused; `monkey resume {job.id}` {'starts it over, as it has no checkpoint' if has_nothing else 'goes on'}"


def noted(job: Job, launch: Launch, member: MemberReport, output: Output | None = None) -> Job:
    """With what is known of the attempt's files."""
    attempt = job.attempt(member.attempt)
    if not attempt or attempt.launch != launch.name:
        return job
    told = replace(attempt, folder=member.folder, restored_until=member.restored_until, output=output or attempt.output)
    told = replace(told, started_over=member.started_over, downloads=member.downloads)
    return job if told == attempt else record(job, told)


def end_attempt(job: Job, launch: Launch, member: MemberReport, outcome: Outcome | None, reason: str | None) -> Job:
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
        return record(job, attempt) if attempt.outcome else job
    runtime = member.ending.ran_for
    if runtime is None:
        runtime = max(0, member.ending.at - (member.started_at or attempt.started_at or member.ending.at))
    attempt = replace(attempt, started_at=attempt.started_at or member.started_at, ended_at=member.ending.at)
    job = replace(job, time_used=job.time_used + runtime - attempt.runtime)
    return record(
        job, replace(attempt, outcome=outcome, reason=reason, runtime=runtime, culprit_rank=member.ending.culprit_rank)
    )


def write_off(job: Job, launch: Launch, outcome: Outcome, reason: str | None, heard_at: float) -> Job:
    """End an attempt without word from its site. Its number is spent even if it was never seen to begin."""
    attempt = next(reversed(attempts_of(job, launch)), Attempt(launch.attempt, launch.name))
    if attempt.outcome:  # and the launch was back in its engine's queue
        return job
    runtime = max(0, heard_at - attempt.started_at) if attempt.started_at else 0
    job = record(job, replace(attempt, outcome=outcome, reason=reason, ended_at=heard_at, runtime=runtime))
    return replace(job, time_used=job.time_used + runtime)


def abandon(job: Job, now: float, outcome: Outcome = Outcome.CANCELLED, reason: str = "no longer needed") -> Job:
    """The job is ending, so its live launch, if it has one, no longer matters."""
    if not (launch := job.live):
        return job
    if attempts_of(job, launch):
        job = write_off(job, launch, outcome, reason, now)
    return update(job, launch, standing=Standing.VOID, stop=launch.stop or Stop.REPLACED)


def given_up(job: Job, launch: Launch, standing: Standing, reason: str | None, heard_at: float, now: float) -> Job:
    outcome = Outcome.CANCELLED if launch.stop is Stop.CANCEL else Outcome.INTERRUPTED
    job = write_off(job, launch, outcome, reason, heard_at)
    job = update(job, launch, standing=standing, stop=launch.stop or Stop.REPLACED)
    return interrupted(job, launch, reason, now)


def vanished(job: Job, launch: Launch, reason: str | None, now: float) -> Job:
    """The site has no trace of a runner, and none can start there now."""
    job = turned_out(job, launch)
    if launch.standing is Standing.LIVE and attempts_of(job, launch):
        reason = reason or f"its files on {launch.allocation.instance} were removed while it ran"
        job = given_up(job, launch, Standing.SETTLED, reason, now, now)
    elif launch.standing is Standing.LIVE:
        job = interrupted(update(job, launch, standing=Standing.SETTLED), launch, None, now, free=True)
    return update(disbanded(job, launch), launch, standing=Standing.SETTLED, holds=False)


def turned_out(job: Job, launch: Launch) -> Job:
    """A job that its shell has let down queues by itself, though the core may have yet to hear of the shell's end."""
    is_let_down = launch.allocation.within and launch.standing is not Standing.VOID and not launch.stop
    return replace(job, needs=replace(job.needs, within=None)) if is_let_down else job


def failed(job: Job, launch: Launch, reason: str | None, member: MemberReport, now: float) -> Job:
    assert member.ending
    job, fallback = checkpoints.fallen_back(job) if member.failed_on_loading else (job, None)
    if fallback and (attempt := job.attempt(member.attempt)):
        job = record(job, replace(attempt, reason=f"{reason}; {fallback}"))
        return interrupted(job, launch, fallback, now, free=True)
    job = replace(job, failures=job.failures + 1)
    out_of_time = member.ending.cause in (Cause.TIMEOUT, Cause.TIME_LIMIT)
    if job.failures <= job.retries and not out_of_time:
        return interrupted(job, launch, f"retry {job.failures} of {job.retries}: {reason}", now, free=True)
    code = None if out_of_time else endings.exit_status(member.ending.code)
    return finish(job, State.FAILED, reason, now, code)


def interrupted(job: Job, launch: Launch, reason: str | None, now: float, *, free: bool = False) -> Job:
    """The launch ended with no verdict on the job. What follows depends on why it was being stopped, if it was."""
    job = replace(job, interruptions=0) if launch.checkpointed else job
    if launch.stop is Stop.CANCEL:
        return finish(job, State.CANCELLED, "cancelled", now)
    if launch.stop is Stop.PAUSE:
        return to(job, State.PAUSED, launch.over_budget or paused_reason(job))
    if len(job.needs.no_room) >= _TRIES_OF_ALL_DISKS * len(job.needs.members):
        story = f"it found too little disk to start {len(job.needs.no_room)} times (last: {reason})"
        return finish(
            job, State.FAILED, f"{story}; free some space or ask for a larger disk, and `monkey retry` it", now
        )
    if job.needs.is_gang and job.state is not State.RUNNING and gangs.paid_in_vain(job) >= _ROUNDS_IN_VAIN:
        story = f"{launch.allocation.provider} gave machines to only some members, {_ROUNDS_IN_VAIN} times in a row"
        advice = f"see to your quota, or ask for fewer; `monkey resume {job.id}` tries again"
        return to(update(job, launch, stop=Stop.PAUSE), State.PAUSED, f"{story}; {advice}")
    has_run = any(attempt.started_at for attempt in attempts_of(job, launch))
    if job.needs.runs_once and has_run and not (free or launch.stop is Stop.MOVE):
        if job.needs.is_shell:
            advice = f"; `monkey shell {job.id}` opens another with its files"
        else:
            advice = f", and it has --no-requeue; `monkey retry {job.id}` runs it again"
        return finish(job, State.FAILED, (reason or "it was interrupted") + advice, now)
    if not (free or launch.checkpointed or launch.stop in (Stop.MOVE, Stop.BEHIND)):
        job = replace(job, interruptions=job.interruptions + 1)
        if job.interruptions > job.max_interruptions:
            advice = f"{endings.HOW_TO_RESUME}, or raise `max_interruptions`"
            story = (
                f"interrupted {plural(job.interruptions, 'time')} in a row with no progress (last: {reason}); {advice}"
            )
            return finish(job, State.FAILED, story, now)
    return to(job, State.QUEUED, reason)


def disbanded(job: Job, peer: Launch) -> Job:
    return stop(job, Stop.DISBAND) if peer.standing is Standing.PEER and not peer.stop else job


def unfit(job: Job, launch: Launch, why: str | None) -> Job:
    unfit = (launch.allocation.provider, launch.allocation.instance, why or "")
    return job if unfit in job.needs.unfit else replace(job, needs=replace(job.needs, unfit=(*job.needs.unfit, unfit)))


def without_room(job: Job, launch: Launch, reason: str | None) -> Job:
    """Its disk filled up before the command could start."""
    if launch.name in job.needs.no_room:
        return job
    job = replace(job, needs=replace(job.needs, no_room=(*job.needs.no_room, launch.name)))
    allocation = launch.allocation  # a machine that was made for it has nothing to free
    if not allocation.unready and job.times_without_room(allocation.provider, allocation.instance) < _TRIES_OF_A_DISK:
        return job
    story = f"has too little disk for it, even with Monkey's idle caches freed ({reason})"
    return unfit(job, launch, f"{story}; free some space there, and `monkey retry` it")
