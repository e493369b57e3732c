"""The credentials with which a bucket is asked for a job's data."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Login(NamedTuple):
    """A way to ask: with a provider's settings, with a shell's variables, or as anyone."""

    options: Mapping[str, Any]
    environ: Mapping[str, str]
    anonymous: bool = False
