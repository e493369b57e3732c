"""One agent process at the far end of a stream."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import IO, Protocol, TypeVar, cast

from monkey.agent import wire
from monkey.agent.files import CHUNK
from monkey.providers.errors import Trouble
from monkey.providers.transport import bundle
from monkey.providers.transport.openssh import OpenSsh

T = TypeVar("T")

HERE = ["/bin/sh", "-s"]
_MARKER = "monkey-agent"
_HANDSHAKE_TIMEOUT = 60


class Process(Protocol):
    """What carries the stream."""

    returncode: int | None

    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...
    def kill(self) -> None: ...


class _Group(subprocess.Popen[bytes]):
    def kill(self) -> None:
        """With its group: the ssh to a jump host would go on dialling."""
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)


@dataclass(frozen=True)
class Transport:
    """How to start an agent on one machine."""

    shell: Callable[[], list[str]]  # the argv of an `sh` there that reads its script from stdin
    site: str
    python: str = "python3"
    # Given what a failed connection printed: a remedy if trying again is useless or unwelcome, else None.
    refusal: Callable[[str], str | None] = lambda _: None
    ssh: OpenSsh | None = None  # for `monkey ssh`, `exec`, `cp` and `provider login`
    env: dict[str, str] | None = None  # of `shell`, in place of the core's own
    # Runs `shell` somewhere that no program here reaches, given the socket for its input and output and its stderr.
    remote: Callable[[list[str], socket.socket, int], Process] | None = None
    before: tuple[str, ...] = ()  # the provider's lines, whose modules may bring a Python

    @property
    def is_here(self) -> bool:
        return not (self.ssh or self.remote) and self.shell() == HERE


class Connection:
    """A process that carries a stream to a machine. When it fails, `close` returns what the far side printed."""

    def __init__(self, transport: Transport, *, bulk: bool = False) -> None:
        self.transport = transport
        self.socket, theirs = socket.socketpair()
        self._errors, errors_sink = os.pipe()
        os.set_blocking(self._errors, False)
        self._said = b""
        self._closing = threading.Lock()
        try:
            self.process = _start(transport, bulk, theirs, errors_sink)
        except OSError:
            self.socket.close()
            os.close(self._errors)
            raise
        finally:
            theirs.close()
            os.close(errors_sink)

    def greet(self, role: str) -> None:
        """Blocks until the agent is serving."""
        self.socket.settimeout(_HANDSHAKE_TIMEOUT)
        self.socket.sendall(bundle.script(self.transport.python, self.transport.site, role, _MARKER))
        with self.socket.makefile("rb", buffering=0) as raw:  # unbuffered: what follows is not ours to read
            while (line := raw.readline(4096)) != f"{_MARKER} ready\n".encode():
                if not line:
                    raise wire.Broken("the connection closed")
                if line == f"{_MARKER} send\n".encode():
                    archive = bundle.archive()
                    self.socket.sendall(b"%d\n%b" % (len(archive), archive))
        if wire.read_frame(self.socket.recv).get("protocol") != wire.VERSION:
            raise wire.Broken("the agent speaks another version of the protocol")
        self.socket.settimeout(None)
        self.last_words()
        self._said = b""  # banners and rc files

    def channel(self) -> wire.Channel:
        for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
            self.socket.setsockopt(socket.SOL_SOCKET, option, CHUNK)
        return wire.Channel(cast(IO[bytes], self.socket.makefile("rb")), cast(IO[bytes], self.socket.makefile("wb")))

    def last_words(self) -> str:
        """The end of what the far side has printed. Reading it also keeps that side from blocking."""
        with contextlib.suppress(OSError):
            while self._errors >= 0 and (more := os.read(self._errors, 65536)):
                self._said = (self._said + more)[-2000:]
        return self._said.decode(errors="replace").strip()

    def kill(self) -> None:
        if self.process.poll() is None:
            self.process.kill()

    def close(self) -> str:
        """Hang up, and return the far side's last words. May block for a moment."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        try:
            self.process.wait(0.5)
        except subprocess.TimeoutExpired:
            self.kill()
            self.process.wait()
        with self._closing:  # a cancelled transfer is closed from two threads
            words = self.last_words()
            if self._errors >= 0:
                os.close(self._errors)
                self._errors = -1
                self.socket.close()
        return words


def _start(transport: Transport, bulk: bool, stream: socket.socket, errors: int) -> Process:
    argv = transport.ssh.bulk_shell() if bulk and transport.ssh else transport.shell()
    if transport.remote:
        return transport.remote(argv, stream, errors)
    env = {**(transport.env or os.environ), "SSH_ASKPASS_REQUIRE": "never"}
    return _Group(argv, stdin=stream.fileno(), stdout=stream.fileno(), stderr=errors, start_new_session=True, env=env)


def ask_shell(transport: Transport, script: str, marker: str, timeout: float) -> str:
    """Run a script in a login of its own, and return the rest of the line that starts with `marker`. It blocks.

    Raises Trouble, with what the login printed, if no such line comes.
    """
    said, why = "", "the connection closed"
    try:
        connection = Connection(transport)
        try:
            connection.socket.settimeout(timeout)
            connection.socket.sendall(os.fsencode(script))
            with connection.socket.makefile("rb") as lines:
                for line in map(os.fsdecode, lines):
                    if line.startswith(f"{marker} "):
                        return line.removeprefix(f"{marker} ").rstrip("\r\n")
        finally:
            said = connection.close()
    except OSError as error:
        why = f"no answer in {timeout:g} seconds" if isinstance(error, TimeoutError) else str(error)
    raise Trouble(said or why)


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, without its pool: silent hosts would fill that and delay the others."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
