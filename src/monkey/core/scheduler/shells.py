"""Placement of a job on the resources that a shell holds. It takes nothing from any machine or limit. No I/O."""

from collections.abc import Mapping
from dataclasses import replace

from monkey.core.jobs.model import Allocation, Job, State
from monkey.core.scheduler.fit import Pool

_ON_ITS_WAY = (State.QUEUED, State.PROVISIONING, State.PREPARING)


def find(job: Job, shells: Mapping[str, Job], pools: Mapping[str, Pool]) -> Allocation | str | None:
    """Where it can start, or why it must wait. None if it has no shell, or no longer, and queues as others do."""
    if not (shell := shells.get(job.needs.within or "")):
        return None
    if shell.state in _ON_ITS_WAY:
        return f"it runs in the shell {shell.id}, which is {shell.state}"
    if shell.state is not State.RUNNING or not shell.live:
        return None
    held = shell.live.allocation
    if held.provider not in pools or held.provider not in dict(job.needs.places):
        return None
    machine = next((each for each in pools[held.provider].machines if each.engine or each.name == held.instance), None)
    return (machine.trouble or replace(held, unready=False, within=shell.live.name)) if machine else None
