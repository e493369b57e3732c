"""A process's umask and resource limits, carried from one process to another."""

from __future__ import annotations

import contextlib
import os
import resource
from typing import Any


def current() -> dict[str, Any]:
    os.umask(umask := os.umask(0o077))
    names = [name for name in dir(resource) if name.startswith("RLIMIT_")]
    return {"umask": umask, "limits": {name: resource.getrlimit(getattr(resource, name)) for name in names}}


def apply(settings: dict[str, Any]) -> None:
    """As far as is allowed: only root can raise a hard limit."""
    os.umask(settings["umask"])
    for name, limit in settings["limits"].items():
        with contextlib.suppress(ValueError, OSError, AttributeError):
            resource.setrlimit(getattr(resource, name), tuple(limit))
