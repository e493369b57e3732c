"""Looks for the news that runners leave from other nodes: often while there is some, and seldom while there is none."""

from __future__ import annotations

import time

from ..site.layout import Site

_QUICKEST, _SLOWEST = 0.1, 5.0  # seconds between looks


class News:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._expected_at = self._looked_at = time.monotonic()

    def expect(self) -> None:
        """Something was done that runners will answer."""
        self._expected_at = time.monotonic()

    def seconds_to_next_look(self) -> float:
        pause = min(_SLOWEST, max(_QUICKEST, (self._looked_at - self._expected_at) / 20))
        return max(0, self._looked_at + pause - time.monotonic())

    def take(self) -> list[str]:
        """The launches that have news, if it is time to look."""
        if self.seconds_to_next_look():
            return []
        self._looked_at = time.monotonic()
        if names := self._site.take_news():
            self.expect()
        return names
