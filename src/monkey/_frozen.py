"""Values that never change once made."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(*, slots: bool = False, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """A frozen dataclass, except that it is mypy that forbids changes.

    A real one compiles six methods as it is defined, which adds a seventh to the time of `monkey run`, and takes
    three times as long to construct, which a core that loads a long queue feels.
    """

    def define(plain: type[T]) -> type[T]:
        plain.__doc__ = plain.__doc__ or plain.__name__  # or `dataclass` would work one out
        made: Any = dataclass(plain, eq=False, repr=False, slots=slots, kw_only=kw_only)
        key = attrgetter(*(each.name for each in fields(made) if each.compare))
        made.__eq__ = lambda self, other: self is other or (type(other) is type(self) and key(self) == key(other))
        made.__hash__ = vars(plain).get("__hash__") or (lambda self: hash(key(self)))
        made.__repr__ = _repr
        return made  # type: ignore[no-any-return]

    return define


def _repr(value: Any) -> str:
    shown = (f"{each.name}={getattr(value, each.name)!r}" for each in fields(value) if each.repr)
    return f"{type(value).__name__}({', '.join(shown)})"
