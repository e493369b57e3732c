"""Joins a socket on this machine to a line to the core."""

import contextlib
import select
import socket
import sys

from monkey.agent.wire import HEADER
from monkey.client.connection.watch import INTERVAL, Watch

_PIECE = 1 << 18


def splice(local: socket.socket, line: socket.socket, watch: Watch | None = None, *, framed: bool = False) -> None:
    """Until the line ends; then both are closed. It is one thread, since two cannot share a TLS connection.

    Neither HTTP nor TLS can close one direction alone. So on a `framed` line each piece follows its size, and a size of
    0 says that `local` sends no more.
    """
    ssl = sys.modules.get("ssl")  # It is slow to import, and is loaded already if the line has TLS.
    later = (BlockingIOError, *((ssl.SSLWantReadError, ssl.SSLWantWriteError) if ssl else ()))
    decrypted = getattr(line, "pending", None)  # Only TLS has it.
    up = down = memoryview(b"")  # what is yet to be sent to the core, and to `local`
    upward, downward = memoryview(bytearray(_PIECE)), memoryview(bytearray(_PIECE))
    is_read = True
    local.setblocking(False)
    line.setblocking(False)
    with local, line, contextlib.suppress(OSError):
        while True:
            waiting = select.poll()
            for end, reads, writes in ((local, is_read and not up, down), (line, not down, up)):
                if reads or writes:
                    waiting.register(end, select.POLLIN * reads | select.POLLOUT * bool(writes))
            while (down or not (decrypted and decrypted())) and not waiting.poll(1000 * INTERVAL if watch else None):
                assert watch
                watch.check()
            with contextlib.suppress(*later):
                if is_read and not up:
                    is_read = bool(size := local.recv_into(upward[HEADER.size :]))
                    HEADER.pack_into(upward, 0, size)
                    up = upward[0 if framed else HEADER.size : HEADER.size + size]
                    if not up and decrypted:
                        return
                    if not up:
                        line.shutdown(socket.SHUT_WR)
            try:
                up = up[line.send(up) :] if up else up
            except ConnectionError:  # Its last words may still be there to read.
                up = up[:0]
            except later:
                pass
            with contextlib.suppress(*later):
                if not (down := down or downward[: line.recv_into(downward)]):
                    return
                try:
                    down = down[local.send(down) :]
                except ConnectionError:
                    if not is_read:
                        return
                    down = down[:0]
