"""A process's umask and resource limits, carried from one process to another."""

from __future__ import annotations

import os
import resource
from typing import Any

_KINDS = {name: getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")}


def current() -> dict[str, Any]:
    os.umask(umask := os.umask(0o077))
    return {"umask": umask, "limits": {name: resource.getrlimit(kind) for name, kind in _KINDS.items()}}


def apply(settings: dict[str, Any]) -> bool:
    """As far as is allowed, since only root can raise a hard limit. Says whether that was all the way."""
    os.umask(settings["umask"])
    whole = True
    for name, limit in settings["limits"].items():
        try:
            resource.setrlimit(_KINDS[name], tuple(limit))
        except (ValueError, OSError, KeyError):
            whole = False
    return whole
