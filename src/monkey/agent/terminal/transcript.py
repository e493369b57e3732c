"""Turns a terminal's output into a log that reads like that of any other job."""

from __future__ import annotations

import re

from .escapes import ALTERNATE_SCREENS, SEQUENCE
from .screen import Screen

_SWITCH = re.compile(rb"\x1b\[\?(?:%b)([hl])" % "|".join(map(str, ALTERNATE_SCREENS)).encode())
_UNPRINTED = re.compile(SEQUENCE.encode() + rb"|[\x00-\x08\x0e-\x1f\x7f]")
_MOST_EDITED = 64 << 10  # bytes of echo for one line
_LONGEST_PROMPT = 1024


class Transcript:
    """It drops escape sequences and what full-screen programs draw, and gives a typed line as it stood at the end.

    It sees only output, so what is typed without an echo is not in it.
    """

    def __init__(self) -> None:
        self.is_full_screen = False
        self._line = b""  # what the log has of the current line
        self._has_returned = False  # A carriage return waits to see whether a line feed follows.
        self._is_typed_on = False
        self._echo = b""

    def note_typing(self) -> None:
        self._is_typed_on = True

    def feed(self, data: bytes, columns: int) -> bytes:
        """What the log gains. `data` must end with a whole sequence."""
        parts, gained = _SWITCH.split(data), b""
        for part, switch in zip(parts[::2], [*parts[1::2], None]):
            if not self.is_full_screen:
                gained += self._take(part, columns)
            if switch:
                self.is_full_screen = switch == b"h"
        return gained

    def finish(self, screen: Screen) -> bytes:
        """A program that dies in full screen has its last words there."""
        last = self._edited(screen.columns)
        if self.is_full_screen:
            last += self._plain("".join(f"{row.rstrip()}\n" for row in screen.text() if row.strip()).encode())
        return last

    def _take(self, data: bytes, columns: int) -> bytes:
        if not self._is_typed_on:
            return self._plain(data)
        echo, newline, rest = data.partition(b"\n")
        self._echo += echo
        if not newline and len(self._echo) < _MOST_EDITED:
            return b""
        self._is_typed_on = False
        return self._edited(columns) + self._plain(newline + rest)

    def _edited(self, columns: int) -> bytes:
        echo, self._echo = self._echo, b""
        if not (self._has_returned or re.search(rb"[\b\x1b]|\r.", echo)):
            return self._plain(echo)
        screen = Screen((len(self._line) + len(echo)) // columns + 2, columns)
        screen.feed(self._line + b"\r" * self._has_returned + echo)
        line = "".join(screen.text()).rstrip().encode()
        self._has_returned = not (line.startswith(self._line) or line == self._line.rstrip())
        return self._plain(line if self._has_returned else line[len(self._line) :])

    def _plain(self, data: bytes) -> bytes:
        text = b"\r" * self._has_returned + _UNPRINTED.sub(b"", data).replace(b"\r\n", b"\n")
        self._has_returned = text.endswith(b"\r")
        if b"\r" in text:
            text = re.sub(rb"\r+", b"\r", re.sub(rb"\r*\n\r*", b"\n", text.rstrip(b"\r")))
            while text.startswith(again := b"\r" + self._line):  # A prompt is drawn again when the window changes.
                text = text[len(again) :]
        start = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        self._line = (text[start:] if start else self._line + text)[-_LONGEST_PROMPT:]
        return text
