"""Hydra's `.hydra/config.yaml` and Lightning's `hparams.yaml`, which hold a run's defaults as well as its overrides."""

from __future__ import annotations

import os
from typing import Callable

from ..batch import CSV, JSON_LINES, Batch
from . import simple_yaml

_LARGEST = 1 << 20


def is_config_file(path: str) -> bool:
    return f"/{path}".endswith(("/.hydra/config.yaml", "/hparams.yaml"))


class ConfigFile:
    def __init__(self, root: str, path: str, note: Callable[[str], None]) -> None:
        self.path = path
        self.offset = 0
        self._whole_path = f"{root}/{path}"
        self._note = note
        self._seen = self._taken = (0, 0)  # its size and time

    def read(self, *, final: bool) -> list[Batch]:
        """Half of a YAML file is often valid, so it is read only once it has stopped changing."""
        try:
            found = os.stat(self._whole_path)
            earlier, self._seen = self._seen, (found.st_size, found.st_mtime_ns)
            if self._seen == self._taken or not 0 < found.st_size < _LARGEST or not (final or self._seen == earlier):
                return []
            self._taken = self._seen
            with open(self._whole_path, encoding="utf-8-sig") as file:
                text = file.read()
            # Hydra's names are those that the user types, so they outrank Lightning's.
            batch = Batch(CSV if self.path.endswith("hparams.yaml") else JSON_LINES, self.path)
            batch.params = {} if text.strip() == "{}" else simple_yaml.flat_values(text)
        except OSError:
            return []
        except (ValueError, IndexError, RecursionError):
            self._note(f"`{self.path}` is half-written or malformed, so it gives no parameters")
            return []
        return [batch]
