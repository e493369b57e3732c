"""The agent's own files, which it puts back if they are purged while it runs. Runners and batch scripts read them."""

from __future__ import annotations

import contextlib
import importlib
import os

from .. import files
from ..caches import inventory
from ..filesystems import netfs
from ..site.layout import Site


class OwnFiles:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._id = os.readlink(site.id_link)
        self._contents: dict[str, dict[str, bytes]] = {}  # by folder and name
        self._stamps: dict[str, int | None] = {}
        for folder, _, names in os.walk(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))):
            if os.path.basename(folder) != "__pycache__":
                self._contents[folder] = {name: _read(f"{folder}/{name}") for name in names if name[0] != "."}

    def restore(self) -> None:
        with contextlib.suppress(OSError):
            if self._has_changed(self._site.path):
                os.makedirs(self._site.path, 0o700, exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    os.symlink(self._id, self._site.id_link)
                self._site.create()
            for folder in filter(self._has_changed, self._contents):
                for name in self._contents[folder].keys() - set(files.names_in(folder)):
                    netfs.make_folders(folder)
                    files.write_atomically(f"{folder}/{name}", self._contents[folder][name], mode=0o644)
                    importlib.invalidate_caches()
            return
        self._stamps.clear()  # to try again, as after a full disk

    def _has_changed(self, folder: str) -> bool:
        before = self._stamps.get(folder)
        try:
            self._stamps[folder] = inventory.stamp_of(folder)
        except FileNotFoundError:
            return True
        return not before or before != self._stamps[folder]


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
