"""Files to and from one machine."""

import contextlib
import inspect
import shlex
import subprocess

from monkey.agent import parcel
from monkey.client.machines.remote import Session
from monkey.common.errors import MonkeyError
from monkey.spec.views.machines import RouteView


def send(route: RouteView, sources: list[str], destination: str) -> int:
    """Returns the bytes copied, as `fetch` does."""
    errors = bytearray()
    role = "into" if len(sources) > 1 else "unpack"
    session = Session(route, _script(route, role, destination), errors.extend, subprocess.PIPE)
    assert session.process.stdin
    answer, fault = session.output(), None
    try:
        with contextlib.suppress(BrokenPipeError), session.process.stdin as stream:  # then the far side says why
            parcel.pack(sources, stream)
    except (OSError, ValueError) as error:
        fault = parcel.explain(error)
    size = answer.read()
    if session.finish() or fault:
        raise MonkeyError(fault or _last_line(errors))
    return int(size)


def fetch(route: RouteView, sources: list[str], destination: str) -> int:
    errors = bytearray()
    session = Session(route, _script(route, "pack", *sources), errors.extend)
    several = len(sources) > 1 or any(sign in sources[0] for sign in "*?[")
    try:
        size = parcel.unpack(session.output(), destination, into=several)
    except (OSError, ValueError, LookupError, TypeError) as error:
        session.finish()
        theirs = errors and isinstance(error, parcel.CutShort)
        raise MonkeyError(_last_line(errors) if theirs else parcel.explain(error)) from None
    session.finish()
    return size


def _script(route: RouteView, *arguments: str) -> str:
    return f"cd; exec {route['python']} -I -S -c {shlex.join([inspect.getsource(parcel), *arguments])}"


def _last_line(errors: bytearray) -> str:
    return (errors.decode(errors="replace").strip().splitlines() or ["the connection closed"])[-1]
