"""A file that holds disk space back, so that a job that fills the disk can still be cancelled and accounted for."""

import contextlib
import os
import shutil

from monkey.agent import files

_SIZE = 4 << 20
_SLICE = 256 << 10  # the job that filled the disk takes whatever is freed and not used at once


class Ballast:
    def __init__(self, path: str) -> None:
        self.path = path

    def restore(self) -> None:
        with contextlib.suppress(OSError):
            if files.size_of(self.path) < _SIZE and self._free() > 4 * _SIZE:
                files.write_atomically(self.path, os.urandom(_SIZE), durable=False)  # zeros might be compressed away

    def drop(self) -> bool:
        """Free a slice, and say whether there was one left."""
        if held := files.size_of(self.path):
            os.truncate(self.path, max(0, held - _SLICE))
        return bool(held)

    def make_room(self) -> None:
        if self._free() < _SLICE // 2:
            self.drop()

    def _free(self) -> int:
        return shutil.disk_usage(os.path.dirname(self.path)).free
