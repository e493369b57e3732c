"""The escape sequences in a terminal's output: where they end, and the lasting modes that they set."""

from __future__ import annotations

import re

# A title or a picture ends at a line's end at the latest, so that stray bytes can't swallow what follows.
SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
ALTERNATE_SCREENS = (47, 1047, 1049)

_UNFINISHED_SEQUENCE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)\Z")
_UNFINISHED_CHARACTER = re.compile(rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")
_LONGEST = 256 << 10

_PRIVATE_MODES = re.compile(rb"\x1b\[\?([\d;]{1,80})([hl])")
_ON_AT_FIRST = (7, 25)  # wrapping, and the cursor
# Arrow keys, reverse video, the mouse, focus events, pasting and held updates.
_OFF_AT_FIRST = (1, 5, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2026)
_OTHER_MODES = {  # the sequence that undoes each
    b"\x1b>": rb"\x1b[=>]",  # the keypad
    b"\x1b[4l": rb"\x1b\[4[hl]",  # insertion
    b"\x1b(B": rb"\x1b\(.",  # line drawing
    b"\x1b[0 q": rb"\x1b\[\d? q",  # the cursor's shape
    b"\x1b[>4m": rb"\x1b\[>4(?:;\d?)?m",  # xterm's codes for modified keys
    b"\x1b[<u": rb"\x1b\[[<>]\d*u",  # kitty's
    b"\x1b[r": rb"\x1b\[[\d;]*r",  # the rows that scroll
}
_ANY_OTHER_MODE = re.compile(b"|".join(b"(%b)" % each for each in _OTHER_MODES.values()))


class Splitter:
    """Cuts output only between whole sequences and characters, so that a viewer may join or leave at any cut."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        found = _UNFINISHED_SEQUENCE.search(data) or _UNFINISHED_CHARACTER.search(data, max(0, len(data) - 3))
        cut = found.start() if found and len(data) < _LONGEST else len(data)
        self._held = data[cut:]
        return data[:cut]


class Modes:
    """The modes that a program has put a terminal in. The runner sets them for a new viewer, who later undoes them."""

    def __init__(self) -> None:
        self._changed: dict[bytes, bytes] = {}  # what undoes a mode: what set it
        self._alternate = b""  # what leaves the alternate screen, while that is shown

    def feed(self, data: bytes) -> None:
        _, was_reset, data = data.rpartition(b"\x1bc")
        if was_reset:
            self._changed, self._alternate = {}, b""
        for numbers, letter in _PRIVATE_MODES.findall(data):
            for number in map(int, filter(None, numbers.split(b";"))):
                if number in ALTERNATE_SCREENS:
                    self._alternate = b"\x1b[?%dl" % number if letter == b"h" else b""
                elif number in _ON_AT_FIRST or number in _OFF_AT_FIRST:
                    undo = b"\x1b[?%d%b" % (number, b"h" if number in _ON_AT_FIRST else b"l")
                    self._note(undo, b"\x1b[?%d%b" % (number, letter))
        for found in _ANY_OTHER_MODE.finditer(data):
            undo = list(_OTHER_MODES)[(found.lastindex or 1) - 1]
            self._note(undo, undo if found[0].startswith(b"\x1b[<") else found[0])

    def _note(self, undo: bytes, sequence: bytes) -> None:
        self._changed.pop(undo, None)
        if sequence != undo:
            self._changed[undo] = sequence

    def redo(self) -> bytes:
        """All but the alternate screen and the rows that scroll, which move the cursor and so belong to a picture."""
        return b"".join(sequence for undo, sequence in self._changed.items() if undo != b"\x1b[r")

    def undo(self) -> bytes:
        """What leaves a terminal as it was found."""
        undone = b"".join(b"\x1b7\x1b[r\x1b8" if undo == b"\x1b[r" else undo for undo in self._changed)
        return undone + self._alternate + b"\x1b[0m"
