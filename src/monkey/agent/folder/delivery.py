"""Puts what a job wrote at frozen paths into the user's folder, where a terminal would have left it.

A file there is replaced only if the job started from those bytes, or if another job delivered them. Any other is kept.
If a delivery fails, the job's version is still among its outputs.
"""

from __future__ import annotations

import base64
import os
import shutil
from typing import TYPE_CHECKING, NamedTuple

from .. import files
from ..filesystems import netfs
from ..storage import trees
from ..storage.manifest import EMPTY, FILE, Entry, digest_of
from ..storage.snapshot import hash_file
from .full_paths import plan_of, submitted_entry
from .libraries import is_within

if TYPE_CHECKING:
    from ..site.member import Member

_LARGEST_MERGED = 64 << 20
_MOST_REMEMBERED = 5000  # A version that is forgotten passes for the user's own, and so is kept.


class Version(NamedTuple):
    """The content of a file at some time."""

    digest: str
    size: int

    def begins(self, content: bytes) -> bool:
        return digest_of(content[: self.size]) == self.digest


def deliver(member: Member, output: str) -> None:
    """This may be repeated, and a later attempt's delivery goes on from an earlier one's."""
    site, order, frozen = member.site, member.order, plan_of(member).frozen
    adapted = member.record.facts.get("adapted", {})
    written = {
        path: entry
        for path, entry in trees.walk(site.store, output if frozen else EMPTY)
        if entry.kind == FILE and path not in adapted and any(is_within(path, each) for each in frozen)
    }
    if not written:
        return
    with site.lock(f"{site.path}/deliveries.lock"):
        netfs.refresh(history_file := f"{site.path}/deliveries.json")
        rows = (files.read_json(history_file) or {}).get("files", [])
        history = {(target, job): Version(*rest) for target, job, *rest in rows}
        earlier: dict[str, dict[str, Version]] = {}
        for (target, job), version in history.items():
            earlier.setdefault(target, {})[job] = version
        try:
            for path, entry in written.items():
                target = os.path.realpath(f"{order.origin}/{path}")
                if _Delivery(member, path, entry, target, earlier.get(target, {})).make():
                    history[target, order.job] = Version(entry.ref, entry.size)
        finally:
            rows = [[*key, *version] for key, version in history.items()]
            files.write_json(history_file, {"v": 1, "files": rows[-_MOST_REMEMBERED:]})


class _Delivery:
    """One file's way into the user's folder. `earlier` has the version that each job last delivered there."""

    def __init__(self, member: Member, path: str, entry: Entry, target: str, earlier: dict[str, Version]) -> None:
        self._member, self._order = member, member.order
        self._path, self._entry, self._target, self._earlier = path, entry, target, earlier
        self._blob = member.site.store.blob_path(entry.ref)

    def make(self) -> bool:
        """Returns whether the user's file now has what the job wrote."""
        try:
            obstacle = self._write()
        except OSError as error:
            obstacle = f"could not be written ({error})"
        if obstacle:
            self._member.note(f"{self._target} {obstacle}; `monkey output {self._order.job}` has the job's version")
        return not obstacle

    def _write(self) -> str | None:
        """Returns why the user's file stays as it is, if it must."""
        submitted, own = self._submitted(), self._earlier.get(self._order.job)
        if (self._entry.ref, self._entry.size) == (own or submitted):
            return None
        if not os.path.exists(self._target):
            self._replace()
            return None
        if not os.path.isfile(self._target) or not os.access(self._target, os.W_OK):
            return "is not a file that you may write to"
        if self._append(submitted, own) or (present := hash_file(self._target)) == self._entry.ref:
            return None
        is_newer = os.stat(self._target).st_ctime > self._order.submitted_at
        makers = [job for job, version in self._earlier.items() if version.digest == present]
        if (submitted and present == submitted.digest) or self._order.job in makers:
            self._replace()
        elif makers and is_newer:
            self._replace()
            self._member.note(f"this job replaced the `{self._path}` that {makers[-1]} wrote and has as output")
        elif submitted or is_newer:
            return "has changed since the submit, so it stays as it is"
        else:
            self._copy_aside()
            self._replace()
        return None

    def _submitted(self) -> Version | None:
        """What the job was given at this path."""
        if (carried := self._member.private.files.get(self._path)) is not None:
            return Version(digest_of(content := base64.b64decode(carried)), len(content))
        entry = submitted_entry(self._member, self._path)
        return Version(entry.ref, entry.size) if entry and entry.kind == FILE else None

    def _append(self, submitted: Version | None, own: Version | None) -> bool:
        """If the job has only added lines, as trials do to a table, add those to whatever others have added."""
        if not submitted and self._path.endswith(".log"):  # Git ignores most logs, so the job began its own.
            submitted = Version(digest_of(b""), 0)
        elif not (submitted and submitted.size):  # To add to nothing is the same as to overwrite it.
            return False
        if max(self._entry.size, os.stat(self._target).st_size) > _LARGEST_MERGED:
            return False
        with open(self._blob, "rb") as made, open(self._target, "a+b") as present:
            present.seek(0)
            ours, theirs = made.read(), present.read()
            if not (submitted.begins(ours) and submitted.begins(theirs) and ours.endswith(b"\n")):
                return False
            present.write(ours[(own if own and own.begins(ours) else submitted).size :])
        return True

    def _copy_aside(self) -> None:
        """Git ignores this folder and no snapshot takes it, so an ignored file stays as private as it was."""
        top = f"{self._order.origin}/monkey-output"
        kept = f"{top}/replaced/{self._order.job}.{self._member.attempt}/{self._path}"
        os.makedirs(os.path.dirname(kept), exist_ok=True)
        if not os.path.exists(f"{top}/.gitignore"):
            files.write_atomically(f"{top}/.gitignore", b"*\n", mode=0o644)
        files.sync_path(shutil.copy2(self._target, kept))
        self._member.note(f"the job wrote `{self._path}` without having been given yours, which is now {kept}")

    def _replace(self) -> None:
        folder = os.path.dirname(self._target)
        os.makedirs(folder, exist_ok=True)
        temporary = f"{folder}/.{files.unique_name()}.tmp"
        try:
            files.copy_file(self._blob, temporary)
            os.chmod(temporary, os.stat(self._target).st_mode if os.path.exists(self._target) else self._entry.mode)
            os.replace(temporary, self._target)
        finally:
            files.remove(temporary)
