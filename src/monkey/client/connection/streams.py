"""Two-way streams into a running job, through the core."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from monkey.agent import files, wire
from monkey.agent.streams import opening
from monkey.client.connection.client import Client
from monkey.client.connection.requests import Declined
from monkey.client.connection.splice import splice
from monkey.client.connection.watch import INTERVAL, Frozen, Watch, Watched
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home
from monkey.common.ssh_messages import is_refusal


class NotYet(MonkeyError):
    """The job does not run now, or has nothing at that endpoint yet."""


class Ended(MonkeyError):
    """The job has ended, or at least its command has."""


class Over(Ended):
    """The job itself has ended, so no other attempt follows."""


class Unreachable(MonkeyError):
    """The job's machine, or the core, can't be reached just now."""


_ERRORS = {opening.NOT_YET: NotYet, opening.ENDED: Ended, opening.OVER: Over, opening.UNREACHABLE: Unreachable}


class Stream:
    """An open stream. Its `socket` ends when the endpoint is done with it, and also when a link on the way is lost."""

    def __init__(self, end: socket.socket, opened: Mapping[str, Any]) -> None:
        self.socket = end
        self.job: str = opened["job"]
        self.attempt: int = opened["attempt"]
        self.host: str = opened["host"]
        self.answer: dict[str, Any] = opened["answer"]

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # Another thread may be reading it.
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_stream(
    client: Client,
    job: str,
    endpoint: str,
    arguments: Mapping[str, object] | None = None,
    *,
    rank: int = 0,
    bulk: bool = False,
    wait: bool = False,
    on_wait: Callable[[str], None] | None = None,
    known: str | None = None,
) -> Stream:
    """A `bulk` stream does not delay the others. With `wait`, `on_wait` hears what NotYet and Unreachable would say.

    A caller with a loop of its own gives the last error's message as `known`, and that comes again only after a while.
    """
    known = (known or "") if wait else known
    while True:
        try:
            line, opened = dial(client, job, endpoint, arguments, rank=rank, bulk=bulk, known=known)
            break
        except (NotYet, Unreachable) as error:
            if not wait or is_refusal(str(error)):  # To try a refused login again gets accounts locked.
                raise
            if on_wait and str(error) != known:
                on_wait(str(error))
            known = str(error)
    if not client.far:
        threading.Thread(target=_keep_watch, args=(line, client.watch()), daemon=True).start()
        return Stream(line, opened)
    ours, theirs = socket.socketpair()

    def carry() -> None:
        with contextlib.suppress(Frozen):  # The next request will say so.
            splice(theirs, line, client.watch(), framed=True)

    threading.Thread(target=carry, daemon=True).start()
    return Stream(ours, opened)


def _keep_watch(end: socket.socket, watch: Watch) -> None:
    """End the stream if the core freezes."""
    try:
        while True:
            time.sleep(INTERVAL)
            if end.fileno() < 0:
                return watch.reset()
            watch.check()
    except Frozen:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def dial(
    client: Client,
    job: str,
    endpoint: str,
    arguments: Mapping[str, object] | None,
    *,
    rank: int,
    bulk: bool,
    known: str | None = None,
) -> tuple[socket.socket, dict[str, Any]]:
    """A stream's line, which is framed if the core is on another machine, and what the core says of it."""
    asked = {"job": job, "rank": rank, "endpoint": endpoint, "arguments": json.dumps(arguments or {}), "bulk": bulk}
    with contextlib.ExitStack() as held:
        try:
            path, listener = (None, None) if client.far else held.enter_context(_awaiting_call(client.home))
            line = held.enter_context(client.line("stream", is_typed=not bulk, **asked, known=known, call_back=path))
            with Watched(line, client.watch()) as reply:
                opened = opening.accepted(wire.read_frame(reply.read))
            if listener:
                return _last_call(listener), opened
        except opening.NoStream as error:
            raise _ERRORS.get(error.code, MonkeyError)(str(error)) from None
        except (Declined, UsageError):
            raise
        except (MonkeyError, OSError) as error:
            time.sleep(1 if known else 0)
            raise Unreachable(str(error) if isinstance(error, MonkeyError) else "The core hung up.") from None
        held.pop_all()
    return line, opened


@contextlib.contextmanager
def _awaiting_call(home: Home) -> Iterator[tuple[str, socket.socket]]:
    path = home.socket(f"call-{files.unique_name()[:10]}")
    try:
        with socket.create_server(path, family=socket.AF_UNIX) as listener:
            yield path, listener
    finally:
        files.remove(path)


def _last_call(listener: socket.socket) -> socket.socket:
    """Any before it were from a core that died on the request."""
    listener.setblocking(False)
    call, _ = listener.accept()
    with contextlib.suppress(BlockingIOError):
        while True:
            earlier, call = call, listener.accept()[0]
            earlier.close()
    call.setblocking(True)
    return call
