"""The JSON lines that `monkey.log`, or a program in any language, appends to MONKEY_METRICS."""

from __future__ import annotations

from typing import Any

from ..batch import LOGGED, UNNUMBERED, Batch, Place
from . import json_lines
from .growing import Growing


class Logged:
    path = ""  # it is not in the job's folder

    def __init__(self, control: str, offset: int) -> None:
        self.offset = offset
        self._file = Growing(f"{control}/metrics.jsonl", offset)

    def read(self, *, final: bool) -> list[Batch]:
        batches: dict[str | None, Batch] = {}
        for record in json_lines.parse(b"".join(self._file.read(final=final))):
            if isinstance(record, dict):
                trial = str(record.pop("_trial")) if "_trial" in record else None
                if trial not in batches:
                    batches[trial] = Batch(LOGGED, trial=trial)
                _add(record, batches[trial])
        self.offset = self._file.offset
        return list(batches.values())


def _add(record: dict[str, object], batch: Batch) -> None:
    if isinstance(params := record.get("_params"), dict):
        batch.params.update(params)
        del record["_params"]
    step, epoch, place = _number(record.pop("step", None)), _number(record.get("epoch")), None
    if epoch is not None:  # a step may start again with each
        place = Place(epoch, UNNUMBERED if step is None else step)
    if step is None:
        step = UNNUMBERED if epoch is None else epoch
    for name, value in record.items():
        if type(value) is float:
            batch.add(name, step, value, place)
            continue
        for whole_name, each in json_lines.flattened({name: value}).items():
            if (number := _number(each)) is not None:
                batch.add(whole_name, step, number, place)


def _number(value: Any) -> float | None:
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
