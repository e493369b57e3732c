"""Keeps a job's result right where a site deletes old files, as it does on scratch.

No file is touched to keep it. A dataset or environment is made anew well before it could be due, and a runner looks
at those that it uses before it stores anything that the job has made from them.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from ..site.layout import Site
from . import inventory

# The shortest policies known allow 14 days, so a job that starts on a younger copy has a week.
_SAFE_AGE = 7 * 86400


def is_due_for_renewal(site: Site, note: str, now: float) -> bool:
    """Whether the folder with this inventory is too old for a job to start on."""
    return site.is_remote and _is_at_risk(note, now)


def _is_at_risk(note: str, now: float) -> bool:
    """Sites do not purge home folders, so there a copy may grow as old as it likes."""
    if inventory.taken_at(note) >= now - _SAFE_AGE:
        return False
    return not os.path.realpath(note).startswith(f"{os.path.realpath(os.path.expanduser('~'))}/")


class SharedInput(NamedTuple):
    """A dataset's layout or an environment, which a member uses and other jobs may share."""

    name: str  # As the user knows it.
    root: str
    note: str  # The path of its inventory.
    is_copied: bool = False  # The job has a copy, whose files have the same dates.
    is_writable: bool = False

    def was_purged(self, retried_at: float | None) -> bool:
        """Whether it has lost files, other than by the job's own act. A later attempt gives the time of its order."""
        is_at_risk = _is_at_risk(self.note, time.time())
        if self.is_copied and not is_at_risk:
            return False
        if inventory.is_whole(self.root, self.note, afresh=True):
            return False
        if is_at_risk:
            return True
        # A copy that was made for the new attempt has lost files too.
        if retried_at and inventory.taken_at(self.note) >= retried_at:
            return False
        # A purge leaves the folders, and `pip install --upgrade` does not.
        return not self.is_writable or inventory.has_its_folders(self.root, self.note)
