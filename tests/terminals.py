"""A user at a terminal: the real command on a pseudo-terminal, whose screen pyte draws."""

import contextlib
import copy
import fcntl
import os
import select
import termios
import threading

import pyte

from tests.harness import until

DETACH = "\x1dd"
_ALTERNATE = 1049


class Display(pyte.HistoryScreen):
    """pyte, with the alternate screen that it lacks."""

    def __init__(self, rows, columns):
        super().__init__(columns, rows, history=100_000)
        self._main = None

    def set_mode(self, *modes, **how):
        if how.get("private") and _ALTERNATE in modes and not self._main:
            self._main = {row: copy.copy(line) for row, line in self.buffer.items()}, copy.copy(self.cursor)
            self.buffer.clear()
        super().set_mode(*modes, **how)

    def reset_mode(self, *modes, **how):
        if how.get("private") and _ALTERNATE in modes and self._main:
            self.buffer.clear()
            self.buffer.update(self._main[0])
            self.cursor, self._main = self._main[1], None
        super().reset_mode(*modes, **how)

    def select_graphic_rendition(self, *attributes, private=False):
        super().select_graphic_rendition(*attributes)

    def rows(self):
        return [line.rstrip() for line in self.display]

    def scrolled_off(self):
        return ["".join(line[x].data for x in range(self.columns)).rstrip() for line in self.history.top]


def newest(monkey):
    """The job that was submitted last."""
    return max(monkey.jobs(), key=lambda job: job["created_at"])["id"]


def _control_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Session:
    """Runs `monkey WORDS`, or with `argv` any program, as the foreground process of a new terminal."""

    def __init__(self, monkey, *words, size=(24, 80), env=None, cwd=".", argv=None):
        self._monkey = monkey
        self._ours, self._theirs = os.openpty()
        termios.tcsetwinsize(self._ours, size)
        self._settings = termios.tcgetattr(self._theirs)
        self.display = Display(*size)
        self.display.write_process_input = self.type  # A terminal answers when it is asked what it is.
        self._modes = set(self.display.mode)
        self._parser = pyte.ByteStream(self.display)
        self.shown = b""
        self._drawing = threading.Lock()
        self._is_open = True
        how = dict.fromkeys(["stdin", "stdout", "stderr"], self._theirs)
        how.update(start_new_session=True, preexec_fn=_control_terminal)
        self.process = monkey.start(*words, env={"TERM": "xterm", **(env or {})}, cwd=cwd, argv=argv, **how)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.hang_up()

    def hang_up(self):
        """As when the window is closed."""
        if self._is_open:
            self._is_open = False
            os.close(self._ours)
            os.close(self._theirs)

    def _draw(self):
        """Nothing is read between calls, so a test that makes none is a viewer that has stopped reading."""
        with self._drawing, contextlib.suppress(OSError):
            for _ in range(64):
                if not (self._is_open and select.select([self._ours], [], [], 0.005)[0]):
                    break
                self.shown += (piece := os.read(self._ours, 65536))
                self._parser.feed(piece)

    def type(self, keys):
        os.write(self._ours, keys.encode() if isinstance(keys, str) else keys)

    def resize(self, rows, columns):
        self._draw()
        self.display.resize(rows, columns)
        termios.tcsetwinsize(self._ours, (rows, columns))

    def lines(self):
        """The rows of the screen."""
        self._draw()
        return self.display.rows()

    def text(self):
        """All that has scrolled off the screen, and then the screen."""
        rows = self.lines()
        return "\n".join([*self.display.scrolled_off(), *rows]).rstrip()

    def until(self, condition, what="a condition"):
        def check():
            has_ended = self.process.poll() is not None
            self._draw()
            found = condition()
            assert found or not has_ended, f"it exited with {self.process.returncode} before {what}:\n{self.text()}"
            return found

        return until(check, what, explain=lambda: self.text() + self._monkey.story())

    def expect(self, text, times=1):
        """Wait until the text has been shown that often. Spaces at the end of a row are not seen."""
        self.until(lambda: self.text().count(text) >= times, repr(text))

    def is_restored(self):
        self._draw()
        is_plain = self.display.mode == self._modes and not self.display.cursor.hidden
        return is_plain and termios.tcgetattr(self._ours) == self._settings

    def wait(self):
        """The exit status, once the terminal is seen to be as it was found."""
        until(lambda: self._draw() or self.process.poll() is not None, "its exit", explain=self.text)
        assert self.is_restored(), f"the terminal was left changed, with the modes {self.display.mode}"
        return self.process.returncode
