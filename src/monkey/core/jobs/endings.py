"""What the end of a member means for its attempt, in words that the user can act on."""

import signal

from monkey.agent.site.order import Cause
from monkey.common.units import format_duration, format_size
from monkey.core.jobs.model import Job, Launch, Outcome, Stop
from monkey.providers.contract import MemberReport

HOW_TO_RESUME = "have it save as it goes and load what it saved (--resume-with gives it a flag for that)"
STOPS = {
    Stop.CANCEL: "cancelled",
    Stop.PAUSE: "paused",
    Stop.MOVE: "moved",
    Stop.PREEMPT: "preempted on request",
    Stop.KILL: "preempted on request, with no warning",
    Stop.DISBAND: "one of its members was lost, or could not start",
    Stop.REPLACED: "replaced by a later attempt",
    Stop.BEHIND: "an earlier attempt has come back, and is further on",
}
_INTERRUPTIONS = {
    Cause.SIGNALLED: "{} told it to stop, as when a machine shuts down",
    Cause.RUNNER_DIED: "its runner on {} was killed",
    Cause.REBOOTED: "{} restarted",
    Cause.VANISHED: "its node or pod on {} was lost",
    Cause.PEER: "another of its members stopped",
    Cause.STOPPED: "it was stopped on {}",
}
_OF_THE_SHELL = (Cause.SIGNALLED, Cause.TIME_LIMIT, Cause.CANCELLED)


def judge(job: Job, launch: Launch, member: MemberReport) -> tuple[Outcome, str | None]:
    outcome, reason = _judge(job, launch, member)
    culprit = member.ending and member.ending.culprit
    reason = f"{culprit} failed first: {reason}" if culprit else reason
    return outcome, "; ".join(filter(None, (reason, member.remark, member.uncollected))) or None


def _judge(job: Job, launch: Launch, member: MemberReport) -> tuple[Outcome, str | None]:
    ending = member.ending
    assert ending
    if ending.cause == Cause.EXITED and ending.code == 0:
        return Outcome.SUCCEEDED, None
    if ending.cause == Cause.EXITED:
        where = "there" if ending.culprit else f"on {launch.allocation.instance}"
        return Outcome.FAILED, _exit_reason(ending.code or 0, where, ending.detail)
    if ending.cause == Cause.TIMEOUT:
        return Outcome.FAILED, f"it reached its timeout of {format_duration(job.timeout or 0)}"
    if ending.cause == Cause.BROKEN:
        return Outcome.FAILED, ending.detail
    if ending.cause == Cause.OUT_OF_MEMORY:
        limit = f" (it had {format_size(launch.allocation.memory)})" if launch.allocation.memory else ""
        return Outcome.FAILED, f"it ran out of memory{limit}; ask for more with --memory"
    if launch.stop is Stop.CANCEL:
        return Outcome.CANCELLED, STOPS[Stop.CANCEL]
    if launch.stop and (
        ending.cause in (Cause.STOPPED, Cause.CANCELLED) or (ending.cause == Cause.PEER and not ending.detail)
    ):
        return Outcome.INTERRUPTED, launch.over_budget or STOPS[launch.stop]
    if launch.allocation.within and ending.cause in _OF_THE_SHELL:
        return Outcome.INTERRUPTED, "the shell that it ran in lost its resources"
    if ending.cause == Cause.CANCELLED:
        return Outcome.CANCELLED, ending.detail
    if ending.cause == Cause.TIME_LIMIT and not (member.checkpointed or launch.stop or job.needs.is_shell):
        advice = f"{HOW_TO_RESUME}, or give it more with `monkey retry --time`"
        story = "after starting over" if member.started_over else "with no new checkpoint"
        return Outcome.FAILED, f"{ending.detail} {story}, so another attempt would get no further; {advice}"
    return Outcome.INTERRUPTED, interruption(launch, member)


def interruption(launch: Launch, member: MemberReport) -> str:
    assert member.ending
    return member.ending.detail or _INTERRUPTIONS.get(member.ending.cause, member.ending.cause).format(
        launch.allocation.instance
    )


def exit_status(code: int | None) -> int | None:
    """As a shell reports it."""
    return 128 - code if code and code < 0 else code


def _exit_reason(code: int, where: str, error_line: str | None) -> str:
    if code in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return f"the command was killed by SIGKILL, which usually means it ran out of memory {where}"
    said = f": {error_line}" if error_line else ""
    if code < 0:
        name = signal.strsignal(-code) if -code < signal.NSIG else "?"
        return f"the command was killed by signal {-code} ({name}){said}"
    hint = {126: " (not executable)", 127: " (command not found)"}.get(code, "")
    return f"the command exited with status {code}{said or hint}"
