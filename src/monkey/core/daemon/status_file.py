"""monkey.status: a table of the current jobs, for `watch cat`."""

import contextlib
import time

from monkey.agent import files
from monkey.common.home import Home
from monkey.core.jobs.model import FINAL, State
from monkey.core.launches.registry import Registry
from monkey.core.results.job_views import JobViews
from monkey.core.store.job_store import JobStore
from monkey.spec.views.job_table import job_table

_UNDER_WAY = [State.PROVISIONING, State.PREPARING, State.RUNNING, State.STOPPING]
_SECTIONS = [(_UNDER_WAY, 40), ([State.QUEUED, State.PAUSED], 15), (list(FINAL), 10)]


def write(store: JobStore, registry: Registry, home: Home, job_views: JobViews, *, running: bool = True) -> None:
    counts = ", ".join(f"{count} {state}" for state, count in sorted(store.history.counts().items())) or "no jobs"
    lines = [f"Monkey at {time.strftime('%Y-%m-%d %H:%M:%S')}: {counts}"]
    if not running:
        lines.append("The core has stopped. Running jobs go on, and any `monkey` command brings this up to date.")
    lines += filter(None, [store.trouble, registry.error])
    shown = [job for states, most in _SECTIONS for job in job_views.of_stored(store.history.newest(most, states))]
    text = "\n".join([*lines, "", *job_table(shown, width=160), ""])
    with contextlib.suppress(OSError):
        files.write_atomically(home.status, text.encode(errors="backslashreplace"), durable=False)
