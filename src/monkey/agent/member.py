"""One machine's part in one attempt: its files at the site, and how it tells the core what it is doing."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from .order import Order
from .record import Record
from .site import Launch


class Member:
    def __init__(self, launch: Launch, order: Order, record: Record) -> None:
        self.site = launch.site
        self.launch = launch
        self.order = order
        self.record = record
        self.attempt: int = record.facts["attempt"]
        self.rank: int = record.facts["rank"]
        self.token: str = record.facts["token"]
        self.scratch = launch.scratch(self.attempt, self.rank)
        self.project = f"{self.scratch}/project"
        self.control = f"{self.scratch}/control"  # shared with the job
        self.variables: dict[str, str] = {}  # of its gang

    def stream(self, name: str) -> str:
        return self.launch.stream_path(self.attempt, self.rank, name)

    def report(self, *, durable: bool = False, **facts: Any) -> None:
        self.record.add(durable=durable, **facts)
        self.site.ring(self.launch.name)

    def stage(self, doing: str | None) -> None:
        """Say what a wait is for."""
        if doing != self.record.facts.get("stage"):
            if doing:
                self.note(doing)
            if self.record.has_room_for_chatter():
                self.report(stage=doing and doing[:300])

    def note(self, text: str) -> None:
        self.add_to_notes(f"monkey: {text}\n".encode(errors="backslashreplace"))

    def add_to_notes(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # a full disk must not hide how the job ended
            os.makedirs(self.launch.logs, exist_ok=True)
            with open(self.stream("notes"), "ab") as file:
                file.write(data)
