"""Waiting for the core, never for ever in silence.

A request may rightly take long, so its silence proves nothing. Meanwhile the core is pinged on a second connection. If
that gets no answer either, the system says whether a core on this machine is at work or frozen.
"""

import contextlib
import io
import socket
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from monkey.common.errors import MonkeyError
from monkey.common.home import Home

if TYPE_CHECKING:
    from monkey.client.connection.core_process import CoreProcess

T = TypeVar("T")

# All in seconds.
INTERVAL = 2.0  # of silence, between checks
NOTE_AFTER = 8.0
SUSPENDED_LIMIT = 6.0
IDLE_LIMIT = 30.0  # longer than the core itself waits for a silent database
UNSEEN_LIMIT = 45.0  # for a core whose process cannot be looked at
WORKING_LIMIT = 600.0
SLOW_AFTER = 60.0  # longer than any request that waits for news


class Frozen(MonkeyError):
    """The core takes connections, but has not answered for too long."""


class Watch:
    """Decides how long one wait for the core goes on. Call `check` after each `INTERVAL` in which nothing has come."""

    def __init__(
        self,
        core: Home | str,
        ping: Callable[[], socket.socket | None] = lambda: None,
        limit: float | None = None,
    ) -> None:
        """`core` is its home, or its address on another machine. `ping` sends a request that takes no work."""
        self._core = core
        self._send_ping = ping
        self._limit = limit or WORKING_LIMIT
        self._ping: socket.socket | None = None
        self._process: CoreProcess | None = None
        self._unanswered = self._idle = 0.0

    def check(self) -> None:
        """Raises `Frozen` once it is time to give up."""
        if self._is_answered():
            self.reset()
            return
        # Checks are counted, since by the clock this process may itself have been suspended.
        self._unanswered += INTERVAL
        self._idle += INTERVAL
        if self._unanswered > INTERVAL:
            self._judge()

    def reset(self) -> None:
        """The core has been heard from, or the wait is over."""
        self._unanswered = self._idle = 0
        self._drop_ping()

    def _drop_ping(self) -> None:
        if self._ping:
            self._ping.close()
        self._ping = None

    def _is_answered(self) -> bool:
        """One ping is out at a time, for as long as it takes, since a busy core gets round to it in the end."""
        if not self._ping:
            try:
                self._ping = self._send_ping()
            except Frozen:
                raise
            except (OSError, MonkeyError):
                pass
            return False
        try:
            self._ping.settimeout(0.01)
            answer = self._ping.recv(1024)
        except TimeoutError:
            return False
        except OSError:
            answer = b""
        self._drop_ping()
        return bool(answer)

    def _judge(self) -> None:
        from monkey.client.connection.core_process import CoreProcess

        if isinstance(self._core, Home) and not self._process:
            self._process = CoreProcess.of(self._core)
        activity = self._process.activity() if self._process else "unseen"
        if activity == "working":
            self._idle = 0
        limit = {"suspended": SUSPENDED_LIMIT, "unseen": UNSEEN_LIMIT}.get(activity, IDLE_LIMIT)
        if isinstance(self._core, Home):
            core, where = f"The core{f' (process {self._process.pid})' if self._process else ''}", ""
        else:
            core, where = f"The core at {self._core}", "" if self._core.startswith("ssh:") else " on its machine"
        if self._idle >= limit or self._unanswered >= self._limit:
            state = {"suspended": ": it is suspended", "working": ", though it is at work"}.get(activity, "")
            raise Frozen(
                f"{core} has not answered for {self._unanswered:.0f} s{state}. Running jobs go on. "
                f"`monkey core stop`{where} ends it, and the next command starts another."
            )
        if self._unanswered >= NOTE_AFTER * (2 if activity == "working" else 1):
            note(f"{core} {'is busy' if activity == 'working' else 'does not answer'}. Still waiting.")


class Watched(io.RawIOBase):
    """A connection as a file, whose reads and writes wait for as long as the watch allows."""

    def __init__(self, connection: socket.socket, watch: Watch, *, slow: str | None = None) -> None:
        """`slow` is said if a core that answers pings is long silent here."""
        self._connection = connection
        self._watch = watch
        self._slow = slow
        connection.settimeout(INTERVAL)

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.wait_for(self._connection.recv_into, buffer)

    def write(self, data: Any) -> int:
        """All of it."""
        rest = whole = memoryview(data).cast("B")
        while rest:
            rest = rest[self.wait_for(self._connection.send, rest) :]
        return len(whole)

    def close(self) -> None:
        """The connection stays open."""
        self._watch.reset()
        super().close()

    def wait_for(self, call: Callable[..., T], *arguments: Any) -> T:
        silent = 0.0
        while True:
            try:
                result = call(*arguments)
            except TimeoutError as error:
                if error.errno:  # The system has given the connection up.
                    raise
                self._watch.check()
                if (silent := silent + INTERVAL) >= SLOW_AFTER and self._slow:
                    note(self._slow)
            else:
                if silent:
                    self._watch.reset()
                return result


@contextlib.contextmanager
def wait_for_lock(lock: Callable[..., contextlib.AbstractContextManager[T]], holder: str) -> Iterator[T]:
    """Holds `lock(timeout=...)`, and says who has it if that takes long."""
    from monkey.agent.files import Busy

    with contextlib.ExitStack() as held:
        try:
            taken = held.enter_context(lock(timeout=2 * NOTE_AFTER))
        except Busy:
            note(f"Still waiting for {holder}.")
            taken = held.enter_context(lock(timeout=None))
        yield taken


def note(text: str) -> None:
    from monkey.client.reporter import Reporter

    Reporter().note(text)
