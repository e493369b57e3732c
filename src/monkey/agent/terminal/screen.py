"""A copy of what a terminal shows, from which it can be drawn again for a viewer who comes later."""

from __future__ import annotations

import collections
import itertools
import re

from . import cells
from .cells import BLANK, Row, Style, Wrapped
from .escapes import ALTERNATE_SCREENS, SEQUENCE, Modes

_SCROLLBACK = 200  # rows
_BATCH = 64 << 10  # bytes that may wait to be drawn

_TOKEN = re.compile(rf"([^\x00-\x1f\x7f]+)|\x1b\[(\??)([\d;:]{{0,80}})([@-~])|({SEQUENCE}|.)", re.DOTALL | re.ASCII)
_MORE_THAN_LINES = re.compile(r"\x1b(?!\[[\d;:]*[mK])|[\x0e\x0f]")
_STYLE = re.compile(r"\x1b\[([\d;:]*)m")
_LINE_DRAWING = str.maketrans("`afgjklmnopqrstuvwxyz{|}~", "◆▒°±┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")


class Screen:
    """Follows the output of a pseudo-terminal as an xterm would. A sequence that it does not know is passed over.

    It draws in batches and when it is asked for a picture, so that a key's echo does not wait for it.
    """

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        self._modes = Modes()
        self._waiting = bytearray()
        self._scrollback: collections.deque[Row] = collections.deque(maxlen=_SCROLLBACK)
        self._reset()
        # Until a program names a place, its output may begin on any row of the viewer's terminal.
        self._is_addressed = False

    def _reset(self) -> None:
        self._grid: list[Row] = [[] for _ in range(self.rows)]
        self._hidden: tuple[list[Row], int, int] | None = None  # the main screen and its cursor, behind the alternate
        self._x = self._y = 0  # After the last column has been written, x is one beyond it.
        self._top, self._bottom = 0, self.rows - 1
        self._style: Style = ()
        self._saved: tuple[int, int, Style] = (0, 0, ())
        self._wraps, self._inserts, self._is_addressed = True, False, True
        self._draws_lines, self._shift = [False, False], 0  # of the two character sets, and which is in use
        self._last = " "

    def feed(self, data: bytes) -> None:
        """It must end with a whole sequence and a whole character."""
        self._waiting += data
        if len(self._waiting) > _BATCH:
            self._catch_up()

    def resize(self, rows: int, columns: int) -> None:
        self._catch_up()
        self._grid, self._y = self._fitted(self._grid, self._y, rows, is_main=not self._hidden)
        if self._hidden:
            grid, y = self._fitted(self._hidden[0], self._hidden[1], rows, is_main=True)
            self._hidden = grid, y, min(self._hidden[2], columns - 1)
        self.rows, self.columns = rows, columns
        self._top, self._bottom, self._x = 0, rows - 1, min(self._x, columns - 1)

    def _fitted(self, grid: list[Row], y: int, rows: int, *, is_main: bool) -> tuple[list[Row], int]:
        above = max(0, y + 1 - rows)
        self._scrollback.extend(grid[:above] if is_main else ())
        return (grid[above:] + [[] for _ in range(rows)])[:rows], y - above

    def text(self) -> list[str]:
        """The rows that are shown."""
        self._catch_up()
        return [cells.text_of(row) for row in self._grid]

    def picture(self) -> bytes:
        """What draws it on a terminal of this size, from the start of an empty row on."""
        self._catch_up()
        grid, y, x = self._hidden or (self._grid, self._y, self._x)
        used = max([y, *(index for index, row in enumerate(grid) if row)]) + 1
        # Rows above the cursor that were written in a wider window may wrap, and so lose nothing.
        whole = 0 if self._is_addressed else y
        rows = [
            *grid[:whole],
            *(row[: self.columns] for row in grid[whole : self.rows if self._is_addressed else used]),
        ]
        above = [*self._scrollback, *rows[:whole]]
        drawn = _as_lines(above) + "\r\n".join(map(cells.drawn, rows[whole:]))
        drawn += "\r" + _moved(len(rows) - 1 - y, "A") + _moved(x, "C")
        if self._hidden:
            drawn += "\x1b[?1049h\x1b[2J"
            drawn += "".join(_at(y, 0) + cells.drawn(row[: self.columns]) for y, row in enumerate(self._grid))
        if self._hidden or self._is_addressed:
            if (self._top, self._bottom) != (0, self.rows - 1):
                drawn += f"\x1b[{self._top + 1};{self._bottom + 1}r"
            if self._saved[:2] != (0, 0):
                drawn += _at(*self._saved[:2]) + "\x1b7"
            drawn += _at(self._y, self._x)
        if self._x == self.columns:  # Only writing the last column leaves a terminal about to wrap.
            drawn += "\r" + cells.drawn(self._grid[self._y][: self.columns], with_last_blanks=True)
        return (drawn + cells.setting(self._style)).encode() + self._modes.redo()

    def _catch_up(self) -> None:
        data, self._waiting = bytes(self._waiting), bytearray()
        self._modes.feed(data)
        for text, private, parameters, letter, other in _TOKEN.findall(self._in_sight(data.decode(errors="replace"))):
            if text:
                self._write(text.translate(_LINE_DRAWING) if self._draws_lines[self._shift] else text)
            elif other:
                self._control(other)
            elif letter == "m" and not private:
                self._style = cells.restyled(self._style, parameters)
            else:
                numbers = [int(each.partition(":")[0] or 0) for each in parameters.split(";")]
                self._set_modes(numbers, letter) if private else self._command(numbers, letter)

    def _in_sight(self, text: str) -> str:
        """Less the plain lines that the later ones will push out of the scrollback."""
        kept = _SCROLLBACK + 2 * self.rows
        gone, *rest = text.rsplit("\r\n", kept)
        if len(rest) < kept or self._bottom - self._top < self.rows - 1 or _MORE_THAN_LINES.search(text):
            return text
        for parameters in _STYLE.findall(gone):
            self._style = cells.restyled(self._style, parameters)
        return text[len(gone) :]

    def _write(self, text: str) -> None:
        self._last = text[-1]
        if text.isascii() or all(cells.width(each) == 1 for each in set(text)):
            return self._put(list(zip(text, itertools.repeat(self._style))))
        for character in text:
            width, row = cells.width(character), self._grid[self._y]
            if width == 2 and self._x == self.columns - 1:
                self._x += 1
            if width:
                self._put([(character, self._style), ("", self._style)][:width])
            elif 0 < self._x <= len(row):  # An accent joins the character before it.
                x = self._x - 1 if row[self._x - 1][0] else max(0, self._x - 2)
                row[x] = (row[x][0] + character)[:16], row[x][1]

    def _put(self, written: Row) -> None:
        done = 0
        while done < len(written):
            if self._x >= self.columns and self._wraps:
                self._grid[self._y] = Wrapped(self._grid[self._y])
                self._x = 0
                self._line_feed()
            self._x = min(self._x, self.columns - 1)
            piece = written[done : done + self.columns - self._x]
            self._replace(self._x, self._x if self._inserts else self._x + len(piece), piece)
            self._x += len(piece)
            done += len(piece)

    def _replace(self, start: int, end: int, by: Row) -> None:
        if isinstance(row := self._grid[self._y], Wrapped):
            row = self._grid[self._y] = list(row)
        row += [BLANK] * (start - len(row))
        row[start:end] = by
        del row[self.columns :]

    def _erased(self, count: int) -> Row:
        return [cells.erased(self._style)] * min(count, self.columns)

    def _empty_row(self) -> Row:
        return self._erased(self.columns) if self._style and cells.erased(self._style) != BLANK else []

    def _line_feed(self) -> None:
        if self._y == self._bottom:
            if not (self._hidden or self._top):
                self._scrollback.append(self._grid[0])
            self._scroll(self._top, 1)
        elif self._y < self.rows - 1:
            self._y += 1

    def _scroll(self, top: int, count: int) -> None:
        """Move the rows from `top` to the bottom margin up, or for a negative count down."""
        gone, new = (top, self._bottom) if count > 0 else (self._bottom, top)
        for _ in range(min(abs(count), self.rows)):
            del self._grid[gone]
            self._grid.insert(new, self._empty_row())

    def _move(self, y: int, x: int) -> None:
        self._y, self._x = max(0, min(y, self.rows - 1)), max(0, min(x, self.columns - 1))

    def _control(self, code: str) -> None:
        if code in ("\r", "\x1bE"):
            self._x = 0
        if code in ("\n", "\v", "\f", "\x1bD", "\x1bE"):
            self._x = min(self._x, self.columns - 1)
            self._line_feed()
        elif code == "\b":
            self._move(self._y, min(self._x, self.columns - 1) - 1)
        elif code == "\t":
            self._move(self._y, self._x // 8 * 8 + 8)
        elif code == "\x1bM":
            self._scroll(self._top, -1) if self._y == self._top else self._move(self._y - 1, self._x)
        elif code == "\x1b7":
            self._saved = self._y, self._x, self._style
        elif code == "\x1b8":
            self._move(*self._saved[:2])
            self._style = self._saved[2]
        elif code == "\x1bc":
            self._reset()
        elif code in ("\x0e", "\x0f"):
            self._shift = int(code == "\x0e")
        elif code[:2] in ("\x1b(", "\x1b)"):
            self._draws_lines[code[1] == ")"] = code[2:] == "0"

    def _command(self, numbers: list[int], letter: str) -> None:
        count, second, y, x = numbers[0] or 1, [*numbers, 0][1], self._y, min(self._x, self.columns - 1)
        self._is_addressed |= not self._hidden and letter in "Hfdr"
        if letter in "AF":
            self._move(max(y - count, self._top if y >= self._top else 0), x if letter == "A" else 0)
        elif letter in "BEe":
            self._move(min(y + count, self._bottom if y <= self._bottom else self.rows), 0 if letter == "E" else x)
        elif letter in "CaDG`Z":
            back_tab = ((x + 7) // 8 - count) * 8
            self._move(y, {"C": x + count, "a": x + count, "D": x - count, "Z": back_tab}.get(letter, count - 1))
        elif letter in "Hfd":
            self._move(count - 1, x if letter == "d" else second - 1)
        elif letter in "su":
            self._control("\x1b7" if letter == "s" else "\x1b8")
        elif letter == "r" and count < (bottom := min(second or self.rows, self.rows)):
            self._top, self._bottom = count - 1, bottom - 1
            self._move(0, 0)
        elif letter in "hl" and 4 in numbers:
            self._inserts = letter == "h"
        elif letter == "b":
            self._write(self._last * min(count, self.columns))
        else:
            self._edit(letter, numbers[0], x)

    def _edit(self, letter: str, number: int, x: int) -> None:
        count = number or 1
        if letter == "J" and number == 3:
            self._scrollback.clear()
        elif letter in "JK" and number < 3:
            start, end = [(x, self.columns), (0, x + 1), (0, self.columns)][number]
            is_cut = end == self.columns and not self._empty_row()
            self._replace(start, end, [] if is_cut else self._erased(end - start))
            others = [range(self._y + 1, self.rows), range(self._y), range(self.rows)][number]
            for y in others if letter == "J" else ():
                self._grid[y] = self._empty_row()
        elif letter in "X@P":
            self._replace(x, x if letter == "@" else x + count, [] if letter == "P" else self._erased(count))
        elif letter in "ST":
            self._scroll(self._top, count if letter == "S" else -count)
        elif letter in "LM" and self._top <= self._y <= self._bottom:
            self._scroll(self._y, count if letter == "M" else -count)
            self._x = 0

    def _set_modes(self, numbers: list[int], letter: str) -> None:
        if 7 in numbers and letter in "hl":
            self._wraps = letter == "h"
        if set(numbers).isdisjoint(ALTERNATE_SCREENS):
            return
        if letter == "h" and not self._hidden:
            self._hidden, self._grid = (self._grid, self._y, self._x), [[] for _ in range(self.rows)]
        elif letter == "l" and self._hidden:
            (self._grid, self._y, self._x), self._hidden = self._hidden, None


def _as_lines(rows: list[Row]) -> str:
    """A line that had wrapped is one line again, so that it fits a window of another width, and can be copied."""
    pieces = []
    for row, following in zip(rows, [*rows[1:], []]):
        goes_on = isinstance(row, Wrapped) and any(cell != BLANK for cell in following)
        pieces.append(cells.drawn(row, with_last_blanks=goes_on) + "\r\n" * (not goes_on))
    return "".join(pieces)


def _at(y: int, x: int) -> str:
    return f"\x1b[{y + 1};{x + 1}H"


def _moved(count: int, direction: str) -> str:
    return f"\x1b[{count}{direction}" if count else ""
