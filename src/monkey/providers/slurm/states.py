"""What Slurm's states mean for a launch whose runner has not said how it ended."""

import re

from monkey.agent.site.facts import Ending
from monkey.agent.site.order import Cause
from monkey.providers.base.status_poller import Phase, Status

_WAITING = {"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
_NO_RUNNER = "Slurm ended it as {} before Monkey's runner did; see that the nodes have Python 3.8 and share `path`."
_ENDINGS = {
    "COMPLETED": (Cause.BROKEN, _NO_RUNNER.format("COMPLETED")),
    "FAILED": (Cause.BROKEN, _NO_RUNNER.format("FAILED")),
    "DEADLINE": (Cause.BROKEN, "Slurm could not run it before its --deadline."),
    "OUT_OF_MEMORY": (Cause.OUT_OF_MEMORY, None),
    "CANCELLED": (Cause.CANCELLED, "cancelled in Slurm"),
    "TIMEOUT": (Cause.TIME_LIMIT, "it reached Slurm's time limit"),
    "PREEMPTED": (Cause.VANISHED, "Slurm preempted it"),
    "NODE_FAIL": (Cause.VANISHED, "its node failed"),
    "BOOT_FAIL": (Cause.VANISHED, "its node failed to boot"),
    "REVOKED": (Cause.VANISHED, "Slurm revoked it"),
}
_MEANINGS = {
    "Priority": "other jobs are ahead",
    "Resources": "it is next, when nodes come free",
    "BeginTime": "a requeued job waits a little",
    "JobArrayTaskLimit": "its sweep runs only so many at once",
    "Dependency": "it comes after other jobs, or after an earlier array of its sweep",
    "PartitionTimeLimit": "it asks for more `time` than the partition allows, and will never start so",
    "PartitionConfig": "no node of the partition can take it",
    "PartitionNodeLimit": "the partition has too few nodes, or they are down",
    "JobHeldUser": "`scontrol release` lets it go",
    "JobHeldAdmin": "an administrator holds it",
}


def status_of(job: str, state: str, nodes: str = "", reason: str = "None") -> Status:
    if re.match("DependencyNever", reason) or (state == "CANCELLED" and reason == "DependencyNeverSatisfied"):
        return Status(Phase.ENDED, "a job that it runs after did not succeed")
    if state in _WAITING:
        why = "" if reason == "None" else f": {reason}" + (f" ({_MEANINGS[reason]})" if reason in _MEANINGS else "")
        return Status(Phase.WAITING, f"pending in Slurm as job {job}{why}")
    if state in _ENDINGS:
        cause, detail = _ENDINGS[state]
        return Status(Phase.ENDED, f"Slurm's job {job} ended as {state}", {"cause": cause, "detail": detail})
    return Status(
        Phase.ALIVE,
        f"Slurm's job {job} is {state} on {nodes or 'its node'}",
        is_frozen=state in ("SUSPENDED", "STOPPED"),
    )


def unlisted(job: str | None, timeout: float) -> Status:
    """An empty answer is no proof: a controller under load gives those."""
    story = f"Slurm no longer lists job {job}" if job else "sbatch gave no clear answer, and Slurm does not list it"
    ending = Ending(cause=Cause.VANISHED, detail=f"{story}, and it left no exit record")
    return Status(Phase.ALIVE, f"{story}; it is started again if that lasts", ending, timeout)
