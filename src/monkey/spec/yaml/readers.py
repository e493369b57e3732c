"""Readers for the kinds of value that job.yml, providers.yml and cluster.yml hold."""

from collections.abc import Callable
from typing import TypeVar

from monkey.spec import checks
from monkey.spec.yaml.value import Value, suggest

T = TypeVar("T")


def checked(check: Callable[[str], T]) -> Callable[[Value], T]:
    """A reader that gives the value's text to a check, and adds the line to its complaint."""
    return lambda value: value.parse(check)


count = checked(checks.count)
number = checked(checks.number)
duration = checked(checks.duration)
size = checked(checks.size)
gpu_request = checked(checks.gpu_request)
flag = checked(checks.switch)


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


def positive(reader: Callable[[Value], float]) -> Callable[[Value], float]:
    return lambda value: value.parse(checks.positive(lambda _: reader(value)))
