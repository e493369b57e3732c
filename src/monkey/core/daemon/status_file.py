"""monkey.status: a table of the current jobs, for `watch cat`."""

import contextlib
import time

from monkey.agent import files
from monkey.common.tables import job_table
from monkey.core.app import Core
from monkey.core.jobs.model import FINAL, State
from monkey.core.results import views

_UNDER_WAY = [State.PROVISIONING, State.PREPARING, State.RUNNING, State.STOPPING]
_SECTIONS = [(_UNDER_WAY, 40), ([State.QUEUED, State.PAUSED], 15), (list(FINAL), 10)]


def write(core: Core, *, running: bool = True) -> None:
    counts = ", ".join(f"{count} {state}" for state, count in sorted(core.db.counts().items())) or "no jobs"
    lines = [f"Monkey at {time.strftime('%Y-%m-%d %H:%M:%S')}: {counts}"]
    if not running:
        lines.append("The core has stopped. Running jobs go on, and any `monkey` command brings this up to date.")
    lines += filter(None, [core.engine.trouble, core.registry.error])
    shown = [
        job for states, most in _SECTIONS for job in views.job_list(core, limit=most, states=list(states), providers=[])
    ]
    text = "\n".join([*lines, "", *job_table(shown, width=160), ""])
    with contextlib.suppress(OSError):
        files.write_atomically(core.home.status, text.encode(errors="backslashreplace"), durable=False)
