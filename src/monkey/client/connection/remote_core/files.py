"""Snapshots to and from the core. Only what the other side lacks travels, and a break loses nothing that arrived."""

import contextlib
import io
import time
from collections.abc import Callable, Iterator, Sequence

from monkey.agent import files
from monkey.agent.storage import transfer
from monkey.agent.storage.manifest import BadManifest
from monkey.agent.storage.store import Store
from monkey.agent.wire import Channel, Refused
from monkey.client.connection.client import Client
from monkey.client.connection.watch import Frozen, Watched
from monkey.client.reporter import Reporter
from monkey.common.errors import MonkeyError

_TRIES = 5


@contextlib.contextmanager
def uploaded(client: Client, roots: Sequence[str], reporter: Reporter) -> Iterator[None]:
    def send(channel: Channel) -> None:
        channel.send(roots=roots)
        with reporter.progress("sending files to the core") as progress:
            transfer.offer(Store(client.home.store), channel, progress)

    with _after(client, "upload", send):
        yield


def download(client: Client, root: str) -> None:
    store = Store(client.home.store)
    if not store.has_tree(root):
        with _after(client, "download", lambda channel: transfer.fetch(store, channel, [root])):
            pass


@contextlib.contextmanager
def _after(client: Client, route: str, work: Callable[[Channel], None]) -> Iterator[None]:
    """The line stays open for the block."""
    for tries in range(1, _TRIES + 1):
        with contextlib.ExitStack() as held:
            line = held.enter_context(client.line(route))
            reader = held.enter_context(io.BufferedReader(Watched(line, client.watch())))
            writer = io.BufferedWriter(Watched(line, client.watch()))
            held.callback(_close, writer.close)
            try:
                work(Channel(reader, writer))
            except Frozen:
                line.close()  # Or what is left in the buffer would wait all over again.
                raise
            except (Refused, BadManifest) as error:
                raise MonkeyError(f"The {route} failed: {error}. Try again.") from None
            except OSError as error:
                if error.filename or files.is_out_of_space(error):
                    raise
                if tries == _TRIES:
                    raise MonkeyError(f"The {route} keeps breaking off ({error}). Try again; it goes on.") from None
                time.sleep(0.2 * tries)
                continue
            yield
            return


def _close(close: Callable[[], None]) -> None:
    with contextlib.suppress(OSError):  # a broken line cannot take what is left in the buffer
        close()
