"""A folder of TensorBoard's event files, kept in step with jobs wherever they run. Only new bytes travel."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from monkey.agent import files
from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.common.errors import MonkeyError

if TYPE_CHECKING:
    from monkey.spec.views.results import CurveView, EventFilesView


_FINER = 1000
_SCALED = (
    f"Some steps are fractions, and TensorBoard takes none. So Monkey multiplies the steps that it read by {_FINER}."
)

Point = tuple[float, float | str]
End = tuple[int, Point]  # how many points a curve had, and the last


class EventFiles:
    def __init__(self, client: Client, jobs: Sequence[str], folder: str, reporter: Reporter) -> None:
        self.client = client
        self.jobs = jobs
        self.folder = folder
        self.reporter = reporter
        self._whole: dict[str, float] = {}  # job: when it had ended, which a retry changes
        self._runs: dict[str, str] = {}  # job: the name of its folder
        self._scale = 1  # of converted steps
        self._converted: dict[str, tuple[tuple[int, int], dict[str, End]]] = {}  # job: attempts and scale, and curves

    def update(self) -> None:
        for job in self.client.post("event-files", jobs=self.jobs, known=self._whole):
            try:
                if job["trouble"]:
                    raise MonkeyError(job["trouble"])
                for path, size in job["files"].items():
                    self._copy(job, path, size)
                if not job["files"]:
                    self._convert(job)
            except MonkeyError as error:
                self.reporter.note(f"{job['id']} is behind, and will catch up: {error}")
            else:
                if job["ended_at"]:
                    self._whole[job["id"]] = job["ended_at"]

    def _place(self, job: EventFilesView, path: str) -> str:
        """A run is named by its job's letters, and by a trial's values or else the job's name."""
        if job["id"] not in self._runs:
            letters = job["id"][-3:]
            taken = any(name.startswith(f"{letters} ") for name in self._runs.values())
            about = " ".join(f"{name}={value}" for name, value in job["point"].items() if value) or job["name"]
            self._runs[job["id"]] = f"{job['id'] if taken else letters} " + re.sub(r"[^\w =.,+-]", "_", about)[:50]
        if {"", ".", ".."} & set(path.split("/")):
            raise MonkeyError(f"its machine named a file {path!r}")
        place = os.path.join(self.folder, self._runs[job["id"]], path)
        os.makedirs(os.path.dirname(place), exist_ok=True)
        return place

    def _copy(self, job: EventFilesView, path: str, size: int) -> None:
        place = self._place(job, path)
        if files.size_of(place) > size:  # the job went back to a checkpoint
            os.truncate(place, size)
        with open(place, "ab") as file:
            while (start := file.tell()) < size:
                file.writelines(self.client.download("output-piece", job=job["id"], file=path, start=start))
                if file.tell() == start:
                    raise MonkeyError(f"{path} was replaced as it was read")

    def _convert(self, job: EventFilesView) -> None:
        """A job that writes no event files still has the metrics that it printed or logged."""
        curves: dict[str, CurveView] = self.client.get("curves", job=job["id"], points=2000)
        if self._scale == 1 and any(step % 1 for curve in curves.values() for step in curve["steps"]):
            self._scale = _FINER  # It holds for all runs, so that their curves still line up.
            self._whole.clear()
            self.reporter.note(_SCALED)
        version, written = self._converted.get(job["id"], (None, {}))
        events = [] if version else [Event(file_version="brain.Event:2")]
        fresh = {name: _since(curve, written.get(name)) for name, curve in curves.items()}
        if version != (job["attempts"], self._scale) or None in fresh.values() or written.keys() - curves.keys():
            events.append(Event(step=0, session_log={"status": SessionLog.START}))  # TensorBoard forgets the run.
            fresh = {name: _since(curve, None) for name, curve in curves.items()}
        events += [event for name, points in fresh.items() for event in self._events(name, points or [])]
        if curves:
            with open(self._place(job, "events.out.tfevents.monkey"), "ab") as file:
                for event in events:
                    RecordWriter(file).write(event.SerializeToString())
            ends = {name: (each["count"], (each["steps"][-1], each["values"][-1])) for name, each in curves.items()}
            self._converted[job["id"]] = ((job["attempts"], self._scale), ends)

    def _events(self, name: str, points: list[Point]) -> Iterator[Event]:
        """As doubles, since a plain scalar keeps only seven digits."""
        about = {"plugin_data": {"plugin_name": "scalars"}, "summary_description": _SCALED * (self._scale > 1)}
        for step, value in points:
            if 0 <= (whole := round(step * self._scale)) < 2**63:
                tensor = {"dtype": "DT_DOUBLE", "double_val": [float(value)]}
                yield Event(step=whole, summary={"value": [{"tag": name, "tensor": tensor, "metadata": about}]})


def _since(curve: CurveView, end: End | None) -> list[Point] | None:
    """The points that a curve has gained since it ended there. None if it has gone back on some."""
    points = list(zip(curve["steps"], curve["values"], strict=True))
    if not end:
        return points
    count, last = end
    if len(points) == curve["count"]:
        return points[count:] if points[count - 1 : count] == [last] else None
    # Thinning has moved the points, so only their steps can tell.
    return [point for point in points if point[0] > last[0]] if points[-1][0] >= last[0] else None
