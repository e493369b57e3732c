"""What is kept of a member once its command has ended."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from typing import Callable

from .. import files
from ..checkpoints import mending
from ..checkpoints.saver import Saver
from ..folder import delivery, parents
from ..folder.workspace import Workspace
from ..metrics.recorder import Recorder
from ..site.facts import Results
from ..site.member import Member
from ..site.order import Cause, has_succeeded
from ..storage import trees
from ..storage.manifest import EMPTY, FOLDER, Entry
from . import runtime

_SUDDEN = (Cause.RUNNER_DIED, Cause.REBOOTED)  # the record may not show that the command had started


def collect(
    workspace: Workspace, recorder: Recorder, conclude: Callable[[], Saver | None], store_lock: contextlib.ExitStack
) -> Results:
    """Store the last checkpoint, by `conclude`, and the outputs. Unlike the command, this may be tried again."""
    member = workspace.member
    facts = member.record.facts
    has_inputs = member.order.checkpoint or member.order.start  # which may be only half laid out
    if "leader" not in facts and (has_inputs or facts["ending"]["cause"] not in _SUDDEN):
        return {}
    workspace.additions.take_away()
    if facts["ending"]["cause"] == Cause.PURGED:  # A later attempt might start from its outputs.
        return {}
    workspace.check_datasets()
    workspace.inspect()
    failures = 0
    while True:
        try:
            store_lock.enter_context(member.site.store.lock())
            if has_succeeded(facts) and not member.order.gang and workspace.untouched:
                output = Entry(FOLDER, EMPTY)
            else:
                mend = functools.partial(mending.at_the_end, workspace, conclude(), succeeded=has_succeeded(facts))
                output = workspace.collect(mend=mend)
            recorder.finish(parents.real_path(path) for path, _ in trees.walk(member.site.store, output.ref))
            runtime.record_python(member)
            runtime.record_deleted(member, workspace.deleted())
            delivery.deliver(member, output.ref)
            return {"output": output.ref, "output_size": output.size}
        except (OSError, RecursionError) as error:
            store_lock.close()  # `monkey gc` is how room is made
            if files.is_out_of_space(error):
                member.stage(f"the disk of {member.site.host} is full; the outputs wait for some space")
                time.sleep(1)
            elif (failures := failures + 1) < 3:
                with contextlib.suppress(OSError, RecursionError):
                    files.open_up(member.outermost)
            else:
                return _set_aside(member, error)


def _set_aside(member: Member, error: Exception) -> Results:
    member.vacate_folder()
    kept = f"{member.site.path}/uncollected/{os.path.basename(member.scratch)}"
    os.makedirs(os.path.dirname(kept), exist_ok=True)
    os.rename(member.scratch, kept)
    return {"uncollected": f"its outputs could not be stored ({member.mask.text(str(error)):.200}) and are in {kept}"}
