"""What the end of a member means for its attempt, in words that the user can act on."""

import signal

from monkey.agent.order import Cause
from monkey.core.model import Job, Launch, Outcome, Stop
from monkey.providers.contract import MemberReport
from monkey.spec.units import format_duration

STOPS = {
    Stop.CANCEL: "cancelled",
    Stop.PAUSE: "paused",
    Stop.MOVE: "moved",
    Stop.PREEMPT: "preempted on request",
    Stop.KILL: "preempted on request, with no warning",
    Stop.REPLACED: "replaced by a later attempt",
}
_INTERRUPTIONS = {
    Cause.SIGNALLED: "{} told it to stop, as when a machine shuts down",
    Cause.RUNNER_DIED: "its runner on {} was killed",
    Cause.REBOOTED: "{} restarted",
    Cause.STOPPED: "it was stopped on {}",
}


def judge(job: Job, launch: Launch, member: MemberReport) -> tuple[Outcome, str | None]:
    ending = member.ending
    assert ending
    if ending.cause == Cause.EXITED and ending.code == 0:
        return Outcome.SUCCEEDED, member.uncollected
    if ending.cause == Cause.EXITED:
        return Outcome.FAILED, _exit_reason(ending.code or 0, launch)
    if ending.cause == Cause.TIMEOUT:
        return Outcome.FAILED, f"it reached its timeout of {format_duration(job.timeout or 0)}"
    if ending.cause == Cause.BROKEN:
        return Outcome.FAILED, ending.detail
    if launch.stop is Stop.CANCEL:
        return Outcome.CANCELLED, STOPS[Stop.CANCEL]
    if launch.stop and ending.cause == Cause.STOPPED:
        return Outcome.INTERRUPTED, STOPS[launch.stop]
    template = _INTERRUPTIONS.get(ending.cause)
    return Outcome.INTERRUPTED, template.format(launch.grant.instance) if template else ending.detail or ending.cause


def exit_status(code: int | None) -> int | None:
    """As a shell reports it."""
    return 128 - code if code and code < 0 else code


def _exit_reason(code: int, launch: Launch) -> str:
    if code in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return f"the command was killed by SIGKILL, which usually means it ran out of memory on {launch.grant.instance}"
    if code < 0:
        return f"the command was killed by signal {-code} ({signal.strsignal(-code) if -code < signal.NSIG else '?'})"
    hint = {126: " (not executable)", 127: " (command not found)"}.get(code, "")
    return f"the command exited with status {code}{hint}"
