"""Readers for the kinds of value that both files hold."""

import re
from collections.abc import Callable

from monkey.common import units
from monkey.spec.yaml.value import Value, suggest

_LARGEST_COUNT = 10**9
_LARGEST_AMOUNT = 2**62  # what a database column holds


def text(value: Value) -> str:
    if not value.text().strip():
        raise value.error(f"{value.label} is blank; give it a value or remove it")
    return value.text()


def texts(value: Value) -> tuple[str, ...]:
    return tuple(item.text() for item in value.items() if item.text())


def one_of(*choices: str) -> Callable[[Value], str]:
    def read(value: Value) -> str:
        word = value.text().lower()
        if word not in choices:
            raise value.error(f"{value.label} cannot be {value.text()!r}; {suggest(word, choices)}")
        return word

    return read


def flag(value: Value) -> bool:
    return one_of("true", "false", "yes", "no", "on", "off")(value) in ("true", "yes", "on")


def count(value: Value) -> int:
    written = value.text().strip()
    if not re.fullmatch(r"[0-9]{1,9}", written):
        raise value.error(f"{value.label} cannot be {written!r}; write a whole number from 0, like 2")
    return int(written)


def number(value: Value) -> float:
    written = value.text().strip()
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", written):
        raise value.error(f"{value.label} cannot be {written!r}; write a plain number, like 2 or 0.5")
    return float(written) if "." in written else int(written)


def duration(value: Value) -> float:
    seconds = value.parse(units.parse_duration)
    _refuse_over(_LARGEST_COUNT, seconds, value)
    return seconds


def size(value: Value) -> int:
    amount = value.parse(units.parse_size)
    _refuse_over(_LARGEST_AMOUNT, amount, value)
    return amount


def gpu_request(value: Value) -> tuple[int, str | None]:
    gpus, gpu_type = value.parse(units.parse_gpus)
    _refuse_over(_LARGEST_COUNT, gpus, value)
    return gpus, gpu_type


def positive(reader: Callable[[Value], float]) -> Callable[[Value], float]:
    def read(value: Value) -> float:
        if not (amount := reader(value)):
            raise value.error(f"{value.label} must be more than 0; raise it, or leave it out for the default")
        return amount

    return read


def _refuse_over(limit: int, amount: float, value: Value) -> None:
    if amount > limit:
        raise value.error(f"{value.label} is too large; write a smaller number")
