"""A printed line as its shape and its numbers. A log has many lines and few shapes, so each shape is studied once."""

from __future__ import annotations

import re

# In a shape, the nth number is the nth character of Unicode's private area.
FIRST_SLOT = 0xE000
MOST_NUMBERS = 100  # in a line
SLOTS = f"{chr(FIRST_SLOT)}-{chr(FIRST_SLOT + MOST_NUMBERS)}"
SLOT = f"[{SLOTS}]"

# The digits in `top1`, `Acc@1`, `top 5` and `mAP@0.5:0.95` are part of a name.
_NUMBER = re.compile(
    r"""(?=[-+.\dnNiI]) (?: (?<![\w.@^]) | (?:(?<=[Ee]poch)|(?<=[Ss]tep)|(?<=[Ii]ter))(?=\d+[:/,\s]) )
    (?<!\w-) (?<![Tt]op\ ) (?<!\.\d:) (?<!\.\d\d:)
    ( [-+]? (?: (?: [1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)? | \d+(?:\.\d+|\.(?![\w.]))? | \.\d+ ) (?:[eE][-+]?\d+)?
              | (?:nan|NaN|inf|Inf)(?:inity)?\b ) )""",
    re.VERBOSE | re.ASCII,
)
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08+")
_DRAWING = re.compile(r"%\|[^|\r\n]*\||[━╸╺][━╸╺─ ]*|\[[=>.-]{5,}\]")
_END_OF_A_BAR = re.compile(r"/(?:s|it)(?:, [^][\r\n]{0,500})?\](?=[^\r\n])")
_LONG_RUN = re.compile(rf"\s{{3,}}|[^\s{SLOTS}]{{120,}}")  # no name, and slow to search
BAR = "━"  # stands for whatever a progress bar draws
LONGEST_LINE = 4000


def lines_of(text: str) -> list[str]:
    """A carriage return ends a line too, and so does a progress bar that something else was printed after."""
    return _END_OF_A_BAR.sub("\\g<0>\n", _COLOUR.sub("", text)).splitlines()


def take_apart(line: str) -> tuple[tuple[str, ...], list[str]]:
    """The text between its numbers, and the numbers."""
    if "%|" in line or "━" in line or "[=" in line or "[." in line or "[>" in line:
        line = _DRAWING.sub(lambda match: f"{'%' * (match[0][0] == '%')} {BAR} ", line)
    pieces = _NUMBER.split(line)
    return tuple(pieces[::2]), pieces[1::2]


def shape_of(texts: tuple[str, ...]) -> str:
    first, *others = (re.sub(SLOT, " ", text) for text in texts)
    return _LONG_RUN.sub("  ", first + "".join(chr(FIRST_SLOT + n) + text for n, text in enumerate(others)))


def index_of(slot: str | None) -> int | None:
    return ord(slot) - FIRST_SLOT if slot else None


def pattern(text: str) -> re.Pattern[str]:
    """A verbose pattern for shapes, in any case, in which `§` stands for a number."""
    return re.compile(text.replace("§", SLOT), re.VERBOSE | re.IGNORECASE)


def number(text: str) -> float:
    return float(text.replace(",", "") if "," in text else text)


def is_whole(text: str) -> bool:
    """Whether it is written as a count is."""
    return text.lstrip("+-").replace(",", "").isdigit()
