"""What a job's folder holds besides its code, data and state: `.git`, ignored folders, and private files."""

from __future__ import annotations

import base64
import contextlib
import functools
import os
import stat
import time

from .. import files
from ..site.member import Member
from ..storage.layout import make_parents
from . import repository


class Additions:
    """None of them is a result, though what a job writes into an ignored folder, or over a settings file, is."""

    def __init__(self, member: Member) -> None:
        self._member = member
        self._order = member.order
        self._repositories = set(repository.paths(member.order))
        self._folders = set(member.order.folders)
        self._env_files = [path for path, kind in member.order.private_files.items() if kind == "env"]

    @functools.cached_property
    def _files(self) -> dict[str, bytes]:
        carried = self._member.private.files if self._order.private_files else {}
        return {path: base64.b64decode(text) for path, text in carried.items()}

    def add(self) -> None:
        """After the checkpoint is restored, whose files stay."""
        root = self._member.project
        repository.lay_out(self._member.site.store, self._order, root)
        for path in self._order.folders:
            with contextlib.suppress(OSError):  # the job has put a file there
                os.makedirs(os.path.normpath(f"{root}/{path}"), exist_ok=True)
        withheld = [path for path, kind in self._order.left_out.items() if kind in ("env", "settings")]
        if withheld and self._member.attempt > 1:  # an earlier attempt may have had them
            self._member.note(f"this attempt runs without {', '.join(withheld)}; see `monkey answers`")
        earlier = time.time() - 3  # A file of this moment could pass for a log that the job wrote.
        for path, content in self._files.items():
            if not os.path.lexists(f"{root}/{path}"):
                mode = 0o700 if content.startswith(b"#!") else 0o600
                files.write_atomically(make_parents(root, path), content, durable=False, mode=mode)
                os.utime(f"{root}/{path}", (earlier, earlier))

    def hides(self, path: str) -> bool:
        """Whether outputs and checkpoints leave out this file or folder."""
        if path in self._repositories or path in self._member.record.facts.get("added", ()):
            return True
        if adapted_ns := self._member.record.facts.get("adapted", {}).get(path):  # unless the job has written to it
            with contextlib.suppress(OSError):
                return os.lstat(f"{self._member.project}/{path}").st_mtime_ns == adapted_ns
        if path in self._folders and self._is_bare(path):
            return True
        return self.is_private(self._member.project, path)

    def is_private(self, root: str, path: str) -> bool:
        """Whether a file under this root is one of those that came with the secrets."""
        return bool(self._files) and (path in self._env_files or self._is_carried(root, path))

    def _is_bare(self, folder: str) -> bool:
        full = f"{self._member.project}/{folder}"
        try:
            with os.scandir(full) as entries:
                return not os.path.islink(full) and all(self.hides(f"{folder}/{each.name}") for each in entries)
        except OSError:
            return False

    @functools.cached_property
    def _with_keys(self) -> list[bytes]:
        keys = [key.encode() for key in self._member.private.masked]
        return [
            each for path, each in self._files.items() if path in self._env_files or any(key in each for key in keys)
        ]

    def _is_carried(self, root: str, path: str) -> bool:
        """As it was sent. One with keys is known under any name, since scripts copy their code beside their results."""
        contents = [*self._with_keys, *([self._files[path]] if path in self._files else [])]
        with contextlib.suppress(OSError):
            found = os.lstat(full := f"{root}/{path}")
            alike = [each for each in contents if len(each) == found.st_size and (each or path in self._files)]
            if alike and stat.S_ISREG(found.st_mode):
                with open(full, "rb") as file:
                    return file.read() in alike
        return False

    def take_away(self) -> None:
        """Once the command has ended, so that no key stays in a folder that is kept."""
        for path in (*self._repositories, *self._files, *self._order.folders):
            folder = os.path.dirname(full := os.path.normpath(f"{os.path.realpath(self._member.project)}/{path}"))
            if os.path.realpath(folder) == folder and self.hides(path):
                with contextlib.suppress(OSError):
                    files.remove(full)
