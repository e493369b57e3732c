"""Carries input to a process in a job, and its output back, for as long as one stream lasts."""

import contextlib
import enum
import os
import re
import select
import signal
import socket
from typing import Any

from monkey.agent import wire
from monkey.agent.terminal import frames
from monkey.client.terminals import own
from monkey.client.terminals.own import LentTerminal

DETACH_KEYS = "Ctrl-] then d"

# Some programs have the terminal send Ctrl-] as an escape sequence.
_ESCAPE = rb"(?:\x1d|\x1b\[93;5u|\x1b\[27;5;93~)"
_DETACH, _MAY_DETACH = re.compile(_ESCAPE + rb"[d\x04]"), re.compile(_ESCAPE + rb"\Z")
_CHUNK = 1 << 16


class End(enum.Enum):
    EXITED = enum.auto()
    DETACHED = enum.auto()
    SUSPENDED = enum.auto()
    CUT = enum.auto()


class Exchange:
    """With a `terminal` it sends keys and window sizes. Without, it joins stdin, stdout and stderr to the process's."""

    def __init__(self, connection: socket.socket, terminal: LentTerminal | None) -> None:
        self.status: int | None = None  # as a shell gives it; None if the process did not end by itself
        self._connection = connection
        self._terminal = terminal
        self._unsent, self._unread = bytearray(), bytearray()
        self._held_keys = b""
        self._has_input = True

    def send(self, **frame: object) -> None:
        self._unsent += wire.pack(frame)

    def run(self) -> End:
        self._connection.setblocking(False)
        signals, sink = socket.socketpair()
        with signals, sink, contextlib.ExitStack() as held:
            if self._terminal:
                sink.setblocking(False)
                held.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(sink.fileno(), warn_on_full_buffer=False))
                for number in (signal.SIGWINCH, signal.SIGTSTP, signal.SIGCONT):
                    held.callback(signal.signal, number, signal.signal(number, lambda *_: None))
                self.send(window=own.window())  # It may have changed during a wait.
            while not (end := self._step(signals)):
                pass
        return end

    def hang_up(self) -> None:
        """Say that the client leaves on purpose, and wait a moment for that and the last keys to arrive."""
        with contextlib.suppress(OSError):
            self._connection.settimeout(1)
            self._connection.sendall(self._unsent + wire.pack({"hang_up": True}))
            for _ in range(64):
                if not self._connection.recv(1 << 20):
                    break

    def _step(self, signals: socket.socket) -> End | None:
        # Keys are always read, so that the user can detach from a program that reads none.
        wants_input = self._has_input and (self._terminal or len(self._unsent) < _CHUNK)
        watched = [self._connection.fileno(), signals.fileno(), *([0] if wants_input else [])]
        readable = select.select(watched, [self._connection] if self._unsent else [], [])[0]
        end = self._hear(signals.recv(256)) if signals.fileno() in readable else None
        end = end or (self._read_input() if 0 in readable else None)
        try:
            del self._unsent[: self._connection.send(self._unsent) if self._unsent else 0]
        except BlockingIOError:
            pass
        except OSError:  # What the other end said last is still to be read.
            self._unsent.clear()
        return end or (self._receive() if self._connection.fileno() in readable else None)

    def _hear(self, numbers: bytes) -> End | None:
        if self._terminal and signal.SIGCONT in numbers:
            self._terminal.make_raw()
        if signal.SIGWINCH in numbers or signal.SIGCONT in numbers:
            self.send(window=own.window())
        return End.SUSPENDED if signal.SIGTSTP in numbers else None

    def _read_input(self) -> End | None:
        try:
            data = os.read(0, _CHUNK)
        except BlockingIOError:
            return None
        except OSError:
            data = b""
        if not self._terminal:
            self._has_input = bool(data)
            self._unsent += frames.carrying(data)
            return None
        if not data:  # The window has been closed.
            raise SystemExit(128 + signal.SIGHUP)
        keys = self._held_keys + data
        found = (detach := _DETACH.search(keys)) or _MAY_DETACH.search(keys)
        keys, self._held_keys = (keys[: found.start()], found[0]) if found else (keys, b"")
        self._unsent += frames.carrying(keys) if keys else b""
        return End.DETACHED if detach else None

    def _receive(self) -> End | None:
        try:
            data = self._connection.recv(1 << 18)
        except OSError:
            data = b""
        self._unread += data
        while whole := self._next_frame():
            frame, output = whole
            if "status" in frame:
                code = frame["status"]
                self.status = code if code is None or code >= 0 else 128 - code
                return End.EXITED
            if frame["kind"] == frames.SUSPEND:
                return End.SUSPENDED
            if not self._terminal:
                own.write(2 if frame["kind"] == frames.ERRORS else 1, output)
                continue
            if frame["kind"] == frames.PICTURE:
                self._terminal.reset()
            self._terminal.show(output.replace(b"\n", b"\r\n") if frame["kind"] == frames.ERRORS else output)
        return None if data else End.CUT

    def _next_frame(self) -> tuple[dict[str, Any], bytes] | None:
        unread, start = self._unread, wire.HEADER.size
        if len(unread) < start or len(unread) < (middle := start + wire.frame_size(bytes(unread[:start]))):
            return None
        frame = wire.unpack(bytes(unread[start:middle]))
        if len(unread) < (end := middle + frame.get("size", 0)):
            return None
        output = bytes(unread[middle:end])
        del unread[:end]
        return frame, output
