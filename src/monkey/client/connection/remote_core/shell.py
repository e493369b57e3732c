"""Stands in for `ssh` where only the core can log in. Its arguments are TO (-t|-T) LINE."""

import contextlib
import os
import signal
import socket
import sys
import termios
import threading
import tty

from monkey.agent.wire import Channel, Refused, pack
from monkey.client.connection.client import Client
from monkey.client.connection.splice import splice
from monkey.client.connection.watch import Frozen, Watch
from monkey.common.errors import MonkeyError

_FAILED = 255  # as for ssh


def run(to: str, line: str, *, terminal: bool) -> int:
    ours, theirs = socket.socketpair()
    client = Client()
    to_core = client.line("shell", is_typed=terminal, to=to)
    threading.Thread(target=_relay, args=(theirs, to_core, client.watch()), daemon=True).start()
    channel, sending = Channel(ours.makefile("rb"), ours.makefile("wb")), threading.Lock()

    def send(data: bytes = b"", **frame: object) -> None:
        with sending, contextlib.suppress(OSError):
            ours.sendall(pack(frame) + data)

    def type_in() -> None:
        with contextlib.suppress(OSError):
            while data := os.read(0, 1 << 16):
                send(data, size=len(data))
        if not terminal:
            send(size=0)

    with contextlib.ExitStack() as held:
        if terminal:
            held.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
            send(line=line, term=os.environ.get("TERM") or "xterm", window=termios.tcgetwinsize(0))
            signal.signal(
                signal.SIGWINCH,
                lambda *_: threading.Thread(target=lambda: send(window=termios.tcgetwinsize(0))).start(),
            )
        else:
            send(line=line, term=None)
        threading.Thread(target=type_in, daemon=True).start()
        while "status" not in (frame := channel.receive()):
            stream = sys.stderr.buffer if frame["stream"] == "err" else sys.stdout.buffer
            stream.write(channel.read(frame["size"]))
            stream.flush()
    return int(frame["status"] if frame["status"] >= 0 else 128 - frame["status"])


def _relay(ours: socket.socket, line: socket.socket, watch: Watch) -> None:
    with ours.dup():  # The shell hears of the end only once that has been explained.
        try:
            splice(ours, line, watch)
        except Frozen as error:
            print(error, end="\r\n", file=sys.stderr, flush=True)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    to, mode, line = sys.argv[1:]
    try:
        status = run(to, line, terminal=mode == "-t" and os.isatty(0))
    except BrokenPipeError:
        status = _FAILED
    except (MonkeyError, Refused, OSError) as error:
        print(error, file=sys.stderr, flush=True)
        status = _FAILED
    os._exit(status)


if __name__ == "__main__":
    main()
