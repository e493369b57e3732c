"""What is kept of a member once its command has ended."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any

from . import files, runtime, trees
from .member import Member
from .metrics.recorder import Recorder
from .order import Cause
from .workspace import Workspace


def collect(workspace: Workspace, recorder: Recorder, store_lock: contextlib.ExitStack) -> dict[str, Any]:
    """Store the last checkpoint and the outputs. Unlike the command, this may be tried again and again."""
    member = workspace.member
    facts = member.record.facts
    if "leader" not in facts and facts["ending"]["cause"] not in (Cause.RUNNER_DIED, Cause.REBOOTED):
        return {}
    ending = facts["ending"]
    succeeded = ending["cause"] == Cause.EXITED and ending["code"] == 0
    workspace.check_datasets()
    workspace.inspect()
    failures = 0
    while True:
        try:
            store_lock.enter_context(member.site.store.lock())
            if member.order.persist and ending.get("clean") and not succeeded:
                workspace.checkpoint(workspace.list_persisted(), lambda: True, final=True)
            output = workspace.collect(final=True)
            recorder.finish(path for path, _ in trees.walk(member.site.store, output.ref))
            runtime.record_python(member)
            return {"output": output.ref, "output_size": output.size}
        except (OSError, RecursionError) as error:
            store_lock.close()  # `monkey gc` is how room is made
            if files.is_out_of_space(error):
                member.stage(f"the disk of {member.site.host} is full; the outputs wait for some space")
                time.sleep(1)
            elif (failures := failures + 1) < 3:
                with contextlib.suppress(OSError, RecursionError):
                    files.open_up(member.project)
            else:
                return _set_aside(member, error)


def _set_aside(member: Member, error: Exception) -> dict[str, Any]:
    kept = f"{member.site.path}/uncollected/{os.path.basename(member.scratch)}"
    os.makedirs(os.path.dirname(kept), exist_ok=True)
    os.rename(member.scratch, kept)
    return {"uncollected": f"its outputs could not be stored ({error!s:.200}) and are in {kept}"}
