"""A folder of TensorBoard's event files, kept in step with jobs wherever they run. Only new bytes travel."""

import os
import re
from collections.abc import Sequence
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from monkey._errors import MonkeyError
from monkey.agent import files
from monkey.client.connection import Client
from monkey.client.voice import Voice


class EventFiles:
    def __init__(self, client: Client, jobs: Sequence[str], folder: str, voice: Voice) -> None:
        self.client = client
        self.jobs = jobs
        self.folder = folder
        self.voice = voice
        self._whole: dict[str, float] = {}  # job: when it had ended, which a retry changes
        self._runs: dict[str, str] = {}  # job: the name of its folder
        self._converted: dict[str, tuple[int, dict[str, int]]] = {}  # job: its attempts, and each metric's last step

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
                self.voice.note(f"{job['id']} is behind, and will catch up: {error}")
            else:
                if job["ended_at"]:
                    self._whole[job["id"]] = job["ended_at"]

    def _place(self, job: dict[str, Any], path: str) -> str:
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

    def _copy(self, job: dict[str, Any], path: str, size: int) -> None:
        place = self._place(job, path)
        if files.size_of(place) > size:  # the job went back to a checkpoint
            os.truncate(place, size)
        with open(place, "ab") as file:
            while (start := file.tell()) < size:
                file.writelines(self.client.download("output-piece", job=job["id"], file=path, start=start))
                if file.tell() == start:
                    raise MonkeyError(f"{path} was replaced as it was read")

    def _convert(self, job: dict[str, Any]) -> None:
        """A job that writes no event files still has the metrics that it printed or logged."""
        curves = {
            name: [(int(x), float(y)) for x, y in zip(curve["steps"], curve["values"], strict=True) if 0 <= x < 2**63]
            for name, curve in self.client.get("curves", job=job["id"], points=2000).items()
        }
        attempts, last_steps = self._converted.get(job["id"], (0, {}))
        events = [] if attempts else [Event(file_version="brain.Event:2")]
        went_back = any(not curves.get(name) or curves[name][-1][0] < step for name, step in last_steps.items())
        if attempts != job["attempts"] or went_back:  # at this, TensorBoard forgets the run's points
            events.append(Event(step=0, session_log={"status": SessionLog.START}))
            last_steps = {}
        for name, points in curves.items():
            for step, value in points:
                if step > last_steps.get(name, -1):
                    events.append(Event(step=step, summary={"value": [{"tag": name, "simple_value": value}]}))
                    last_steps[name] = step
        if curves:
            with open(self._place(job, "events.out.tfevents.monkey"), "ab") as file:
                for event in events:
                    RecordWriter(file).write(event.SerializeToString())
            self._converted[job["id"]] = (job["attempts"], last_steps)
