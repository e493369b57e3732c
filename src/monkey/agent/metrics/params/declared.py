"""Chooses among the parameters that a job's sources declare."""

from __future__ import annotations

import re
from typing import Any, Callable, Collection

from ..batch import LOGGED, outranks
from .secrecy import is_secret

_MOST = 300
_LONGEST = 1000


class Declared:
    def __init__(self, secrets: Callable[[], Collection[str]]) -> None:
        self._secrets = secrets
        self._known: dict[str, tuple[str, Any]] = {}  # each one's source and value

    def admit(self, source: str, params: dict[str, object]) -> dict[str, object]:
        """Those that are news, and fit to be shown."""
        secrets, admitted = self._secrets(), {}
        for name, value in params.items():
            known = self._known.get(name)
            if is_secret(name, value, secrets) or (known and (outranks(known[0], source) or known[1] == value)):
                continue
            is_clutter = len(self._known) >= _MOST or len(str(value)) > _LONGEST or self._repeats(source, name, value)
            if source == LOGGED or known or not is_clutter:
                self._known[name], admitted[name] = (source, value), value
        return admitted

    def has(self, name: str, value: float) -> bool:
        """Whether a number in the output is one of these, printed."""
        return any(_last_part(known).lower() == name and each == value for known, (_, each) in self._known.items())

    def _repeats(self, source: str, name: str, value: Any) -> bool:
        """Lightning's `lr` is Hydra's `model.lr`."""
        return any(
            other != source and each == value and (known.endswith(f".{name}") or name.endswith(f".{known}"))
            for known, (other, each) in self._known.items()
        )


def _last_part(name: str) -> str:
    return re.split("[./]", name)[-1]
