"""Lines of JSON, as programs in any language write them."""

from __future__ import annotations

import json
import re
from typing import Any

# C, R and Python's own `str` spell these in ways that JSON readers refuse.
_NOT_FINITE = re.compile(rb"(:\s*)(-?)(nan|inf(?:inity)?)(?=\s*[,}])", re.IGNORECASE)


def parse(data: bytes) -> list[Any]:
    """A value for each line that is not blank, and None for each that is not JSON."""
    lines = list(filter(bytes.strip, data.splitlines()))
    try:
        return list(json.loads(b"[" + b",".join(lines) + b"]"))  # far quicker than line by line
    except (ValueError, RecursionError):
        return [_parse_line(line) for line in lines]


def _parse_line(line: bytes) -> Any:
    line = _NOT_FINITE.sub(lambda match: match[1] + b'"' + match[2] + match[3] + b'"', line)
    # A writer that died in mid-line leaves its torn line in front of the next record.
    for start in [match.start() for match in re.finditer(rb"\{", line[:2000])][:8]:
        try:
            return json.loads(line[start:])
        except (ValueError, RecursionError):
            continue
    return None


def flattened(record: dict[str, object], prefix: str = "") -> dict[str, object]:
    """A nested mapping gives names such as `val/acc`."""
    flat: dict[str, object] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat.update(flattened(value, f"{prefix}{name}/") if prefix.count("/") < 20 else {})
        else:
            flat[prefix + name] = value
    return flat
