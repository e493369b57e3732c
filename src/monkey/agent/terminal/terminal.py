"""One pseudo-terminal, and the viewers that it has just now."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import socket
import struct
import sys
import termios
import threading
import time

from .. import processes, wire
from ..runner.masking import Mask
from . import frames, shells
from .escapes import Splitter
from .mask import PromptMask
from .screen import Screen
from .transcript import Transcript

_MOST_BEHIND = 1 << 20  # bytes; a viewer that lags by more gets a picture in their place
_MOST_LAST_READS = 256  # What was left running may print for ever.
_IUTF8 = 0x4000  # so that Backspace erases a whole character
_CTRL_Z = b"\x1a"
# Every machine and image that knows any terminal knows these. All others in use today understand xterm's sequences.
_WELL_KNOWN = ("xterm", "xterm-256color", "screen", "screen-256color", "linux", "vt100", "vt220", "dumb")


def variables(asked: dict[str, object]) -> dict[str, str]:
    """What tells a program which terminal it has, given a viewer's `term` and `colours`."""
    term = str(asked.get("term"))
    stand_in = "screen-256color" if term.startswith(("screen", "tmux")) else "xterm-256color"
    has_all_colours = asked.get("colours") in ("truecolor", "24bit")
    return {"TERM": term if term in _WELL_KNOWN else stand_in, "COLORTERM": "truecolor" * has_all_colours}


class Viewer:
    """What one client has yet to be sent."""

    def __init__(self, window: tuple[int, int]) -> None:
        self.window = window
        self.picture: bytes | None = None
        self.backlog = bytearray()
        self.has_lagged = False
        self.is_to_suspend = False
        self.has_left = False


class Terminal:
    """Holds a pseudo-terminal for one process. A thread reads it for the screen's copy, the viewers and the log.

    Every viewer sees it and may type, and it has the size of whoever did so last. Only the log can hold the process up.
    """

    def __init__(self, mask: Mask, window: tuple[int, int]) -> None:
        self.typed_at = time.monotonic()
        self.has_been_viewed = threading.Event()
        self.visits = 0
        self.is_hung_up = False  # by a viewer
        self._master, self.device = os.openpty()
        os.set_blocking(self._master, False)
        settings = termios.tcgetattr(self.device)
        settings[0] |= _IUTF8 if sys.platform in ("linux", "darwin") else 0
        termios.tcsetattr(self.device, termios.TCSANOW, settings)
        self._mask, self._last_key = PromptMask(mask), b""
        self._for_viewers, self._for_log = Splitter(), Splitter()
        self._screen, self._transcript = Screen(*window), Transcript()
        self._viewers: list[Viewer] = []
        self._changed = threading.Condition()  # It guards all of this.
        self._pid, self._is_a_shell = 0, False
        self._reader: threading.Thread | None = None
        self._wakeup, self._wakeup_sink = os.pipe()
        self._is_reading = False  # Something has been read, and is not yet in the log.
        self._is_closed = False
        self._status: int | None = None
        self._set_size(window)

    def take_control(self) -> None:
        """For the new process to call, once it leads a session and has the device as its input."""
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_DFL)

    def begin(self, pid: int, *, is_a_shell: bool, log: int | None = None) -> None:
        """The process has started. `log` is a pipe, which is closed after the last of the output."""
        self._pid, self._is_a_shell = pid, is_a_shell
        self._reader = threading.Thread(target=self._read, args=(log,), daemon=True)
        self._reader.start()

    def has_unlogged_output(self) -> bool:
        with self._changed:
            is_open = self._reader is not None and self._reader.is_alive()
            return is_open and bool(select.select([self._master], [], [], 0)[0] or self._is_reading)

    def stop_reading(self) -> None:
        """Once what has been printed so far has been read."""
        with self._changed:
            if not self._is_closed:
                os.write(self._wakeup_sink, b"\0")

    def close(self, status: int | None) -> None:
        """Hang up on whatever still has it, and give the viewers the status. The log must take what is left."""
        self.stop_reading()
        if self._reader:
            self._reader.join()
        with self._changed:
            if not self._is_closed:
                self._is_closed, self._status = True, status
                for descriptor in (self._master, self.device, self._wakeup, self._wakeup_sink):
                    os.close(descriptor)
                self._changed.notify_all()

    def announce(self, text: str) -> None:
        with self._changed:
            self._show(f"\r\nmonkey: {text}\r\n".encode(errors="replace"))

    def _read(self, log: int | None) -> None:
        try:
            self._read_to_the_end(log)
            with self._changed:
                self._show(self._for_viewers.feed(self._mask.feed(b"")))
                last = self._transcript.finish(self._screen)
            if log is not None:
                with contextlib.suppress(OSError):
                    _write(log, last)
        finally:
            if log is not None:
                os.close(log)  # The runner waits for this.

    def _read_to_the_end(self, log: int | None) -> None:
        last_reads = 0
        with contextlib.suppress(OSError):  # On a Mac it ends with the leader of its session.
            while last_reads < _MOST_LAST_READS:
                last_reads += self._wakeup in select.select([self._master, self._wakeup], [], [])[0]
                self._is_reading = True
                try:
                    if not (chunk := os.read(self._master, 1 << 16)):
                        break
                    self._pass_on(chunk, log)
                except BlockingIOError:
                    if last_reads:
                        break
                self._is_reading = False

    def _pass_on(self, chunk: bytes, log: int | None) -> None:
        with self._changed:
            self._show(self._for_viewers.feed(self._mask.feed(chunk, self._last_key)))
            logged = b"" if log is None else self._transcript.feed(self._for_log.feed(chunk), self._screen.columns)
        if log is not None:
            _write(log, logged)

    def _show(self, data: bytes) -> None:
        self._screen.feed(data)
        for viewer in self._viewers:
            viewer.has_lagged |= len(viewer.backlog) > _MOST_BEHIND
            viewer.backlog += b"" if viewer.has_lagged else data
        self._changed.notify_all()

    def _set_size(self, window: tuple[int, int]) -> None:
        if window != (self._screen.rows, self._screen.columns):
            self._screen.resize(*window)
        if not self._is_closed:
            with contextlib.suppress(OSError):
                fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", *window, 0, 0))

    def is_viewed(self) -> bool:
        return bool(self._viewers)

    def serve(self, connection: socket.socket, window: tuple[int, int]) -> None:
        """Show it to a client, until one of them ends."""
        viewer = Viewer(window)
        with self._changed:
            self._set_size(window)
            viewer.picture = self._screen.picture()
            self._viewers.append(viewer)
            self.visits += 1
        self.has_been_viewed.set()
        try:
            threading.Thread(target=self._listen, args=(viewer, connection), daemon=True).start()
            while frame := self._next_frame(viewer):
                connection.sendall(frame)
            if not viewer.has_left:
                connection.sendall(wire.pack({"status": self._status}))
        finally:
            with self._changed:
                viewer.has_left = True
                self._viewers.remove(viewer)
                if self._viewers:
                    self._set_size(self._viewers[-1].window)
                elif not self._is_closed:
                    self._undo_ctrl_s()
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)  # The client then closes its end, which ends the listener.

    def _undo_ctrl_s(self) -> None:
        """Nobody is left to type Ctrl-Q. Linux resumes only output that was stopped by this same call."""
        select.select([self.device], [], [], 0)  # This has the kernel act on the keys that it has yet to.
        with contextlib.suppress(termios.error):
            termios.tcflow(self.device, termios.TCOOFF)
            termios.tcflow(self.device, termios.TCOON)

    def _next_frame(self, viewer: Viewer) -> bytes | None:
        with self._changed:
            while not viewer.has_left:
                if viewer.has_lagged:
                    viewer.picture, viewer.backlog, viewer.has_lagged = self._screen.picture(), bytearray(), False
                if viewer.picture is not None:
                    picture, viewer.picture = viewer.picture, None
                    return frames.carrying(picture, kind=frames.PICTURE)
                if viewer.is_to_suspend:
                    viewer.is_to_suspend = False
                    return frames.carrying(b"", kind=frames.SUSPEND)
                if viewer.backlog:
                    output, viewer.backlog = bytes(viewer.backlog), bytearray()
                    return frames.carrying(output, kind=frames.OUTPUT)
                if self._is_closed:
                    break
                self._changed.wait()
        return None

    def _listen(self, viewer: Viewer, connection: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError, wire.Refused), connection.makefile("rb") as reader:
            channel = wire.Channel(reader, reader)
            while not (frame := channel.receive()).get("hang_up"):
                if "window" in frame:
                    with self._changed:
                        viewer.window = frames.window_of(frame["window"])
                        self._set_size(viewer.window)
                for keys in channel.chunks(frame.get("size", 0)):
                    self._type(viewer, keys)
            self.is_hung_up = True
        with self._changed:
            viewer.has_left = True
            self._changed.notify_all()

    def _type(self, viewer: Viewer, keys: bytes) -> None:
        is_to_suspend = _CTRL_Z in keys and not self._has_job_control()
        with self._changed:
            if is_to_suspend:  # Nothing here could resume the command, so it is the viewer that steps aside.
                keys, viewer.is_to_suspend = keys.replace(_CTRL_Z, b""), True
                self._changed.notify_all()
            self.typed_at, self._last_key = time.monotonic(), keys[-1:]
            self._transcript.note_typing()
            if viewer.window != (self._screen.rows, self._screen.columns):
                self._set_size(viewer.window)
            while keys and not (self._is_closed or viewer.has_left):
                try:
                    keys = keys[os.write(self._master, keys) :]
                except BlockingIOError:
                    self._changed.wait(0.01)

    def _has_job_control(self) -> bool:
        if self._is_a_shell:
            return True
        everyone = processes.table()
        own = processes.with_descendants({self._pid}, everyone)
        return bool(shells.among([each for each in everyone if each.pid in own]))


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
