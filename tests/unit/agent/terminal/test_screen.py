"""A picture of the screen, drawn by an independent emulator, looks as the output itself does there."""

import pyte
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monkey.agent.terminal.escapes import Modes, Splitter
from monkey.agent.terminal.screen import Screen
from tests.terminals import Display

ROWS, COLUMNS = 6, 12


def drawn(*outputs, size=(ROWS, COLUMNS)):
    display = Display(*size)
    pyte.ByteStream(display).feed(b"".join(outputs))
    return display


def looks(display):
    """pyte also gives erased cells the colour of the text, which nobody can see."""
    cells = [display.buffer[y][x] for y in range(display.lines) for x in range(display.columns)]
    seen = [each.bg if each.data == " " else each for each in cells]
    return display.rows(), seen, display.cursor.y, display.cursor.x, display.cursor.hidden, display.mode


def picture_of(output, size=(ROWS, COLUMNS)):
    screen = Screen(*size)
    screen.feed(output)
    return screen.picture()


# Each ends within the row, since pyte and xterm disagree on what follows the last column.
_TEXT = st.text("abc é█", min_size=1, max_size=30).map(lambda text: f"{text}\r")
_MOVES = st.tuples(st.integers(0, 8), st.sampled_from("ABCDGdXP@")).map(lambda a: f"\x1b[{a[0]}{a[1]}")
_PLACES = st.tuples(st.integers(1, ROWS), st.integers(1, COLUMNS)).map(lambda at: f"\x1b[{at[0]};{at[1]}H")
_OTHERS = ["\r\n", "\n", "\b", "\t", "\x1bM", "\x1b[K", "\x1b[1K", "\x1b[2K", "\x1b[J", "\x1b[1J", "\x1b[2J", "\x1b[m"]
_OTHERS += ["\x1b[1;31m", "\x1b[22m", "\x1b[38;5;100m", "\x1b[38;2;1;2;3m", "\x1b[39m", "\x1b[?25l", "\x1b[?25h"]
_OTHERS += ["\x1b[?1049h\x1b[H", "\x1b[?1000;1006h", "\x1b[?1000l", "\x1b]0;a title\x07"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(*[st.lists(_TEXT | _MOVES | _PLACES | st.sampled_from(_OTHERS), max_size=25).map("".join)] * 2)
def test_a_late_viewer_sees_what_an_early_one_does_and_goes_on_alike(before, after):
    before, after = before.encode(), after.encode()
    assert looks(drawn(picture_of(before), after)) == looks(drawn(before, after))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("123456789012", "next"),  # about to wrap
        ("1234567890  ", "next"),
        ("日本語 e\u0301!", "x"),
        ("a\r\nb\r\nc\r\nd\r\ne\r\nf\x1b[2;4r\x1b[4;1H\nnew", "\r\nmore"),
        ("a\r\nb\r\nc\x1b[2;1H\x1b[2Lnew\x1b[1;1H\x1b[M", "x"),
        ("shell$ vi\r\n\x1b[?1049h\x1b[Hediting", "\x1b[?1049lback"),
        ("\x1b[3;3H\x1b7\x1b[H\x1b[44mblue", "\x1b8saved"),
        ("abc\r\x1b[4h", "in"),
    ],
)
def test_what_full_screen_programs_do(before, after):
    assert looks(drawn(picture_of(before.encode()), after.encode())) == looks(drawn((before + after).encode()))


def test_lines_are_drawn_and_repeated_as_terminfo_has_it():
    assert drawn(picture_of(b"\x1b(0lq\x1b[3bk\x1b(B ok")).rows()[0] == "┌────┐ ok"


def test_a_progress_bar_pushes_nothing_off_the_screen_and_a_flood_keeps_its_colour():
    screen = Screen(ROWS, COLUMNS)
    screen.feed(b"\x1b[31m" + b"".join(b"%d\r\n" % each for each in range(20_000)))
    for step in range(20_000):
        screen.feed(b"\r%d%%" % step)
    display = drawn(screen.picture())
    assert display.rows() == ["19995", "19996", "19997", "19998", "19999", "19999%"]
    assert display.scrolled_off() == [str(each) for each in range(19_795, 19_995)]
    assert display.buffer[0][0].fg == "red"


def test_a_picture_continues_under_the_prompt_and_a_smaller_window_loses_no_line():
    screen = Screen(ROWS, COLUMNS)
    screen.feed(b"0123456789\r\nb\r\nc\r\n> ")
    assert drawn(b"$ attach\r\n", screen.picture()).rows() == ["$ attach", "0123456789", "b", "c", ">", ""]
    screen.resize(2, 5)
    display = drawn(screen.picture(), size=(2, 5))
    assert (display.scrolled_off(), display.rows(), display.cursor.x) == (["01234", "56789", "b"], ["c", ">"], 2)


def test_a_line_that_had_wrapped_is_whole_in_a_wider_window():
    screen = Screen(ROWS, COLUMNS)
    screen.feed(b"a line that has wrapped twice\r\n> ")
    screen.resize(3, 40)
    assert drawn(screen.picture(), size=(3, 40)).rows() == ["a line that has wrapped twice", ">", ""]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.binary(max_size=3) | st.sampled_from([b"\x1b", b"\x1b[", b"\x1b[?", b"999", b";", "日".encode()])))
def test_any_bytes_can_be_drawn(pieces):
    screen = Screen(1, 1)
    screen.feed(b"".join(pieces))
    screen.resize(2, 3)
    assert screen.picture().decode()


def test_output_is_cut_only_between_whole_sequences_and_characters():
    wholes = [b"a", b"\x1b[1;31m", "日".encode(), b"\x1b]0;title\x1b\\", b"\x1b(B", b"\x1b7"]
    splitter = Splitter()
    assert list(filter(None, (splitter.feed(bytes([each])) for each in b"".join(wholes)))) == wholes


def test_only_the_modes_that_are_left_set_are_undone():
    modes = Modes()
    modes.feed(b"\x1b[?1049h\x1b[?25l\x1b=\x1b[?1002;2004h\x1b[>1u\x1b[?2004l\x1b[>4;2m")
    assert modes.undo() == b"\x1b[?25h\x1b[?1002l\x1b>\x1b[<u\x1b[>4m\x1b[?1049l\x1b[0m"
    modes.feed(modes.undo())
    assert (modes.undo(), modes.redo()) == (b"\x1b[0m", b"")
