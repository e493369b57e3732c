"""One machine's part in one attempt: its files at the site, and how it tells the core what it is doing."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from typing import TYPE_CHECKING

from .. import files
from ..filesystems.changes import Changes
from ..folder import parents
from ..runner.masking import Mask, StreamMask
from ..streams.endpoints import Endpoints
from .layout import Launch
from .order import Order, Private
from .record import Record

if TYPE_CHECKING:
    from typing import Unpack

    from ..caches.purges import SharedInput
    from .facts import Facts

_QUICKEST_BEAT, _SLOWEST_BEAT = 0.4, 20.0
_SILENCE = 8.0  # after a little longer than this, the core asks about a launch less often


class Member:
    """A member is one machine's part in one attempt. Each part of a runner gets its paths here, and reports here.

    A note that can't be written is dropped, so that a full disk does not hide how the job ended.
    """

    def __init__(self, launch: Launch, order: Order, record: Record) -> None:
        self.site = launch.site
        self.launch = launch
        self.order = order
        self.record = record
        self.attempt: int = record.facts["attempt"]
        self.rank: int = record.facts["rank"]
        self.token: str = record.facts["token"]
        self._own_name = launch.scratch(self.attempt, self.rank)
        self.scratch = launch.usual_folder(self.rank) if os.path.islink(self._own_name) else self._own_name
        # An earlier version, whose job may still run, gave the project no parents of its own.
        self.has_parents = "began_at" not in record.facts or record.facts.get("folder", "").endswith(parents.PROJECT)
        self.variables: dict[str, str] = {}  # of its gang
        self.inputs: list[SharedInput] = []
        self.changes = Changes()  # to its folder
        self.endpoints = Endpoints(record.facts.get("socket"), self.note)
        self.metric_lines = 0  # that this runner has written
        self._began = self._spoke_at = time.monotonic()
        self._beat_at = 0.0

    @property
    def project(self) -> str:
        return f"{self.scratch}/{parents.PROJECT if self.has_parents else 'project'}"

    @property
    def outermost(self) -> str:
        """The folder that holds all that may be a result."""
        return f"{self.scratch}/{parents.FOLDER}" if self.has_parents else self.project

    @property
    def control(self) -> str:
        """Shared with the job."""
        return f"{self.scratch}/control"

    @functools.cached_property
    def private(self) -> Private:
        return self.launch.private()

    @functools.cached_property
    def mask(self) -> Mask:
        """All that is shown of the member passes through this before it is written."""
        return Mask([*self.private.secrets.values(), *self.private.masked])

    @functools.cached_property
    def _notes_mask(self) -> StreamMask:
        return StreamMask(self.mask)

    def claim_folder(self) -> None:
        """Take the path that all the job's attempts have, unless one that may still be writing has it."""
        usual = self.launch.usual_folder(self.rank)
        with contextlib.suppress(FileExistsError):
            if not os.path.lexists(self._own_name):
                os.mkdir(usual)
                os.symlink(os.path.basename(usual), self._own_name)
                self.scratch = usual

    def vacate_folder(self) -> None:
        """Move it out of the next attempt's way, since removing it may take long."""
        if self.scratch != self._own_name:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._own_name)
            with contextlib.suppress(FileNotFoundError):
                os.rename(self.scratch, self._own_name)
            self.scratch = self._own_name

    def abandon_folder(self) -> None:
        """Its command may still run on a node that was given up. What is left keeps later attempts from that path."""
        for name in files.names_in(self.scratch):
            with contextlib.suppress(OSError):
                files.remove(f"{self.scratch}/{name}")

    def stream(self, name: str) -> str:
        return self.launch.stream_path(self.attempt, self.rank, name)

    def report(self, *, durable: bool = False, **facts: Unpack[Facts]) -> None:
        self.record.add(durable=durable, **facts)
        self.site.notify(self.launch.name)

    def beat(self) -> None:
        """If the runner dies, the record's time tells how long the command ran."""
        now = time.monotonic()
        if now - self._beat_at > min(_SLOWEST_BEAT, max(_QUICKEST_BEAT, (now - self._began) / 4 - 1)):
            self._beat_at = now
            with contextlib.suppress(OSError):
                os.utime(self.record.path)

    def spoke(self) -> None:
        """Its log or its metrics have grown, which is news if they had not for a while."""
        last, self._spoke_at = self._spoke_at, time.monotonic()
        if self._spoke_at - last > _SILENCE:
            self.site.notify(self.launch.name)

    def stage(self, doing: str | None) -> None:
        """Say what a wait is for."""
        doing = doing and self.mask.text(doing)
        if doing != self.record.facts.get("stage"):
            if doing:
                self.note(doing)
            if self.record.has_room_for_chatter():
                self.report(stage=doing and doing[:300])

    def note(self, text: str) -> None:
        self.add_to_notes(f"monkey: {text}\n".encode(errors="backslashreplace"))

    def remark(self, text: str) -> None:
        """A note that is added to the job's reason too."""
        self.note(text)
        self.record.add(remark="; ".join(filter(None, [self.record.facts.get("remark"), text])))

    def add_to_notes(self, data: bytes) -> None:
        """Empty `data` says that no more is to come of a line that was left open."""
        if not (data := self._notes_mask.feed(data)):
            return
        with contextlib.suppress(OSError):  # a full disk must not hide how the job ended
            os.makedirs(self.launch.logs, exist_ok=True)
            with open(self.stream("notes"), "ab") as file:
                file.write(data)
