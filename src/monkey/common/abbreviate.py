"""Shortens the values of a column, but never so far that two which differ read the same."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from monkey.common.tables import number_text

T = TypeVar("T")

_CONTEXT = 4  # characters on each side of a difference


def numbers_apart(values: Iterable[Any], digits: int = 5) -> dict[Any, str]:
    """The text of each metric's value, with that many digits or as many more as it takes."""
    texts = {value: number_text(value, digits) or "" for value in values if value is not None}
    for alike in _clashes(texts) if digits <= 15 else ():
        texts |= numbers_apart(alike, digits + 1)
    return texts


def names_apart(names: Iterable[str], width: int = 40) -> dict[str, str]:
    """Each name, cut to about that width. Its middle goes, unless that is where it differs from another."""
    head = width // 3
    texts = {name: name if len(name) <= width else f"{name[:head]}…{name[head + 1 - width :]}" for name in names}
    for alike in _clashes(texts):
        start = _shared_start(alike) - _CONTEXT
        spare = _shared_start([name[::-1] for name in alike]) - _CONTEXT
        for name in alike:
            cut = f"{name[:head]}…{name[max(0, start) : len(name) - spare]}…{name[head + 1 - width :]}"
            texts[name] = min(name, cut, key=len)
    return texts


def _shared_start(names: list[str]) -> int:
    differing = (index for index, letters in enumerate(zip(*names, strict=False)) if len(set(letters)) > 1)
    return next(differing, min(map(len, names)))


def _clashes(texts: dict[T, str]) -> list[list[T]]:
    alike: defaultdict[str, list[T]] = defaultdict(list)
    for value, text in texts.items():
        alike[text].append(value)
    return [group for group in alike.values() if len(group) > 1]
