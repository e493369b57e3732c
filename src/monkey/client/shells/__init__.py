"""The client's part of `monkey shell`: asking for one, and sending it the project's edits."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monkey.spec.views.jobs import FullJobView


def can_follow(job: FullJobView) -> bool:
    return job["mine"] and os.path.isdir(job["folder"])


def followed(job: FullJobView, is_asked: bool = False) -> contextlib.AbstractContextManager[None]:
    """A shell that was opened with --follow does so whenever its owner is at it, where the project is."""
    if not (is_asked or (job["follows"] and can_follow(job))):
        return contextlib.nullcontext()
    from monkey.client.shells.following import following

    return following(job)
