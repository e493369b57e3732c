"""Says why a member failed, in words for the user: as it was prepared, as it was started, or as it ran."""

from __future__ import annotations

import os
import traceback

from .. import files
from ..caches import inputs
from ..folder import left_out
from ..folder.libraries import read_text
from ..folder.workspace import Workspace
from ..gang.connection import Absent
from ..hardware import gpus
from ..site.facts import Ending
from ..site.member import Member
from ..site.order import Cause, OutOfSpace, Unfit, Unprepared
from ..storage.manifest import BadManifest
from . import error_line


def of_preparing(member: Member, error: Exception) -> Ending:
    """Call this while handling the error."""
    if isinstance(error, Unfit):
        return {"cause": Cause.UNFIT, "detail": member.mask.text(str(error))}
    if isinstance(error, (gpus.Taken, Absent)):
        return {"cause": Cause.DECLINED, "detail": str(error)}
    if inputs.were_purged(member.site, member.order, error):
        return {"cause": Cause.PURGED, "detail": "some of its files were purged at the site, and are sent again"}
    if files.is_out_of_space(error):
        return {"cause": Cause.NO_ROOM, "detail": f"the disk of {member.site.host} is full"}
    if isinstance(error, (Unprepared, BadManifest, OSError)):
        detail = str(error)
    else:
        detail = f"Monkey's runner failed: {error!r}"
        member.note(traceback.format_exc())
    cause = Cause.NO_ROOM if isinstance(error, OutOfSpace) else Cause.BROKEN
    return {"cause": cause, "detail": member.mask.text(detail)[:1000]}


def of_starting(member: Member, program: str, cwd: str, error: OSError) -> Ending:
    """The program was not found, or may not be run. The exit status is the one that a shell would give."""
    if isinstance(error, PermissionError):
        code, why = 126, "permission denied; is it executable (`chmod +x`)?"
    elif "/" in program and os.path.exists(os.path.join(cwd, program)):
        code, why = 127, "its interpreter was not found; check its #! line, and that it has no CRLF line ends"
    else:
        advice = "; use `python3`, or list the job's packages in a requirements.txt"
        code, why = 127, "command not found" + advice * (program == "python")
    return {"cause": Cause.BROKEN, "code": code, "detail": f"{member.mask.text(program):.200}: {why}"}


def of_the_command(workspace: Workspace) -> str | None:
    """What its log gives as the cause, led by Monkey's own part in that, if it had one."""
    said = files.last_text(workspace.member.stream("log"), error_line.TAIL)
    line = error_line.find(said)
    cause = left_out.explain(workspace.order, workspace.root, said) or workspace.data.explain(line or "")
    if "BdbQuit" in (line or "") and not workspace.order.tty:
        cause = "it came to a breakpoint, and a debugger needs a terminal; use `monkey run --tty`"
    return f"{cause} ({line})" if cause and line else cause or line


def of_an_import(member: Member) -> str | None:
    """Why the hook in the job's Python refused a module. The job fails even if its script has caught the error."""
    return member.mask.text(read_text(f"{member.control}/refused"))[:1000] or None
