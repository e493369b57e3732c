"""How often a launch is asked about. Each question is a dozen calls to its site's file system, which may be shared."""

from monkey.providers.contract import Presence, Seen

_LONGEST_PAUSE = 60.0
_CALM_AFTER = 10.0  # seconds; a runner tells of output that follows a shorter silence than this


class Pace:
    """A launch that runs in silence is asked about less and less. Its runner says when there is news."""

    def __init__(self) -> None:
        self._signs: object = None
        self._changed_at = self._seen_at = 0.0

    def note(self, seen: Seen, now: float) -> None:
        last = seen.members[-1] if seen.members else None
        is_running = bool(last and last.started_at and not last.ending and seen.presence is Presence.PRESENT)
        written = [size for member in seen.members for stream, size in member.sizes.items() if stream != "usage"]
        signs = (written, seen.checkpoint)
        if not is_running or seen.reason or seen.stopped or signs != self._signs:
            self.hurry(now)
        self._signs, self._seen_at = signs, now

    def hurry(self, now: float) -> None:
        self._changed_at = now

    def is_due(self, now: float) -> bool:
        calm = self._seen_at - self._changed_at
        return calm < _CALM_AFTER or now - self._seen_at >= min(_LONGEST_PAUSE, calm / 2)
