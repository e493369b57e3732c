"""One port of a job, kept on this machine's loopback address for as long as the job lasts."""

import contextlib
import re
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from monkey.agent.streams.network import network
from monkey.client.connection import streams
from monkey.client.connection.client import Client
from monkey.client.ports.listening import Listener
from monkey.common.errors import UsageError
from monkey.common.ssh_messages import is_refusal

RAY = 0  # stands for the port of Ray's dashboard, which each attempt chooses anew
_TO_RECONNECT = 15.0  # seconds, for which a visitor waits while a link is dialled again


@dataclass(frozen=True)
class Mapping:
    job: str  # its whole id
    port: int
    local: int  # 0 for any that is free
    rank: int = 0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.local}"


def parse(text: str) -> tuple[int, int]:
    """The job's port and the local one, from [LOCAL:]PORT."""
    found = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text)
    if not (found and 0 < int(found[2]) < 1 << 16 and int(found[1] or 0) < 1 << 16):
        raise UsageError(
            f"{text!r} is not a port. Write PORT or LOCAL:PORT, with numbers up to 65535, as in 9999:8888."
        )
    return int(found[2]), int(found[1] or found[2])


class Forward:
    """Follows a job across broken links, new cores and new attempts, and gives each visitor a stream to its port.

    A connection that is open when a link breaks is closed, and the next one works again. A job on this very machine
    needs the port itself, so the same number is left free until the job is known to run elsewhere.
    """

    def __init__(self, client: Client, mapping: Mapping, note: Callable[[str], None]) -> None:
        self.mapping = mapping
        self._client = client
        self._note = note
        self._listener: Listener | None = None
        self._presence: streams.Stream | None = None  # It ends with the attempt, or with a link.
        self._watcher = Client(client.home, autostart=False)  # Only a visitor undoes `monkey core stop`.

    @property
    def is_direct(self) -> bool:
        """Whether the job listens on that port of this machine itself."""
        is_here = self._presence and self._presence.answer["network"] == network()
        return bool(is_here) and self.mapping.local == self.mapping.port != RAY

    def open(self, *, wait: bool = False) -> None:
        """Raises MonkeyError if the job does not run, and UsageError if the local port is in use."""
        self._look(self._client, wait=wait)
        self._listen()

    def follow(self, is_wanted: Callable[[], bool] = lambda: True) -> None:
        """Until the job has ended."""
        known = None
        while is_wanted():
            if self._presence:
                with self._presence, contextlib.suppress(OSError):
                    self._presence.socket.recv(1)
                self._presence = known = None
            try:
                self._look(self._watcher, known=known)
            except streams.Over:
                return
            except (streams.NotYet, streams.Ended, streams.Unreachable) as error:
                if is_refusal(known := str(error)):  # To try a refused login again gets accounts locked.
                    raise
                self._note(known)
                if self.mapping.local == self.mapping.port and not isinstance(error, streams.Unreachable):
                    self.close()
            else:
                self._listen_anywhere()

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        self._listener = None

    def _look(self, client: Client, *, wait: bool = False, known: str | None = None) -> None:
        job, rank = self.mapping.job, self.mapping.rank
        self._presence = streams.open_stream(
            client, job, "presence", rank=rank, bulk=True, wait=wait, on_wait=self._note, known=known
        )

    def _listen(self) -> None:
        if self.is_direct:
            self.close()
        elif not self._listener:
            self._listener = Listener(self.mapping.local)
            self._listener.serve(self._dial, self._note, framed=bool(self._client.far))
            self.mapping = replace(self.mapping, local=self._listener.port)

    def _listen_anywhere(self) -> None:
        """Another program may have taken the port while the job waited."""
        try:
            self._listen()
        except UsageError:
            wanted, self.mapping = self.mapping.local, replace(self.mapping, local=0)
            self._listen()
            self._note(f"Port {wanted} is now in use on this machine, so the job's is at {self.mapping.url}.")

    def _dial(self) -> socket.socket:
        job, port, deadline = self.mapping.job, self.mapping.port, time.monotonic() + _TO_RECONNECT
        endpoint = "ray" if port == RAY else "port"
        while True:
            try:
                return streams.dial(self._client, job, endpoint, {"port": port}, rank=self.mapping.rank, bulk=True)[0]
            except streams.Unreachable as error:
                if time.monotonic() > deadline or is_refusal(str(error)):
                    raise
            time.sleep(0.5)
