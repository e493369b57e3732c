"""A line of the metrics stream: the points that one source gave since the last line, as packed columns."""

from __future__ import annotations

import binascii
import json
from array import array
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple, Sequence, TypedDict

from ..runner.masking import Mask

if TYPE_CHECKING:
    from typing import Unpack

VERSION = 2
# Where one name comes from several sources, the latest of these counts.
SOURCES = ("output", "csv", "jsonl", "trainer_state", "wandb", "tensorboard", "pattern", "monkey.log")
PRINTED, CSV, JSON_LINES, TRAINER_STATE, WANDB, TENSORBOARD, PATTERN, LOGGED = SOURCES
UNNUMBERED = float("nan")  # the step of a point that was given none

_MOST_NAMES = 2000
_LEAST_SECRET_NUMBER = 100_000  # a counter may well pass through a smaller one


class Place(NamedTuple):
    """A moment of a run. Ticks count the reports within an epoch, or within the attempt if it names none."""

    epoch: float = UNNUMBERED
    step: float = UNNUMBERED
    tick: float = UNNUMBERED


class Line(TypedDict, total=False):
    """A line of the stream. Only the first four keys are always there, and the mappings are by a metric's name."""

    v: int
    source: str | int  # The first version of the stream numbered its three sources.
    points: dict[str, tuple[str | list[int], str]]  # Steps and values. A step is NaN unless it counts from the start.
    params: dict[str, object]
    places: dict[str, list[str | list[int] | None]]  # A column for each field of `Place`, or null for one of NaN.
    epochs: list[float]  # The first and the latest that this source has named, and the steps in one if it said so.
    origin: str  # The file that the points are from.
    lines: dict[str, str]  # The printed line that the last point was guessed from.
    again: list[str]  # Their points replace those that this attempt gave from the same place on.
    renamed: dict[str, str | None]  # Null means that it was no metric after all. This comes before the points.
    guessed: list[str]  # All the names that are guesses, so that they can be listed after those of this line.
    read: dict[str, int]  # How far each file has been read.
    resumed: bool  # The first line says whether the attempt went on from another.


class Batch:
    """The points and parameters that one source has given since its last batch. `Stream` writes it as a `Line`."""

    def __init__(self, source: str, origin: str = "", run: str = "", trial: str | None = None) -> None:
        """`run` tells apart logs that may be of different trainings. `trial` is a number in Hydra's `--multirun`."""
        self.trial = trial
        self.source = source
        self.origin = origin
        self.run = run
        self.columns: dict[str, tuple[list[float], list[float]]] = {}
        self.places: dict[str, list[Place]] = {}
        self.epochs: list[float] = []
        self.lines: dict[str, str] = {}
        self.again: set[str] = set()
        self.renamed: dict[str, str | None] = {}
        self.params: dict[str, object] = {}

    def add(self, name: str, step: float, value: float, place: Place | None = None) -> None:
        column = self.columns.get(name)
        if column is None:
            if len(self.columns) >= _MOST_NAMES:
                return
            column = self.columns[name] = ([], [])
        if name in self.places:
            self.places[name].append(place or Place(step=step))
        elif place:
            self.places[name] = [*(Place(step=each) for each in column[0]), place]
        column[0].append(step)
        column[1].append(value)

    def take_back(self, name: str) -> None:
        """Have the next point of this name replace its last one, which had the same place."""
        if name in self.columns:
            for column in (*self.columns[name], self.places[name]):
                column.pop()
        else:
            self.again.add(name)

    def move(self, name: str, new: str | None) -> None:
        """Give this batch's points another name, or leave them out."""
        mappings: tuple[dict[str, Any], ...] = (self.columns, self.places, self.lines)
        for mapping in mappings:
            if (found := mapping.pop(name, None)) and new:
                mapping[new] = found
        if name in self.again:
            self.again ^= {name, new} if new else {name}

    def rename(self, name: str, new: str | None) -> None:
        """As `move`, for the points before this batch too."""
        self.move(name, new)
        self.renamed[name] = new

    def put_under(self, prefix: str) -> None:
        for name in list(self.columns):
            self.move(name, f"{prefix}/{name}")
        self.renamed = {f"{prefix}/{name}": new and f"{prefix}/{new}" for name, new in self.renamed.items()}

    def mask(self, mask: Mask) -> None:
        """Names are masked. A metric that has taken a secret number as its value is left out."""
        numbers = {float(form) for form in mask.forms if form.isdecimal() and float(form) >= _LEAST_SECRET_NUMBER}
        for name, (_, values) in list(self.columns.items()):
            if numbers and numbers.intersection(values):
                self.move(name, None)
            elif mask.text(name) != name:
                self.move(name, mask.text(name))
        self.origin, self.run = mask.text(self.origin), mask.text(self.run)
        self.renamed = mask.value(self.renamed)
        self.params = {mask.text(name): value for name, value in self.params.items()}

    def line(self, **more: Unpack[Line]) -> bytes:
        points = {name[:200]: [_pack_steps(x), _pack(y)] for name, (x, y) in self.columns.items()}
        places = {
            name[:200]: [_pack_steps(list(each)) if any(n == n for n in each) else None for each in zip(*places)]
            for name, places in self.places.items()
        }
        lines = {name[:200]: text.strip()[:300] for name, text in self.lines.items()}
        optional = {"places": places, "epochs": self.epochs, "origin": self.origin, "lines": lines}
        record = {"v": VERSION, "source": self.source, "points": points, "params": self.params, **more}
        for key, value in {**optional, "again": sorted(self.again), "renamed": self.renamed}.items():
            if value:
                record[key] = value
        return json.dumps(record).encode() + b"\n"


def source_of(line: Line) -> str:
    source = line["source"]
    return source if isinstance(source, str) else (PRINTED, TENSORBOARD, LOGGED)[source]


def outranks(source: str, other: str) -> bool:
    return SOURCES.index(source) > SOURCES.index(other)


def _pack(numbers: list[float]) -> str:
    return binascii.b2a_base64(array("d", numbers).tobytes(), newline=False).decode()


def unpack(text: str) -> array[float]:
    return array("d", binascii.a2b_base64(text))


def _pack_steps(steps: list[float]) -> str | list[int]:
    """Evenly spaced ones go as a range, which halves the stream and the time to read it."""
    if len(steps) > 2 and steps[0] % 1 == 0 and steps[1] % 1 == 0 and steps[0] < steps[1]:
        first, stride = int(steps[0]), int(steps[1]) - int(steps[0])
        bounds = [first, first + stride * len(steps), stride]
        if steps == list(range(*bounds)):
            return bounds
    return _pack(steps)


def unpack_steps(packed: str | list[int]) -> Sequence[float]:
    return unpack(packed) if isinstance(packed, str) else range(*packed)


def read_lines(path: str, offset: int = 0) -> Iterator[tuple[Any, int]]:
    """Each whole line of a stream from `offset` on, with the offset that follows it. Those of metrics are `Line`s."""
    try:
        file = open(path, "rb", buffering=1 << 18)  # noqa: SIM115
    except FileNotFoundError:
        return
    with file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            offset += len(line)
            try:
                yield json.loads(line), offset
            except ValueError:
                continue  # cut short by a crash
