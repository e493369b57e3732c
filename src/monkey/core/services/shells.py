"""Runs a command for a client that cannot reach the machine itself, and relays its input, output and status.

Each frame names a stream and a size, and the bytes follow. An input of no size is its end.
"""

import contextlib
import os
import signal
import subprocess
import sys
import termios
import threading
from typing import IO

from monkey.agent.wire import Channel, Refused, pack
from monkey.providers.transport.openssh import OpenSsh

# The client gets a shell there and nothing of this machine: no ssh escapes, no prompts, and no agent.
_CLOSED = ("-enone", "-oBatchMode=yes", "-oClearAllForwardings=yes", "-oForwardAgent=no", "-oForwardX11=no")
_IN_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


def attend(channel: Channel, ssh: OpenSsh | None) -> None:
    """The first frame has the `line` for the login shell and, for a terminal, its `term` and `window`."""
    asked = channel.receive()
    if ssh:
        argv = ["ssh", *_CLOSED, *(ssh.terminal() if asked["term"] else ssh.command())[1:], str(asked["line"])]
    else:
        argv = ["/bin/sh", "-c", str(asked["line"])]
    if asked["term"]:
        ours, theirs = os.openpty()
        with open(ours, "r+b", 0) as screen:
            with open(theirs, "rb", 0):
                termios.tcsetwinsize(ours, asked["window"])
                env = {**os.environ, "TERM": str(asked["term"])}
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _IN_TERMINAL, *argv], stdin=theirs, env=env
                )
            _relay(channel, process, screen, {"out": screen})
    else:
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, 0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as process:
            assert process.stdin and process.stdout and process.stderr
            _relay(channel, process, process.stdin, {"out": process.stdout, "err": process.stderr})


def _relay(channel: Channel, process: subprocess.Popen[bytes], stdin: IO[bytes], outputs: dict[str, IO[bytes]]) -> None:
    sending = threading.Lock()

    def pour(name: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # a terminal ends with EIO
            while data := outputs[name].read(1 << 16):
                with sending:
                    channel.writer.write(pack({"stream": name, "size": len(data)}) + data)
                    channel.writer.flush()

    def report() -> None:
        pourers = [threading.Thread(target=pour, args=(name,), daemon=True) for name in outputs]
        for each in pourers:
            each.start()
        for each in pourers:
            each.join()
        with contextlib.suppress(OSError, ValueError):
            channel.send(status=process.wait())

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        with contextlib.suppress(ConnectionError, Refused):  # until the client hangs up
            while True:
                _take(channel, stdin)
    finally:
        if process.poll() is None:
            process.send_signal(signal.SIGHUP)
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGHUP)
        reporter.join(5)
        process.kill()


def _take(channel: Channel, stdin: IO[bytes]) -> None:
    frame = channel.receive()
    if "window" in frame:
        termios.tcsetwinsize(stdin, frame["window"])
    elif not frame["size"]:
        stdin.close()
    for data in channel.chunks(frame.get("size", 0)):
        with contextlib.suppress(OSError, ValueError):  # it need not read its input
            while data:
                data = data[stdin.write(data) :]
