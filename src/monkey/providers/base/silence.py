"""How long a host has been silent, counting only time in which the fault cannot have been ours."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass
class Silence:
    seconds: float = 0
    _counted_to: float | None = None

    def end(self) -> None:
        self.seconds, self._counted_to = 0, None

    def on_failure(self, now: float, witnesses: Iterable[tuple[float, float]], *, refused: bool) -> None:
        """Note a failed contact. A witness is another host that is connected: since when, and when last heard."""
        since = self._counted_to
        steady = [heard for connected, heard in witnesses if since is not None and connected <= since]
        if refused or since is None or not steady:
            self._counted_to = None if refused else now
        elif max(steady) > since:
            self._counted_to = min(now, max(steady))
            self.seconds += self._counted_to - since
