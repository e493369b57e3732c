"""Which process is a member's runner: the first to claim its record, or one that takes over when that has died."""

from __future__ import annotations

import os
import sys

from .. import files, processes
from ..site.facts import Ending, Facts, Owner
from ..site.layout import Launch
from ..site.order import Cause
from ..site.record import Record
from ..streams import endpoints


def owner(launch: Launch) -> Owner:
    """This process."""
    return {"host": launch.site.host, "boot": processes.boot_id(), "runner": processes.identity(os.getpid())}


def claim(launch: Launch, attempt: int, rank: int) -> Record | None:
    """Returns None if another runner was first."""
    path = launch.record_path(attempt, rank)
    own, token = owner(launch), files.unique_name()
    facts = Facts(attempt=attempt, rank=rank, token=token, host=own["host"], boot=own["boot"], runner=own["runner"])
    facts["socket"] = endpoints.new_name()
    if launch.site.is_off_host and (node := os.environ.get("SLURMD_NODENAME")):
        facts["slurm_step"] = {"job": os.environ["SLURM_JOB_ID"], "node": node, "python": sys.executable}
    return Record.claim(path, **facts)


def take_over(launch: Launch, path: str, ending: Ending | None) -> tuple[Record, str] | None:
    """Returns the record and the host of the runner that died, or None if it is done or has a live runner."""
    with launch.site.lock(f"{launch.folder}/.heir"):
        record = Record(path)
        facts, host = record.facts, record.facts["host"]
        rebooted = facts["boot"] != processes.boot_id()
        if facts.get("done") or (not rebooted and processes.is_alive(facts["runner"])):
            return None
        if "ending" not in facts:
            cause = Cause.STOPPED if launch.is_stopped() else Cause.REBOOTED if rebooted else Cause.RUNNER_DIED
            record.add(ending={"cause": cause, "at": os.stat(path).st_mtime, **(facts.get("stopping") or ending or {})})
        record.add(**owner(launch), leader=None if rebooted else facts.get("leader"))
    endpoints.remove(facts.get("socket"))
    return record, host
