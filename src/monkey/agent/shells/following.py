"""Takes the project's edits into a shell's folder. The other end is `client/shells/following.py`.

The runner first sends the code that the folder has been given. In each round the client then sends its changes, the
runner names the files that it wants, the client sends those, and the runner names the changes that it has not made.
"""

from __future__ import annotations

import contextlib
import os
import stat
import threading
import time
from typing import Callable

from .. import files
from ..folder import scripts
from ..folder.workspace import Workspace
from ..storage import trees
from ..storage.manifest import FILE, FOLDER, LINK, Entry
from ..storage.snapshot import hash_file, link_target
from ..streams.endpoints import Call
from ..wire import Channel, Refused

_SECOND = 1_000_000_000


class Following:
    """Serves `monkey shell --follow`. It replaces or removes only what is, byte for byte, as the project gave it.

    A change that it can't make stays open, and the client offers it again. The terminal is told once.
    """

    def __init__(self, workspace: Workspace, announce: Callable[[str], None]) -> None:
        self._member = workspace.member
        self._followed = workspace.followed
        self._announce = announce
        self._given: dict[str, Entry] | None = None
        self._adapted: dict[str, str] = {}  # the digest of each script that was changed as it came
        self._told: dict[str, Entry | None] = {}
        self._lock = threading.Lock()  # A stream that was cut may still be served beside its successor.

    @property
    def given(self) -> dict[str, Entry]:
        if self._given is None:
            order = self._member.order
            self._given = dict(trees.walk(self._member.site.store, order.code))
        return self._given

    def serve(self, call: Call) -> None:
        connection = call.accept()
        with connection.makefile("rb") as reader, connection.makefile("wb") as writer:
            channel = Channel(reader, writer)
            with self._lock:
                given = dict(self.given)
            channel.send(given=given)
            while True:
                self._round(channel)

    def _round(self, channel: Channel) -> None:
        asked = channel.receive()
        if asked["note"]:
            self._announce(asked["note"])
        changes = {_checked(path): entry and Entry(*entry) for path, entry in asked["changes"].items()}
        wanted = [path for path, new in changes.items() if new and new.kind == FILE and self._may_take(path, new)]
        channel.send(wanted=wanted)
        drafts: dict[str, str] = {}
        try:
            for path in wanted:
                drafts[path] = draft = f"{self._member.scratch}/.{files.unique_name()}.tmp"
                if not _receive(channel, draft):
                    files.remove(drafts.pop(path))
                    self._tell(path, changes[path], "could not be updated, since the disk is full")
            # What a folder holds goes before it, and comes after it.
            order = sorted((path for path in changes if not changes[path]), reverse=True)
            order += sorted(path for path in changes if changes[path])
            with self._lock:
                held_back = [path for path in order if not self._try(path, changes[path], drafts.get(path))]
        finally:
            for draft in drafts.values():
                files.remove(draft)
        channel.send(held_back=held_back)

    def _may_take(self, path: str, new: Entry) -> bool:
        """Only to spare the link a file that would be held back."""
        old = self.given.get(path)
        with contextlib.suppress(OSError):
            return not self._is_the_shells(path, old) or bool(old and old.kind == FOLDER)
        return False

    def _try(self, path: str, new: Entry | None, draft: str | None) -> bool:
        try:
            why = self._change(path, new, draft)
        except OSError as error:
            why = f"could not be updated ({error.strerror})"
        if why is None:
            self._told.pop(path, None)
            self.given.update({path: new}) if new else self.given.pop(path, None)
        elif why:
            self._tell(path, new, why)
        return why is None

    def _tell(self, path: str, new: Entry | None, why: str) -> None:
        if self._told.get(path, ()) != new:
            self._told[path] = new
            self._announce(f"`{path}` {why}")

    def _change(self, path: str, new: Entry | None, draft: str | None) -> str | None:
        """Returns why it was not made, which is empty if that is not worth telling."""
        old, full = self.given.get(path), f"{self._member.project}/{path}"
        if not self._has_own_parents(path):
            return new and "is not followed, since a link or a file of this shell is in its way"
        if new and self._holds(full, new) and (new.kind != FILE or not old or old.ref != new.ref):
            return None if old or new.kind == FOLDER else ""  # A file that the shell made stays its own.
        if old and old.kind == FOLDER and _is_folder(full):
            if os.listdir(full) == ["__pycache__"]:  # Or Python would still find a package there.
                files.remove(f"{full}/__pycache__")
            if not os.listdir(full):
                os.rmdir(full)
            elif not new:
                return None
        if self._is_the_shells(path, old):
            if not new:
                self._announce(f"`{path}` has gone from the project, and stays here, since it was edited in this shell")
                return None
            return "was written in this shell, so it does not follow the project; delete it here to get the project's"
        if new and new.kind == FILE and not draft:
            return ""  # The next round brings it.
        self._replace(path, new, draft)
        return None

    def _replace(self, path: str, new: Entry | None, draft: str | None) -> None:
        full = f"{self._member.project}/{path}"
        if new:
            os.makedirs(os.path.dirname(full), exist_ok=True)
        if new and draft:
            if scripts.adapt_draft(self._member, path, draft):
                self._adapted[path] = hash_file(draft)
            os.chmod(draft, new.mode)
            os.utime(draft, ns=(time.time_ns(), _time_for(full, new.size)))
            self._followed.note(path, os.lstat(draft))
            os.replace(draft, full)
            return
        self._followed.note(path, None)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(full)
        if new:
            os.symlink(new.ref, full) if new.kind == LINK else os.mkdir(full)
            self._followed.note(path, os.lstat(full))

    def _has_own_parents(self, path: str) -> bool:
        """A link may lead to a dataset, or out of the folder."""
        names = path.split("/")
        above = ("/".join([self._member.project, *names[:count]]) for count in range(1, len(names)))
        return all(_is_folder(each) or not os.path.lexists(each) for each in above)

    def _is_the_shells(self, path: str, old: Entry | None) -> bool:
        full = f"{self._member.project}/{path}"
        if not os.path.lexists(full):
            return False
        return not (old and old.kind != FOLDER and (self._holds(full, old) or self._is_as_adapted(path, full)))

    def _is_as_adapted(self, path: str, full: str) -> bool:
        if path in self._adapted:
            return os.path.isfile(full) and hash_file(full) == self._adapted[path]
        return bool(self._member.record.facts.get("adapted", {}).get(path) == os.lstat(full).st_mtime_ns)

    def _holds(self, full: str, entry: Entry) -> bool:
        if entry.kind == FOLDER:
            return _is_folder(full)
        if os.path.islink(full):
            return entry.kind == LINK and link_target(self._member.project, full) == entry.ref
        is_alike = entry.kind == FILE and os.path.isfile(full) and os.path.getsize(full) == entry.size
        return is_alike and hash_file(full) == entry.ref


def _checked(path: str) -> str:
    if "\0" in path or {"", ".", ".."}.intersection(path.split("/")):
        raise Refused(f"{path!r} is no path in a project")
    return path


def _is_folder(full: str) -> bool:
    return os.path.lexists(full) and stat.S_ISDIR(os.lstat(full).st_mode)


def _receive(channel: Channel, draft: str) -> bool:
    """False if the disk has no room for it."""
    chunks = channel.chunks(channel.receive_size())
    try:
        with open(draft, "wb") as file:
            file.writelines(chunks)
    except OSError as error:
        if not files.is_out_of_space(error):
            raise
        for _ in chunks:
            pass
        return False
    return True


def _time_for(full: str, size: int) -> int:
    """Python takes a file of the same size and the same second for the one that it has compiled."""
    now = time.time_ns()
    with contextlib.suppress(FileNotFoundError):
        if (old := os.lstat(full)).st_size == size:
            return max(now, (old.st_mtime_ns // _SECOND + 1) * _SECOND)
    return now
