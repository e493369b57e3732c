"""Submits the jobs, and lets the faults loose until each kind has hit often enough."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.faults import Faults
from tests.harness import FINAL

SLOTS = 4  # on each host
_STALL = 150  # seconds in which no job ends and no fault hits


class Storm:
    def __init__(self, monkey, lab, *, seed, steps, say):
        self.monkey, self.steps, self.say = monkey, steps, say
        self.random = random.Random(seed)
        self.faults = Faults(monkey, lab, self.random)
        self.hits = Counter(dict.fromkeys(self.faults.kinds, 0))
        self.seeds = {}  # job: the seed that it trains from

    def submit(self, count):
        seeds = range(len(self.seeds), len(self.seeds) + count)
        printed = self.monkey.python(f"""
            import monkey
            for seed in {seeds}:
                print(monkey.run(["python3", "trainer.py", seed, {self.steps}, 0.8, ("quiet", "declared")[seed % 2]]))
        """)
        self.seeds |= zip(printed.split(), seeds, strict=True)

    def blow(self, jobs, faults):
        with ThreadPoolExecutor() as pool:  # submitting goes on while cores are killed
            self._blow(pool, pool.submit(self.submit, jobs), faults)

    def _blow(self, pool, submitting, faults):
        progress, progress_at = None, time.monotonic()
        while True:
            submitted = submitting.done() and not submitting.result()  # which raises if it failed
            left = [job for job in self.monkey.jobs() if job["state"] not in FINAL]
            self.faults.heal(left)
            fewest = min(self.hits.values())
            if submitted and fewest < faults and len(left) < SLOTS:
                submitting = pool.submit(self.submit, SLOTS)  # or the last faults would have nothing to hit
            elif submitted and not (left or self.faults.outages):
                return
            # No kind runs far ahead of the others, so they stay mixed.
            due = [kind for kind, count in self.hits.items() if count < min(faults, fewest + 3)]
            self.random.shuffle(due)
            if kind := next((kind for kind in due if self.faults.kinds[kind]()), None):
                self.hits[kind] += 1
                self.say(f"{kind}: {self.hits[kind]}; {len(left)} jobs are unfinished")
            if progress != (len(left), self.hits.total()):
                progress, progress_at = (len(left), self.hits.total()), time.monotonic()
            stuck = [(job["id"], job["state"], job["reason"]) for job in left[-12:]]
            assert time.monotonic() - progress_at < _STALL, f"nothing moves: {stuck}{self.monkey.story()}"
            time.sleep(self.random.uniform(0.5, 2.5) if kind else 0.5)
