"""The user's own terminal, which is lent to a job and always given back as it was."""

import contextlib
import os
import re
import select
import signal
import termios
import tty
from collections.abc import Iterator

from monkey.agent.terminal.escapes import SEQUENCE, Modes

_ENDINGS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
_UNSEEN = re.compile(SEQUENCE.encode() + rb"|\r")


def description() -> dict[str, object]:
    """What a job needs to know of it."""
    term, colours = os.environ.get("TERM", "")[:100], os.environ.get("COLORTERM")
    return {"window": window(), "term": term, "colours": colours, "shell": users_shell()}


def users_shell() -> str:
    return os.path.basename(os.environ.get("SHELL", "")) or "bash"


def window() -> tuple[int, int]:
    return termios.tcgetwinsize(0)


def write(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Another program has left it non-blocking.
            select.select([], [descriptor], [])


class LentTerminal:
    """While it is entered, every key goes to the job, and the job's output may change the terminal's modes.

    It undoes all that as it is left, which a signal that ends the process also brings about.
    """

    def __init__(self) -> None:
        self._modes = Modes()
        self._is_in_mid_line = False
        self._held = contextlib.ExitStack()

    def __enter__(self) -> "LentTerminal":
        with contextlib.ExitStack() as held:
            _exit_on_signals(held)
            held.callback(self.reset)
            held.callback(_restore, termios.tcgetattr(0))
            self.make_raw()
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def make_raw(self) -> None:
        tty.setraw(0, termios.TCSANOW)  # What was typed ahead is kept.

    def show(self, output: bytes) -> None:
        self._modes.feed(output)
        write(1, output)
        if last := _UNSEEN.sub(b"", output[-1024:]):
            self._is_in_mid_line = not last.endswith(b"\n")

    def reset(self) -> None:
        """Undo the job's modes, and go to the start of an empty row."""
        with contextlib.suppress(OSError):  # The window may have been closed.
            write(1, self._modes.undo() + b"\r\n" * self._is_in_mid_line)
        self._modes, self._is_in_mid_line = Modes(), False


@contextlib.contextmanager
def ignoring_keys() -> Iterator[None]:
    """What is typed at a job that is out of reach is neither shown nor sent later, since it may be a password."""
    with contextlib.ExitStack() as held:
        _exit_on_signals(held)
        held.callback(_restore, termios.tcgetattr(0), termios.TCSAFLUSH)
        settings = termios.tcgetattr(0)
        settings[tty.LFLAG] &= ~termios.ECHO
        termios.tcsetattr(0, termios.TCSANOW, settings)
        yield


def _exit_on_signals(held: contextlib.ExitStack) -> None:
    def leave(number: int, _: object) -> None:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    for number in _ENDINGS:
        held.callback(signal.signal, number, signal.signal(number, leave))


def _restore(settings: "termios._AttrReturn", when: int = termios.TCSANOW) -> None:
    with contextlib.suppress(termios.error):
        termios.tcsetattr(0, when, settings)
