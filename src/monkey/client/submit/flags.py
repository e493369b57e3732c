"""Reading the value of a command's flag, or of the keyword that stands for it."""

from collections.abc import Callable
from typing import TypeVar

from monkey.common.errors import UsageError

T = TypeVar("T")


def words(value: object) -> list[str]:
    """One value or several, as a list. None is an option that was not given."""
    if value is None:
        return []
    return [str(each) for each in value] if isinstance(value, list | tuple | set) else [str(value)]


def listed(value: object) -> list[str]:
    """The flag may be repeated, and each may name several with commas between."""
    return [name.strip() for each in words(value) for name in each.split(",")]


def provider_names(value: object) -> tuple[str, ...]:
    return tuple(filter(None, listed(value)))


def parsed(flag: str, parser: Callable[[str], T], value: object) -> T:
    try:
        return parser(str(value))
    except ValueError as error:
        raise UsageError(f"{flag}: {error}.") from None
