"""How a stream is asked for, and how it is turned down."""

from __future__ import annotations

import socket
from typing import Any, Callable, NamedTuple, TypedDict

from .. import wire

# The roles of relays. Each has a connection of its own, so that a transfer does not delay typing. With a small window,
# Ctrl-C soon ends a flood of output.
TYPING, BULK = "typing", "streams"
WINDOWS = {TYPING: 1 << 18, BULK: 1 << 22}

# Why there is no stream. A refusal with none of these codes is final.
NOT_YET, UNREACHABLE = "not-yet", "unreachable"
ENDED, OVER = "ended", "over"  # The attempt has ended, or the whole job has.


class Request(TypedDict):
    launch: str  # Each member of a gang has its own.
    endpoint: str
    arguments: dict[str, Any]


class Opened(NamedTuple):
    end: socket.socket
    answer: dict[str, Any]
    on_traffic: Callable[[], None] | None = None  # It is called once a second while bytes pass.


class NoStream(wire.Refused):
    """The message is a clause about the job, such as "its command has ended"."""

    def __init__(self, why: str, code: str = "") -> None:
        super().__init__(why)
        self.code = code


def refusal(error: Exception) -> dict[str, str]:
    return {"error": str(error) or repr(error), "code": error.code if isinstance(error, NoStream) else ""}


def accepted(answer: dict[str, Any]) -> dict[str, Any]:
    """Raises NoStream if it is a `refusal`."""
    if "error" in answer:
        raise NoStream(answer["error"], answer["code"])
    return answer
