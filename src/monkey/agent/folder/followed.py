"""What a shell's folder has taken over from the project since it was laid out. None of that is the shell's work."""

from __future__ import annotations

import contextlib
import json
import os

from ..site.member import Member
from ..storage.listing import Listing, stamp_of


def _mark(found: os.stat_result) -> list[int]:
    """Without the time of the last change of status, which a rename moves."""
    mode, size, mtime_ns, _, inode = stamp_of(found)
    return [mode, size, mtime_ns, inode]


class Followed:
    """`Following` notes each change here before it makes it, and the workspace leaves those out of the results.

    The notes are also kept in a file, for a runner that takes over. If they are lost, the code counts as output.
    """

    def __init__(self, member: Member) -> None:
        self._member = member
        self._marks: dict[str, list[int] | None] = {}  # None for a path that was removed

    @property
    def _journal(self) -> str:
        return f"{self._member.scratch}/followed"

    def recall(self) -> None:
        with contextlib.suppress(OSError, ValueError), open(self._journal) as file:
            self._marks.update(map(json.loads, file))

    def note(self, path: str, found: os.stat_result | None) -> None:
        self._marks[path] = mark = found and _mark(found)
        with open(self._journal, "a") as file:
            file.write(json.dumps([path, mark]) + "\n")

    def has_removed(self, path: str) -> bool:
        return self._marks.get(path, []) is None

    def has_written(self, path: str) -> bool:
        """Whether the file is still as it came."""
        with contextlib.suppress(OSError):
            return path in self._marks and self._marks[path] == _mark(os.lstat(f"{self._member.project}/{path}"))
        return False

    def drop_empty_folders(self, listing: Listing, prefix: str = "") -> None:
        """Those that came from the project, and hold nothing of the shell's."""
        for name, below in list(listing.items()) if self._marks else ():
            if isinstance(below, dict):
                self.drop_empty_folders(below, f"{prefix}{name}/")
                if not below and self._marks.get(prefix + name):
                    del listing[name]
