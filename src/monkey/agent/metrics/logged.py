"""The JSON lines that `monkey.log`, or a program in any language, appends to MONKEY_METRICS."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from .batch import UNNUMBERED, Batch

_AT_A_TIME = 2 << 20
# C, R and Python's own `str` spell these in ways that JSON readers refuse.
_NOT_FINITE = re.compile(rb"(:\s*)(-?)(nan|inf(?:inity)?)(?=\s*[,}])", re.IGNORECASE)


def read(path: str, offset: int, batch: Batch, *, final: bool) -> int:
    """Add some whole lines from `offset` on, and return where to go on from. Only at the end is a bare one taken."""
    try:
        with open(path, "rb") as file:
            offset = offset if offset <= os.fstat(file.fileno()).st_size else 0  # it was written anew, with `>`
            file.seek(offset)
            data = file.read(_AT_A_TIME)
    except OSError:
        return offset
    end = data.rfind(b"\n") + 1
    if (final and len(data) < _AT_A_TIME) or (not end and len(data) == _AT_A_TIME):
        end = len(data)
    lines = data[:end].splitlines()
    try:
        records = json.loads(b"[" + b",".join(lines) + b"]")  # far quicker than line by line
    except (ValueError, RecursionError):
        records = [_parse(line) for line in lines]
    for record in records:
        if isinstance(record, dict):
            _add(record, batch)
    return offset + end


def _parse(line: bytes) -> Any:
    line = _NOT_FINITE.sub(lambda match: match[1] + b'"' + match[2] + match[3] + b'"', line)
    # A writer that died in mid-line leaves its stump in front of the next record.
    for start in [index for index in range(min(len(line), 2000)) if line[index : index + 1] == b"{"][:8]:
        try:
            return json.loads(line[start:])
        except (ValueError, RecursionError):
            continue
    return None


def _add(record: dict[str, Any], batch: Batch) -> None:
    if isinstance(record.get("_params"), dict):
        batch.params.update(record.pop("_params"))
    step = _number(record.pop("step", None))
    if step is None:
        step = _number(record.get("epoch"))
    _add_values(record, "", UNNUMBERED if step is None else step, batch)


def _add_values(values: dict[str, Any], prefix: str, step: float, batch: Batch) -> None:
    for name, value in values.items():
        if type(value) is float:
            batch.add(prefix + name, step, value)
        elif isinstance(value, dict):
            _add_values(value, f"{prefix}{name}/", step, batch)
        elif (number := _number(value)) is not None:
            batch.add(prefix + name, step, number)


def _number(value: Any) -> float | None:
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
