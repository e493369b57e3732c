"""The recorder reads here the files in which a job logs its metrics. What they say is exact."""

from __future__ import annotations

from typing import Protocol

from ..batch import Batch


class Log(Protocol):
    path: str
    offset: int  # how far it has been read

    def read(self, *, final: bool) -> list[Batch]:
        """A bounded amount of what is new. `final` says that the command has ended."""
