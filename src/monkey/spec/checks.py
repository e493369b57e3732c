"""Checks of single values, which serve a flag, a Python keyword and a key of a YAML file alike.

Each takes text or a number, and returns the value to store. It raises ValueError with the form to use, and the caller
adds the name of the flag, or the key and its line. The core runs the check of a setting again, on the stored value.
"""

import re
from collections.abc import Callable
from typing import TypeVar

from monkey.common import units

Number = TypeVar("Number", bound=float)

_LARGEST = 10**9
_LARGEST_SIZE = 2**62  # A column of the database holds no more.


def integer(given: object) -> int:
    if not re.fullmatch(r"[-+]?[0-9]+(\.0)?", text := str(given).strip()):
        raise ValueError(f"{text!r} is not a whole number; write one like 2 or -1")
    return _at_most(_LARGEST, int(text.removesuffix(".0")))


def count(given: object) -> int:
    if not re.fullmatch(r"\+?[0-9]+(\.0)?", text := str(given).strip()):
        raise ValueError(f"{text!r} is not a count; write a whole number from 0, like 2")
    return integer(text)


def port(given: object) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text := str(given).strip()) or not 0 < int(text) < 65536:
        raise ValueError(f"{text!r} is not a port; write a number from 1 to 65535, like 8888")
    return int(text)


def number(given: object) -> float:
    if not re.fullmatch(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text := str(given).strip()):
        raise ValueError(f"{text!r} is not a plain number from 0; write one like 2 or 0.5")
    return _at_most(_LARGEST, int(text) if text.isdigit() else float(text))


def duration(given: object) -> float:
    """In seconds."""
    text = f"{given:.9f}" if isinstance(given, float) else str(given)  # `str` may write a float with an exponent.
    return _at_most(_LARGEST, units.parse_duration(text))


def size(given: object) -> int:
    """In bytes. Text needs a unit, and a number from Python is bytes."""
    if not isinstance(given, int | float):
        return _at_most(_LARGEST_SIZE, units.parse_size(str(given)))
    if not given >= 0:  # This also refuses NaN.
        raise ValueError(f"{given} is not a size; give one like 16G")
    return int(_at_most(_LARGEST_SIZE, given))


def gpu_request(given: object) -> tuple[int, str | None]:
    """A count and a type."""
    gpus, gpu_type = units.parse_gpus(str(given))
    return _at_most(_LARGEST, gpus), gpu_type


def gpus_or_share(given: object) -> tuple[int | float, str | None]:
    """As `gpu_request`, or a share of one GPU like 0.25 or 1/3."""
    kind, _, amount = (part.strip() for part in str(given).rpartition(":"))
    if not re.fullmatch(r"[0-9]{0,9}\.[0-9]{1,20}|[0-9]{1,9}/[1-9][0-9]{0,8}", amount):
        return gpu_request(given)
    from fractions import Fraction

    if (exact := Fraction(amount)).denominator == 1:
        return int(exact), kind or None
    if not Fraction(1, 100) <= exact <= Fraction(999, 1000):
        raise ValueError(f"{amount} is neither whole GPUs nor a share of one; write a count like 2, or 0.01 to 0.99")
    return float(exact.limit_denominator(1000)), kind or None


def switch(given: object) -> bool:
    word = str(given).lower()
    if word not in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError(f"{given!r} is neither true nor false; write one of those")
    return word in ("true", "yes", "on")


def positive(check: Callable[[object], Number]) -> Callable[[object], Number]:
    def checked(given: object) -> Number:
        if not (amount := check(given)):
            raise ValueError("it must be more than 0; raise it, or leave it out for the default")
        return amount

    return checked


def _at_most(limit: int, amount: Number) -> Number:
    if abs(amount) > limit:
        raise ValueError("it is too large; write a smaller number")
    return amount
