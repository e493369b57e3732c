"""The cells of a screen: how wide a character is, which style it has, and how a row of them is drawn again."""

from __future__ import annotations

import functools
import itertools
import unicodedata
from typing import List, Tuple

Style = Tuple[Tuple[str, str], ...]  # for each attribute that is set, its name and its code
Cell = Tuple[str, Style]  # The second half of a wide character has no text.
Row = List[Cell]

BLANK: Cell = (" ", ())

_ATTRIBUTES = {"1": "bold", "2": "faint", "3": "italic", "4": "underline", "5": "blink", "7": "reverse", "8": "hidden"}
_ATTRIBUTES.update({"9": "struck", "38": "colour", "48": "background", "58": "underline colour"})
_ATTRIBUTES.update({str(base + each): "colour" for base in (30, 90) for each in range(8)})
_ATTRIBUTES.update({str(base + each): "background" for base in (40, 100) for each in range(8)})
_ENDS = {"22": ("1", "2"), "39": ("38",), "49": ("48",), "59": ("58",), **{f"2{n}": (n,) for n in "345789"}}


class Wrapped(Row):
    """A row whose line goes on in the next."""


@functools.lru_cache(maxsize=1024)
def restyled(style: Style, parameters: str) -> Style:
    """After the sequence `ESC [ parameters m`."""
    attributes, codes = dict(style), iter(parameters.split(";"))
    for code in codes:
        name = code.partition(":")[0].lstrip("0")
        if code in ("38", "48", "58"):
            kind = next(codes, "")
            code = ";".join([code, kind, *itertools.islice(codes, 1 if kind == "5" else 3)])
        if not name:
            attributes.clear()
        elif name in _ATTRIBUTES:
            attributes[_ATTRIBUTES[name]] = code
        for ended in _ENDS.get(name, ()):
            attributes.pop(_ATTRIBUTES[ended], None)
    return tuple(sorted(attributes.items()))


def setting(style: Style) -> str:
    return f"\x1b[{';'.join(['0', *(code for _, code in style)])}m"


def erased(style: Style) -> Cell:
    """An erased cell takes the background colour."""
    return " ", tuple(each for each in style if each[0] == "background")


@functools.lru_cache(maxsize=4096)
def width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf", "Cc"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def drawn(row: Row, *, with_last_blanks: bool = False) -> str:
    """What draws it from the cursor on, and leaves the style plain."""
    cells = list(row)
    while cells and cells[-1] == BLANK and not with_last_blanks:
        cells.pop()
    pieces = []
    current: Style = ()
    for before, (text, style), after in zip([BLANK, *cells], cells, [*cells[1:], BLANK]):
        if style != current:
            pieces.append(setting(current := style))
        is_broken = _is_wide(text) and after[0] if text else not _is_wide(before[0])  # half has been overwritten
        pieces.append(" " if is_broken else text)
    return "".join(pieces) + setting(()) * bool(current)


def text_of(row: Row) -> str:
    return "".join(text for text, _ in row)


def _is_wide(text: str) -> bool:
    return bool(text) and width(text[0]) == 2
