"""Values that never change once made."""

from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, field, fields
from itertools import count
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
        made: Any = dataclass(plain, init=False, eq=False, repr=False, slots=slots, kw_only=kw_only)
        made.__init__ = _initializer(made)
        key = attrgetter(*(each.name for each in fields(made) if each.compare))
        made.__eq__ = lambda self, other: self is other or (type(other) is type(self) and key(self) == key(other))
        made.__hash__ = vars(plain).get("__hash__") or (lambda self: hash(key(self)))
        made.__repr__ = _repr
        return made  # type: ignore[no-any-return]

    return define


def _initializer(made: Any) -> Callable[..., None]:
    """Compiling an `__init__` costs as much as a hundred calls of this one, and a command makes few values."""
    known, calls = {each.name: each for each in fields(made)}, count()
    positional = [name for name, each in known.items() if not each.kw_only]

    def __init__(self: Any, *listed: Any, **named: Any) -> None:
        given = dict(zip(positional, listed, strict=False)) | named
        values = {name: given[name] if name in given else _default(each) for name, each in known.items()}
        is_sound = len(given) == len(listed) + len(named) and given.keys() <= known.keys()
        if is_sound and next(calls) < 100 and not any(value is MISSING for value in values.values()):
            for name, value in values.items():
                setattr(self, name, value)
        else:  # The compiled one also says what is wrong with the arguments.
            twin: Any = type(made.__name__, (made,), {"__doc__": made.__doc__})
            made.__init__ = dataclass(twin, eq=False, repr=False).__init__
            made.__init__(self, *listed, **named)

    return __init__


def _default(each: "Field[Any]") -> Any:
    return each.default if each.default_factory is MISSING else each.default_factory()


def _repr(value: Any) -> str:
    shown = (f"{each.name}={getattr(value, each.name)!r}" for each in fields(value) if each.repr)
    return f"{type(value).__name__}({', '.join(shown)})"
