"""What a batch script printed before it was interrupted, which its --output file begins with in the next launch."""

import contextlib
import itertools
import os

from monkey.agent.site.layout import Site
from monkey.agent.site.order_parts import BatchScript
from monkey.agent.storage.listing import list_paths
from monkey.agent.storage.snapshot import take_snapshot
from monkey.core.jobs.model import Job, Outcome


def snapshot_of(site: Site, job: Job) -> BatchScript:
    """Keys for the order's `batch_script`. No checkpoint holds that file, since a longer log is no progress."""
    last = itertools.takewhile(lambda attempt: attempt.outcome is Outcome.INTERRUPTED, reversed(job.attempts))
    paths = [site.launch(attempt.launch).stream_path(attempt.number, 0, "log") for attempt in last][::-1]
    if not (names := [os.path.relpath(path, site.path) for path in paths if os.path.isfile(path)]):
        return {}
    with contextlib.suppress(OSError), site.store.writer() as writer:
        return {
            "earlier": take_snapshot(writer, site.path, list_paths(site.path, names), {}).ref,
            "earlier_logs": names,
        }
    return {}
