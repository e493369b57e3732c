"""The values of parameters, which are stored as they were typed."""

import functools
import math

Value = str | float | bool | None


def typed(value: Value) -> Value:
    """A number or a truth value, if that is what the text spells."""
    return _parse(value) if isinstance(value, str) else value


@functools.lru_cache(4096)
def _parse(text: str) -> Value:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float) if "_" not in text and text.isascii() else ():
        try:
            return number if math.isfinite(number := kind(text)) else text
        except (ValueError, OverflowError):
            continue
    return text


def canonical(value: Value) -> str | None:
    """The same for `0.1`, `"0.1"` and `"1e-1"`."""
    value = typed(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value)
