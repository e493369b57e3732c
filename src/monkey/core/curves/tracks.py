"""Each metric's points as one attempt's stream holds them, before they are joined to others or given an axis."""

import math
from array import array
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

from monkey.agent.metrics.batch import LOGGED, Place, outranks, read_lines, source_of, unpack, unpack_steps


def column(numbers: Any = ()) -> "array[float]":
    return array("d", list(numbers) if isinstance(numbers, range) else numbers)  # a list is taken in far faster


def blank(length: int) -> "array[float]":
    return column([math.nan]) * length


def has_any(numbers: "array[float]") -> bool:
    return any(map(math.isfinite, numbers))


def has_all(numbers: "array[float]") -> bool:
    return math.isfinite(sum(numbers))


@dataclass
class Track:
    source: str
    origin: str = ""
    line: str = ""
    values: "array[float]" = field(default_factory=column)
    own: "array[float]" = field(default_factory=column)  # the step, or else the epoch, that each point named itself
    # Where its source's clock stood. These are empty if the points' own steps say it all.
    epochs: "array[float]" = field(default_factory=column)
    steps: "array[float]" = field(default_factory=column)
    ticks: "array[float]" = field(default_factory=column)
    ends: dict[str, Place] = field(default_factory=dict)  # by each attempt's path: how far it had come

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_placed(self) -> bool:
        return bool(self.steps)

    def place(self, index: int) -> Place:
        if self.is_placed:
            return Place(self.epochs[index], self.steps[index], self.ticks[index])
        return Place(step=self.own[index])

    def give_places(self) -> None:
        if not self.is_placed:
            self.epochs, self.steps, self.ticks = blank(len(self)), column(self.own), blank(len(self))

    def cut(self, length: int) -> None:
        for each in (self.values, self.own, self.epochs, self.steps, self.ticks):
            del each[length:]

    def rewind(self, place: Place) -> None:
        """Drop the last points, as far back as they are at this place or beyond it."""
        keep, first = len(self), _in_order(place)
        while keep and _in_order(self.place(keep - 1)) >= first:
            keep -= 1
        self.cut(keep)

    def extend(self, later: Self) -> None:
        if self.is_placed or later.is_placed:
            self.give_places()
            later.give_places()
        for name in ("values", "own", "epochs", "steps", "ticks"):
            getattr(self, name).extend(getattr(later, name))
        self.origin, self.line = later.origin, later.line


def _in_order(place: Place) -> tuple[float, ...]:
    return tuple(each if math.isfinite(each) else -math.inf for each in place)


@dataclass
class Epochs:
    """What a source has said of them."""

    first: float = math.nan
    last: float = math.nan
    length: float = 0  # in steps


@dataclass
class Reported:
    """All that an attempt has reported, or several in turn."""

    tracks: dict[str, Track] = field(default_factory=dict)
    epochs: dict[str, Epochs] = field(default_factory=dict)  # by source

    def rename(self, name: str, new: str | None) -> None:
        if (track := self.tracks.pop(name, None)) and new:
            self.tracks.setdefault(new, track)


def read_attempt(path: str, names: Collection[str], earlier: Reported) -> Reported:
    """Of these names, or of all. What it says of the attempts before it is done to `earlier`."""
    reported = Reported()
    for line, _ in read_lines(path):
        source, places = source_of(line), line.get("places", {})
        if line.get("resumed") is False:  # it started over
            earlier.tracks.clear()
            earlier.epochs.clear()
        for name, new in line.get("renamed", {}).items():
            earlier.rename(name, new)
            reported.rename(name, new)
        if "epochs" in line:
            reported.epochs[source] = Epochs(*line["epochs"])
        for name in line["points"]:
            # Metrics that share a clock are laid out together, and a name may yet be given a prefix.
            is_wanted = not names or any(each == name or each.endswith(("/" + name, "_" + name)) for each in names)
            if not (is_wanted or (name in places and source != LOGGED)):
                continue
            track = reported.tracks.get(name)
            if track is None or outranks(source, track.source):
                track = reported.tracks[name] = Track(source)
            elif track.source != source:
                continue
            elif name in line.get("again", ()):
                _add(piece := Track(source), line, name)
                track.rewind(piece.place(0))
            _add(track, line, name)
    return reported


def _add(track: Track, line: dict[str, Any], name: str) -> None:
    """A long training has a line for each point, so this makes as few objects as it can."""
    packed_steps, packed_values = line["points"][name]
    steps, values = _steps(packed_steps), unpack(packed_values)
    if places := "places" in line and line["places"].get(name):
        track.give_places()
        for ours, theirs in zip((track.epochs, track.steps, track.ticks), places, strict=True):
            ours.extend(_steps(theirs) if theirs else blank(len(values)))
    elif track.steps:
        track.epochs.extend(blank(len(values)))
        track.steps.extend(steps)
        track.ticks.extend(blank(len(values)))
    track.own.extend(steps)
    track.values.extend(values)
    track.origin, track.line = line.get("origin", ""), line["lines"].get(name, "") if "lines" in line else ""


def _steps(packed: str | list[int]) -> "array[float]":
    return unpack(packed) if isinstance(packed, str) else column(unpack_steps(packed))
