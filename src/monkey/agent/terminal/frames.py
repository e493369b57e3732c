"""What the two ends of a stream to a terminal, or to an entered process, say. Each frame is one of `wire.py`.

The client sends input as a `size` and that many bytes, where no bytes are its end. It may also send a new `window`, and
`hang_up`. The runner sends a `kind` and a `size` with that many bytes, and last of all the `status`, which is null if
the process did not end by itself. A stream that ends without a status has been cut.
"""

from __future__ import annotations

from .. import wire

ATTACH, ENTER = "terminal", "enter"  # the endpoints

PICTURE = "picture"  # It draws the whole screen, on a terminal that is in its usual modes.
OUTPUT, ERRORS = "output", "errors"
SUSPEND = "suspend"  # Ctrl-Z was typed, and no shell is there to act on it.


def carrying(data: bytes, **frame: object) -> bytes:
    return wire.pack({**frame, "size": len(data)}) + data


def window_of(value: object) -> tuple[int, int]:
    """Rows and columns. A terminal that does not know its size says 0."""
    if isinstance(value, list) and len(value) == 2 and all(type(each) is int and each > 0 for each in value):
        return min(value[0], 1000), min(value[1], 2000)
    return 24, 80
