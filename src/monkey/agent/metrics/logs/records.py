"""Turns the records of a log, which are the rows of a CSV file or JSON objects, into points."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

from ..batch import UNNUMBERED, Batch
from ..clock import Clock
from ..names import EPOCHS, SPLITS, STEPS, Kind, in_split, kind_of, words_of

_SPLIT_KEYS = ("split", "mode", "phase", "stage", "set", "subset", "type")
_RUN_KEYS: tuple[str, ...] = (
    "fold",
    "seed",
    "run",
    "run_id",
    "trial",
    "model",
    "method",
    "class",
    "task",
    "dataset",
    "client",
)
_RUN_KEYS += ("env", "optimizer", "arch", "variant", "algo", "algorithm", "experiment", "model_name", "language")
_NAME_KEYS = ("metric", "name", "tag", "key")
_TIMES = ("", "timestamp", "_timestamp", "wall_time", "date", "index", "unnamed: 0")
_OF_A_COUNTER = re.compile("^(train|trainer|time|charts)/")
_OF_A_MOMENT = re.compile("(?i)time|date|elapsed|eta|path|ckpt|checkpoint|msg|message|note|^ts$")
_WRAPPED = re.compile(r"(?:[\w.]+\()?\[*([^\[\](),%]+)%?\]*(?:,[^\d]+.*)?\)?")


class Columns(NamedTuple):
    """The part that each of a record's keys plays."""

    step: str | None
    epoch: str | None
    split: str | None
    name: str | None  # where each record is one metric's name and `value`
    runs: tuple[str, ...]
    values: tuple[str, ...]

    @property
    def is_counted(self) -> bool:
        return bool(self.step or self.epoch)


@functools.lru_cache(256)
def columns_of(keys: tuple[str, ...]) -> Columns:
    plain = {key.lower().replace(" ", "_"): key for key in keys}
    ends = {**{_OF_A_COUNTER.sub("", name): key for name, key in plain.items()}, **plain}

    def first(wanted: tuple[str, ...], among: dict[str, str]) -> str | None:
        return next((among[name] for name in wanted if name in among), None)

    name = first(_NAME_KEYS, plain) if "value" in plain else None
    runs = tuple(plain[each] for each in _RUN_KEYS if each in plain)
    step = first(STEPS, ends)
    left_out = {step, *runs, *(ends[each] for each in ("step", "_step", *_TIMES) if each in ends)}
    values = tuple(key for key in keys if key not in left_out)
    return Columns(step, first(EPOCHS, ends), first(_SPLIT_KEYS, plain), name, runs, values)


def number_in(value: Any) -> float | None:
    """Loggers also write `tensor(0.3)`, `[0.3]` and `91%`."""
    if isinstance(value, bool) or value is None or value == "":
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        match = _WRAPPED.fullmatch(str(value)[:200])
        return number_in(match[1]) if match and match[1] != value else None


def is_text(value: Any) -> bool:
    return (
        isinstance(value, str) and value.lower() not in ("", "na", "n/a", "none", "null") and number_in(value) is None
    )


def _labels(record: dict[str, object], columns: Columns) -> dict[str, object]:
    """What may say which run a record is of: its words, its rank, and the settings in front of its step."""
    keys = list(record)
    leading = keys[: min(keys.index(key) for key in (columns.step, columns.epoch) if key)]
    return {
        key: value
        for key, value in record.items()
        if key not in (columns.split, columns.name)
        and not _OF_A_MOMENT.search(key)
        and (is_text(value) or key == "rank" or (key in leading and kind_of(key) in (Kind.SETTING, Kind.RATE)))
    }


def _split_in(key: str, value: Any) -> str:
    """A log may have splits of its own, such as `ood`. A `mode` or a `type` is one only if it has a usual name."""
    word = "_".join(words_of(value))[:40] if isinstance(value, str) and number_in(value) is None else ""
    return SPLITS.get(word) or ("" if key.lower() in ("mode", "type") else word)


class Records:
    """Of one log. If a column such as `fold` changes, the log holds several runs, and each has its own batch."""

    def __init__(self, source: str, origin: str, run: str, split: str = "", *, may_be_mixed: bool = False) -> None:
        self.origin = origin
        self.mixed_by = ""  # a column that turned out to tell runs apart, after which the log gives nothing
        self._may_be_mixed = may_be_mixed
        self._firsts: dict[str, tuple[tuple[float | None, float | None], set[str], dict[str, object]]] = {}
        self._source = source
        self._run = run
        self._split = split
        self._clocks: dict[str, Clock] = {}
        self._batches: dict[str, Batch] = {}
        self._names: set[tuple[str, str]] = set()
        self._repeated: set[tuple[str, str]] = set()

    def start_over(self) -> None:
        """The log was written anew, so its points replace those from the same steps on."""
        self._clocks.clear()
        self._firsts.clear()
        self._repeated = set(self._names)

    def add(self, record: dict[str, object]) -> None:
        columns = columns_of(tuple(record))
        if columns.name:
            value = next(record[key] for key in record if key.lower() == "value")
            found = {str(record[columns.name]): number_in(value)}
        else:
            found = {key: number_in(record[key]) for key in columns.values}
        split = _split_in(columns.split, record[columns.split]) or self._split if columns.split else self._split
        values = {in_split(split, name) if split else name: each for name, each in found.items() if each is not None}
        run = self._run + "".join(f"/{key}={record[key]}" for key in columns.runs) if columns.runs else self._run
        if not values or (run not in self._clocks and len(self._clocks) >= 100):
            return
        clock = self._clocks.get(run) or self._clocks.setdefault(run, Clock())
        batch = self._batches.get(run) or self._batches.setdefault(run, Batch(self._source, self.origin, run))
        step = number_in(record[columns.step]) if columns.step else None
        epoch = number_in(record[columns.epoch]) if columns.epoch else None
        if step is None and epoch is None:
            if is_text(record.get(columns.step or "")) or is_text(record.get(columns.epoch or "")):
                # A row for the `mean` or the `best` must not pass for the last point of a curve.
                values = {
                    name: each
                    for name, each in values.items()
                    if name not in batch.columns and (run, name) not in self._names
                }
        elif self._may_be_mixed and (run not in self._firsts or self._firsts[run][0] == (epoch, step)):
            self._compare_with_the_first(run, (epoch, step), values, _labels(record, columns))
        clock.set(epoch, step)
        place = (
            None
            if step is not None and clock.epoch != clock.epoch
            else clock.report(values.keys() - {columns.epoch or ""})
        )
        own = step if step is not None else UNNUMBERED if epoch is None else epoch
        for name, value in values.items():
            batch.add(name, own, value, place)

    def _compare_with_the_first(
        self, run: str, moment: tuple[float | None, float | None], values: dict[str, float], labels: dict[str, object]
    ) -> None:
        """The first moment's results, given again under another label, are another run's."""
        results = {name for name in values if kind_of(name) in (Kind.MEASURE, Kind.PERHAPS)}
        _, first_results, first_labels = self._firsts.setdefault(run, (moment, results, labels))
        if results & first_results and not self.mixed_by:
            self.mixed_by = next((key for key in labels if labels[key] != first_labels.get(key, labels[key])), "")

    def take(self) -> list[Batch]:
        batches, self._batches = self._batches, {}
        if self.mixed_by:
            batches = {run: Batch(self._source, self.origin, run) for run, _ in self._names}
            for run, name in self._names:
                batches[run].rename(name, None)
            return list(batches.values())
        for run, batch in batches.items():
            self._clocks[run].describe(batch)
            names = {(run, name) for name in batch.columns}
            batch.again = {name for _, name in names & self._repeated}
            self._repeated -= names
            self._names |= names
        return list(batches.values())
