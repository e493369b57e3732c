"""Reads the output line by line, and keeps in mind what earlier lines have said of later ones."""

from __future__ import annotations

import re

from ..batch import PRINTED, UNNUMBERED, Batch, Place
from ..clock import Clock
from ..names import Kind, in_split, split_of
from .pairs import Trust, Value
from .passes import Passes, Use
from .plans import Plan, plan_for
from .shapes import LONGEST_LINE, MOST_NUMBERS, lines_of, number, take_apart
from .tables import Tables
from .values import value_of

_MOST_NAMES = 100
_MOST_WORDS = 1000  # that might yet be names
_LIST_OF_SETTINGS = 3  # lines in a row
_ANOTHER_RANK = re.compile(r"\[(?:[Rr]ank|RANK|default)[ :=]?[1-9]\d*(?:/\d+)?\]")
_SUMMARY = re.compile(
    r"(?i)\b(?:cv|cross.validation|summary|across|all (?:folds|runs|seeds)|final results|retrain\w*|ensemble)\b"
)
_KIND_OF_DETECTION = re.compile(r"(?:IoU metric: |annotation type \*)(\w+)")


class Guesser:
    source = PRINTED

    def __init__(self, goal: str) -> None:
        """The user has said that `goal` is a result, whatever its name suggests."""
        self._goal = goal.lower()
        self._batch = Batch(PRINTED)
        self._clock = Clock()
        self._passes = Passes(self._clock)
        self._tables = Tables()
        self._heading = ""  # a split or `best`, which governs the lines below it
        self._under_heading: set[str] = set()
        self._settings_in_a_row = 0
        self._is_in_traceback = False
        self._has_begun = False  # to train
        self._detected = ""  # boxes or masks
        self._last: dict[str, float] = {}  # of each metric
        self._full_names: dict[str, str | None] = {}  # what each short name stands for; None once it is ambiguous
        self._section = ""  # the fold or model that a heading has named
        self._owners: dict[str, str | None] = {}  # the section that has each name; None once several have had it
        self._owned_at: dict[str, tuple[float, float]] = {}  # the epoch and step at which each of those last came
        self._own_means: set[str] = set()  # of those, the ones that a single section has given a mean of
        self._doubtful: set[str] = set()
        self._waiting: dict[str, tuple[Value, float, float, Place]] = {}  # the one point of what may be a setting
        self._provisional: dict[str, Place] = {}

    def read(self, text: str, batch: Batch) -> None:
        self._batch = batch
        for line in lines_of(text):
            if line and len(line) <= LONGEST_LINE and not self._is_source_code(line) and not _is_another_ranks(line):
                texts, numbers = take_apart(line)
                if len(numbers) > MOST_NUMBERS:
                    continue
                is_tabular = self._tables.take(line, has_numbers=bool(numbers))
                if self._tables.rows:
                    self._add_rows()
                if not is_tabular:
                    self._read_line(line, plan_for(texts, self._goal), numbers)
        self._clock.describe(batch)

    def finish(self, batch: Batch) -> None:
        self._batch = batch
        self._tables.finish()
        self._add_rows()

    def _is_source_code(self, line: str) -> bool:
        self._is_in_traceback = line.startswith("  " if self._is_in_traceback else "Traceback (")
        return self._is_in_traceback

    def _add_rows(self) -> None:
        for row in self._tables.rows:
            if row.epoch is not None or row.step is not None:
                self._begin()
            self._clock.set(row.epoch, row.step)
            values = {self._governed(name): value for name, value in row.values.items()}
            own = row.step if row.step is not None else row.epoch
            self._add(values, own, dict(zip(values, map(row.lines.__getitem__, row.values))), row.is_redrawn)
        self._tables.rows.clear()

    def _read_line(self, line: str, plan: Plan, numbers: list[str]) -> None:
        counters = plan.counters
        if not numbers and ("IoU" in line or "*" in line) and (match := _KIND_OF_DETECTION.search(line)):
            self._detected = match[1]
        if plan.section:
            word, index = plan.section
            self._section = word if index is None else word + numbers[index]
        elif self._section and counters.is_empty and _SUMMARY.search(line):
            self._section = ""
        if plan.detection:
            found = plan.detection.result(numbers).items()
            results = {self._name(name, f"{self._detected}_{name}".lstrip("_")): value for name, value in found}
            return self._add(results, None, dict.fromkeys(results, line))
        epoch = None if counters.epoch is None else number(numbers[counters.epoch])
        step = None if counters.step is None else number(numbers[counters.step])
        total = None if counters.total is None else number(numbers[counters.total])
        if step is not None and step % 1:  # how long a step took
            step = None
        if self._heading == "best" and plan.values:
            epoch = step = None
        elif self._heading and not counters.is_empty and (plan.values or "=" not in line):  # `step = 9` is in a list
            self._set_heading("")
        if plan.heading is not None:
            self._set_heading(plan.heading)
        self._clock.set(epoch, None)
        use = Use.STEP
        if step is not None and (plan.values or not counters.is_bar):
            use = self._passes.use_of(plan, step, total)
            if use in (Use.STEP, Use.REDRAW):
                self._clock.set(None, step)
                if total and self._clock.epoch == self._clock.epoch:
                    self._clock.epoch_length = total
            elif plan.split not in ("", "train"):
                self._set_heading(plan.split)  # its summary often comes next, and does not say of what
        if use is Use.NONE:
            if not counters.is_bar:
                self._provisional.clear()
        elif plan.values:
            own = step if step is not None and use in (Use.STEP, Use.REDRAW) else epoch
            values = self._values(plan, numbers, use, UNNUMBERED if own is None else own)
            if counters.is_bar and step != total:  # a bar goes on showing the last epoch's results
                values = {name: value for name, value in values.items() if value != self._last.get(name)}
            if values and epoch is not None and (counters.reports_epoch or (step is not None and use is Use.STEP)):
                values["epoch"] = epoch
            self._add(values, own, dict.fromkeys(values, line), use is not Use.STEP)
            if self._heading == "best":
                self._set_heading("")
        if plan.is_setting:
            self._settings_in_a_row += 1
        elif self._has_begun or len(plan.values) != 1:
            self._settings_in_a_row *= line.rstrip().endswith(":")  # which opens a part of a YAML file

    def _values(self, plan: Plan, numbers: list[str], use: Use, own: float) -> dict[str, float]:
        values: dict[str, float] = {}
        for each in plan.values:
            value = value_of(each, plan, numbers)
            if value is None or (use is Use.MEANS and each.second is None and not each.is_mean):
                continue
            short, full = each.name[:2]
            if (self._heading and plan.counters.is_empty) or self._heading == "best":
                if short in self._under_heading:
                    self._set_heading("")
                self._under_heading.add(short)
                short, full = self._governed(short), self._governed(full)
            if plan.group:
                full = f"{plan.group[0]}{numbers[plan.group[1]]}_{full}"
            name = self._name(short, full)
            if each.is_result and not plan.group and (plan.subject or self._section or name in self._owners):
                name = self._owned(name, plan.subject or self._section, is_a_mean=each.is_mean or each.has_spread)
            if name in self._last:
                self._doubtful.discard(name)
            elif not self._is_believed(name, each, value, own):
                continue
            values[name] = value
        is_news = not self._has_begun and any(each.is_result for each in plan.values)
        if is_news and not (plan.counters.is_empty and self._last.keys().isdisjoint(values)):
            self._begin()
        return values

    def _governed(self, name: str) -> str:
        if self._heading == "best":
            return name if "best" in name else f"best_{name}"
        return in_split(self._heading, name) if not split_of(name) else name

    def _set_heading(self, heading: str) -> None:
        self._heading = heading
        self._under_heading.clear()

    def _name(self, short: str, full: str) -> str:
        """`Policy loss` is `loss`, until there is a `Value loss` too."""
        known = self._full_names.get(short, full)
        if known == full:
            if len(self._full_names) <= _MOST_WORDS:
                self._full_names[short] = full
            return short
        if known and known != short:
            self._rename(short, known)
        self._full_names[short] = None
        return full

    def _owned(self, name: str, section: str, *, is_a_mean: bool) -> str:
        """Under `Fold 1`, `acc` is `acc`, until it comes under `Fold 2` too. A curve that just goes on stays one."""
        epoch, step = self._clock.epoch, self._clock.place.step
        now = (epoch if epoch == epoch else -1, step if step == step else -1)
        owner = self._owners.get(name, section)
        if owner == section or (owner is not None and now > self._owned_at[name]):
            if name in self._owners or len(self._owners) <= _MOST_WORDS:
                self._owners[name], self._owned_at[name] = section, now
                self._own_means.update([name] * is_a_mean)
            return name
        if owner:
            self._rename(name, f"{owner}_{name}")
            self._owners[name] = None
        elif is_a_mean and name not in self._own_means:  # it is of all the folds, and follows the last
            return name
        return f"{section}_{name}" if section else name

    def _rename(self, name: str, new: str) -> None:
        self._batch.rename(name, new)
        self._doubtful.discard(name)
        self._waiting.pop(name, None)
        if name in self._last:
            self._last[new] = self._last.pop(name)

    def _is_believed(self, name: str, value: Value, found: float, own: float) -> bool:
        """Of a name that is not yet a metric. One that is not believed waits for a second value."""
        trust, is_listed = value.trust, self._settings_in_a_row >= _LIST_OF_SETTINGS and not self._has_begun
        if is_listed and value.name.kind is not Kind.MEASURE and trust is Trust.FOR_NOW:
            trust = Trust.IF_IT_MOVES
        if trust is Trust.IF_IT_MOVES:
            if name not in self._waiting and len(self._waiting) > _MOST_WORDS:
                return False
            if name not in self._waiting or self._waiting[name][0] != value:  # another line may mean another thing
                self._waiting[name] = (value, own, found, self._clock.place)
            _, step, first, place = self._waiting[name]
            if first == found or len(self._last) >= _MOST_NAMES:
                return False
            self._batch.add(name, step, first, place)
        elif not self._has_begun and (trust is Trust.FOR_NOW or (is_listed and own != own)):
            self._doubtful.add(name)
        self._waiting.pop(name, None)
        return True

    def _begin(self) -> None:
        """What was said just once before the training is part of its banner."""
        if not self._has_begun:
            self._has_begun = True
            for name in self._doubtful & self._last.keys():
                self._batch.rename(name, None)
                del self._last[name]

    def _add(
        self, values: dict[str, float], own: float | None, lines: dict[str, str], is_provisional: bool = False
    ) -> None:
        """`own` is the step or epoch that the line itself names."""
        clock, batch = self._clock, self._batch
        replaced = (
            [name for name in values if _is_same(self._provisional.pop(name, None), clock.place)]
            if self._provisional
            else []
        )
        place = clock.report(values.keys() - {"epoch", *replaced})
        for name, value in values.items():
            if name in self._last or len(self._last) < _MOST_NAMES:
                if name in replaced:
                    batch.take_back(name)
                batch.add(name, UNNUMBERED if own is None else own, value, place)
                batch.lines[name], self._last[name] = lines[name], value
                if is_provisional:
                    self._provisional[name] = place


def _is_another_ranks(line: str) -> bool:
    """A job's metrics are rank 0's."""
    return "[" in line and bool(_ANOTHER_RANK.search(line, 0, 80))


def _is_same(place: Place | None, other: Place) -> bool:
    return place is not None and all(a == b or (a != a and b != b) for a, b in zip(place, other))
