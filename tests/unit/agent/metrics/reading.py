"""Drives a real recorder over a folder, as a runner does, and reads its stream back as the core does."""

import hashlib
import os
import shutil
from pathlib import Path

from monkey.agent.folder import parents
from monkey.agent.metrics.recorder import Recorder
from monkey.agent.site.layout import Site
from monkey.agent.site.member import Member
from monkey.agent.site.order import Order
from monkey.agent.site.record import Record
from monkey.agent.storage.listing import stamp_of
from monkey.core import curves


class Job:
    """Each attempt starts with the files that the one before it left."""

    def __init__(self, folder, files=None, **order):
        self.order = Order(**{"launch": "l", "job": "j", "attempt": 1, "command": ["true"], "code": "", **order})
        self.launch = Site(str(folder / "site")).launch("l")
        self.root = folder / parents.PROJECT
        self.root.mkdir(parents=True)
        self.paths = []
        for path, text in (files or {}).items():
            self.write(path, text)
        self.start(resumed=False)

    def start(self, *, resumed=True):
        for folder in (self.launch.folder, self.launch.logs):
            os.makedirs(folder, exist_ok=True)
        attempt = len(self.paths) + 1
        record = Record.claim(self.launch.record_path(attempt, 0), attempt=attempt, rank=0, token="t", resumed=resumed)
        self.member = Member(self.launch, self.order, record)
        self.member.scratch = str(self.root.parents[parents.LEVELS])
        shutil.rmtree(self.member.control, ignore_errors=True)
        os.mkdir(self.member.control)
        self.paths.append(self.member.stream("metrics"))
        laid_out = {}
        for file in filter(Path.is_file, self.root.rglob("*")):
            os.utime(file, (1e9, 1e9))
            digest = hashlib.sha256(file.read_bytes()).hexdigest()
            laid_out[str(file.relative_to(self.root))] = (stamp_of(file.stat()), digest)
        self.recorder = Recorder(self.member)
        self.recorder._stream.sync = self.recorder._stream.flush  # waiting for the disk would be most of the time
        self.recorder.begin(laid_out)
        return self

    def write(self, path, text, mode="w"):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(file, mode + "b") as opened:
            opened.write(text if isinstance(text, bytes) else text.encode())
        return self

    def call(self, text, file="metrics.jsonl"):
        with open(f"{self.member.control}/{file}", "a") as opened:
            opened.write(text)
        return self

    def print(self, text):
        self.recorder.hear(text.encode())
        return self.look()

    def look(self):
        self.recorder._next_search = -1e9
        self.recorder.record()
        return self

    def end(self, code=0):
        self.member.record.add(ending={"code": code})
        self.recorder.record_all()
        assert "could not be read" not in self.notes
        return self

    @property
    def notes(self):
        notes = Path(self.member.stream("notes"))
        return notes.read_text() if notes.exists() else ""

    @property
    def metrics(self):
        metrics = {}
        for path in self.paths:
            metrics, _, _ = curves.read_latest(path, 0, metrics)
        return metrics

    @property
    def params(self):
        return curves.read_latest(self.paths[-1], 0, {})[1]

    @property
    def curves(self):
        """Each is checked against the last values, and against a reading of that name alone."""
        found = curves.read_curves(self.paths)
        assert {name: curves.in_json(curve.values[-1]) for name, curve in found.items()} == self.metrics
        for name, curve in found.items():
            assert curves.read_curves(self.paths, [name])[name].steps == curve.steps
        return {name: list(zip(curve.steps, curve.values, strict=True)) for name, curve in found.items()}
