"""A process's umask and resource limits, carried from one process to another."""

from __future__ import annotations

import os
import resource
from typing import TypedDict

_KINDS = {name: getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")}


class Limits(TypedDict):
    umask: int
    limits: dict[str, tuple[int, int]]


def current() -> Limits:
    os.umask(umask := os.umask(0o077))
    return {"umask": umask, "limits": {name: resource.getrlimit(kind) for name, kind in _KINDS.items()}}


def apply(settings: Limits) -> bool:
    """As far as is allowed, since only root can raise a hard limit. Says whether that was all the way."""
    os.umask(settings["umask"])
    whole = True
    for name, (soft, hard) in settings["limits"].items():
        try:
            resource.setrlimit(_KINDS[name], (soft, hard))
        except (ValueError, OSError, KeyError):
            whole = False
    return whole
