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
    """Whether the folder with this inventory is too old for a job to start on. Sites do not purge home folders."""
    in_a_home = f"{os.path.realpath(site.path)}/".startswith(f"{os.path.realpath(os.path.expanduser('~'))}/")
    return site.is_remote and inventory.taken_at(note) < now - _SAFE_AGE and not in_a_home


class SharedInput(NamedTuple):
    """A dataset's layout or an environment, which a member uses and other jobs may share."""

    name: str  # As the user knows it.
    root: str
    note: str  # The path of its inventory.
    is_copied: bool = False  # The job has a copy, whose files have the same dates.
    is_writable: bool = False

    def was_purged(self, retried_at: float | None) -> bool:
        """Whether it has lost files, other than by the job's own act. A later attempt gives the time of its order."""
        taken_at = inventory.taken_at(self.note)
        if taken_at > time.time() - _SAFE_AGE and self.is_copied:
            return False
        if inventory.is_whole(self.root, self.note, afresh=True):
            return False
        if taken_at <= time.time() - _SAFE_AGE:
            return True
        if retried_at and taken_at >= retried_at:  # A copy that was made for the new attempt has lost files too.
            return False
        # A purge leaves the folders, and `pip install --upgrade` does not.
        return not self.is_writable or inventory.has_its_folders(self.root, self.note)
