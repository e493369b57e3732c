"""A file that holds disk space back, so that a job that fills the disk can still be cancelled and accounted for."""

import contextlib
import os
import shutil

from monkey.agent import files

_SIZE = 4 << 20


class Ballast:
    def __init__(self, path: str) -> None:
        self.path = path

    def restore(self) -> None:
        with contextlib.suppress(OSError):
            if not os.path.exists(self.path) and shutil.disk_usage(os.path.dirname(self.path)).free > 4 * _SIZE:
                files.write_atomically(self.path, os.urandom(_SIZE), durable=False)  # zeros might be compressed away

    def drop(self) -> bool:
        held = os.path.exists(self.path)
        files.remove(self.path)
        return held
