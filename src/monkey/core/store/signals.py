"""How the store tells other parts of what it has committed."""

import logging
from collections.abc import Callable
from typing import Generic, ParamSpec

log = logging.getLogger(__name__)

P = ParamSpec("P")


class Signal(Generic[P]):
    """A list of listeners, which are called in the order in which they subscribed.

    A listener's exception is logged and goes no further: the commit stands, and the others must still hear of it.
    """

    def __init__(self) -> None:
        self._listeners: list[Callable[P, object]] = []

    def subscribe(self, listener: Callable[P, object]) -> None:
        self._listeners.append(listener)

    def unsubscribe(self, listener: Callable[P, object]) -> None:
        self._listeners.remove(listener)

    def emit(self, *arguments: P.args, **keywords: P.kwargs) -> None:
        for listener in self._listeners:
            try:
                listener(*arguments, **keywords)
            except Exception:
                log.exception("%s failed on a change", getattr(listener, "__qualname__", listener))
