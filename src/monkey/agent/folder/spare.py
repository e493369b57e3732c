"""The folder of a job that changed nothing in it. Its runner's next job takes it over, if it has the same code.

This saves about a tenth of the time of a sweep of trivial jobs.
"""

from __future__ import annotations

import os
import stat

from .. import files
from ..site.member import Member
from ..storage.listing import stamp_of
from ..storage.manifest import FILE, FOLDER
from ..storage.snapshot import StatCache
from . import parents

PREFIX = ".spare-"  # hidden, so that `gc` does not start on a folder that a job is about to take


class Spare:
    """A runner's process keeps at most one folder here. If it does not suit the next job, that lays out its own."""

    def __init__(self) -> None:
        self._path = self._code = ""
        self._cache: StatCache = {}

    def keep(self, member: Member, cache: StatCache) -> None:
        self.close()
        self._path = f"{member.site.path}/work/{PREFIX}{member.token}"
        self._code, self._cache = member.order.code, cache
        os.rename(member.scratch, self._path)

    def give(self, member: Member) -> StatCache | None:
        """Make it the member's, and return the stamps of its files. None if it does not suit."""
        if self._code != member.order.code:
            return None
        try:
            os.rename(self._path, member.scratch)  # in place of the empty folder that it has claimed
        except OSError:
            return None
        self._path = self._code = ""
        return self._cache

    def close(self) -> None:
        if self._path:
            files.remove(self._path)
        self._path = self._code = ""


def is_untouched(member: Member, cache: StatCache, folder_mode: int) -> bool:
    """Whether the member's folder holds its code as that was laid out, and nothing else at all."""

    def matches(folder: str, digest: str, prefix: str) -> bool:
        tree = member.site.store.tree(digest)
        if os.lstat(folder).st_mode != folder_mode or tree.keys() != set(os.listdir(folder)):
            return False
        for name, entry in tree.items():
            path = f"{folder}/{name}"
            if entry.kind == FOLDER:
                same = matches(path, entry.ref, f"{prefix}{name}/")
            elif entry.kind == FILE:
                found = os.lstat(path)
                same = cache.get(prefix + name) == (stamp_of(found), entry.ref)
                same = same and stat.S_IMODE(found.st_mode) == entry.mode
            else:
                same = os.readlink(path) == entry.ref
            if not same:
                return False
        return True

    def holds_only_the_way_down(levels_up: int) -> bool:
        folder = member.project.rsplit("/", levels_up)[0]
        return len(os.listdir(folder)) == 1 and os.lstat(folder).st_mode == folder_mode

    try:
        return (
            not os.listdir(member.control)
            and len(os.listdir(member.scratch)) == 3
            and all(map(holds_only_the_way_down, range(1, parents.LEVELS + 1)))
            and os.lstat(member.scratch).st_mode == os.lstat(member.control).st_mode == folder_mode
            and matches(member.project, member.order.code, "")
        )
    except OSError:
        return False
