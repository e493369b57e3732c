"""Trainers that use the real `torch.save`, under default settings, are stopped at random moments.

SAVE_MOMENTS sets how many, and SAVE_SEED chooses the trainers, the stops and their aim. `pytest -s` shows the counts.
"""

import json
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.harness import until
from tests.lab import require
from tests.lab.paths import CACHE

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

MOMENTS = int(os.environ.get("SAVE_MOMENTS", 500))
SEED = os.environ.get("SAVE_SEED", "0")
MOMENTS_A_JOB, JOBS_AT_ONCE = 10, 5
KINDS = ["one file", "several files", "a folder"]
STOPS = {"pause": ("pause", {}), "preempt": ("preempt", {}), "preempt --hard": ("preempt", {"hard": True})}


@dataclass
class Moment:
    job: str
    attempt: int
    settings: dict
    stop: str
    is_inside: bool  # A save was under way when the stop was asked for.
    began_with: int
    finished: int  # The last save that the attempt finished, before the stop was asked for or after.
    then: dict  # What the next attempt told of its load.

    @property
    def is_torn(self):
        return self.then["event"] == "torn"

    @property
    def is_lost(self):
        """Even a stop with no warning must not undo the work of earlier attempts."""
        owed = self.began_with if self.stop == "preempt --hard" else self.finished
        return not self.is_torn and self.then["step"] < owed


class Trainer:
    """One job of saver.py."""

    def __init__(self, monkey, settings, journal):
        self.monkey, self.settings, self.journal = monkey, settings, journal
        journal.touch()
        self.job = monkey.submit("python", "saver.py", journal, json.dumps(settings))

    def told(self, attempt, *events):
        entries = map(json.loads, self.journal.read_text().split("\n")[:-1])
        return [entry for entry in entries if entry["attempt"] == attempt and entry["event"] in events]

    def until_told(self, attempt, *events, after=0):
        def story():
            return f"{self.settings}\n{self.monkey('info', self.job).stdout}{self.monkey.log(self.job)[-2000:]}"

        return until(lambda: self.told(attempt, *events)[after:], f"{events} of {attempt}", 240, story)[0]

    def aim(self, attempt, dice):
        """Returns at a random moment: mostly in one of the first saves, and otherwise in the rest after it."""
        gaps = 0 if self.settings["kind"] == "one file" else 2
        saving = self.settings["writing"] + gaps * self.settings["gap"]
        start, span = (0, saving) if dice.random() < 0.85 else (saving, self.settings["rest"])
        offset, skipped = start + dice.uniform(0, span), dice.randrange(3)
        moment = self.until_told(attempt, "begun", after=skipped)["at"] + offset
        if moment < time.time():  # It was noticed too late, so the same moment of the next save must do.
            moment += saving + self.settings["rest"]
        time.sleep(max(0, moment - time.time()))

    def interrupt(self, attempt, dice):
        stop, began_with = dice.choice(list(STOPS)), self.until_told(attempt, "loaded")["step"]
        self.aim(attempt, dice)
        asked = time.time()
        self.monkey.act(self.job, STOPS[stop][0], **STOPS[stop][1])
        if stop == "pause":
            self.monkey.until_state(self.job, "paused")
            self.monkey.act(self.job, "resume")
        then = self.until_told(attempt + 1, "loaded", "torn")
        before = [entry for entry in self.told(attempt, "begun", "finished") if entry["at"] <= asked]
        finished = self.told(attempt, "loaded", "finished")[-1]["step"]
        is_inside = before[-1]["event"] == "begun"
        return Moment(self.job, attempt, self.settings, stop, is_inside, began_with, finished, then)


def choose_settings(number, dice):
    """The times are seconds: to write a save (0 is the disk's own speed), between its files, and between saves."""
    kind = KINDS[number % len(KINDS)]
    return {
        "kind": kind,
        "writing": dice.choice([0, 0.3, 0.3, 0.8]),
        "gap": 0 if kind == "one file" else dice.choice([0, 0.1, 0.3, 0.6]),
        "rest": dice.choice([0, 0, 0.3, 1.5]),
        "handler": dice.random() < 0.4,
    }


def interrupt_a_trainer(monkey, folder, number):
    dice = random.Random(f"{SEED} {number}")
    settings, moments = choose_settings(number, dice), []
    wanted = min(MOMENTS_A_JOB, MOMENTS - number * MOMENTS_A_JOB)
    while len(moments) < wanted:  # A torn save ends a job, and then another takes over its moments.
        trainer = Trainer(monkey, settings, folder / f"{number}-{len(moments)}.journal")
        for attempt in range(1, wanted - len(moments) + 1):
            moments.append(trainer.interrupt(attempt, dice))
            if moments[-1].is_torn:
                break
        monkey("cancel", trainer.job, status=None)
    return moments


def counts_of(moments):
    groups = {kind: [each for each in moments if each.settings["kind"] == kind] for kind in KINDS}
    groups |= {stop: [each for each in moments if each.stop == stop] for stop in STOPS} | {"all": moments}
    lines = [f"{f'seed {SEED}':16} moments  inside    torn    lost"]
    for name, group in groups.items():
        flags = [sum(getattr(each, flag) for each in group) for flag in ("is_inside", "is_torn", "is_lost")]
        lines.append(f"{name:16}" + "".join(f"{count:8}" for count in (len(group), *flags)))
    return "\n".join(lines)


def test_no_attempt_loads_a_torn_save_and_no_planned_stop_loses_a_whole_one(monkey, tmp_path):
    require("frameworks")
    monkey.set_providers({"name": "local", "cpus": 2 * JOBS_AT_ONCE})
    monkey.env["PYTHONPATH"] = str(CACHE / "frameworks")
    shutil.copy(Path(__file__).with_name("saver.py"), monkey.project)
    monkey("core", "start")

    with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
        jobs = pool.map(
            lambda number: interrupt_a_trainer(monkey, tmp_path, number), range(-(-MOMENTS // MOMENTS_A_JOB))
        )
        moments = [moment for job in jobs for moment in job]

    print(f"\n{counts_of(moments)}")
    wrong = [str(moment) for moment in moments if moment.is_torn or moment.is_lost]
    assert not wrong, "\n".join(wrong)
    assert sum(moment.is_inside for moment in moments) > MOMENTS / 2
