"""Submits the jobs, and lets the faults loose until each kind has hit often enough."""

import random
import time
from collections import Counter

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

    def blow(self, faults):
        deck = [kind for kind in self.hits for _ in range(faults)]
        self.random.shuffle(deck)
        progress, progress_at = None, time.monotonic()
        while True:
            jobs = self.monkey.jobs()
            left = [job for job in jobs if job["state"] not in FINAL]
            self.faults.heal(left)
            if not (left or deck or self.faults.outages):
                return
            if deck and len(left) < SLOTS:
                self.submit(SLOTS)  # or the last faults would have nothing to hit
            if kind := next((kind for kind in dict.fromkeys(deck) if self.faults.kinds[kind]()), None):
                deck.remove(kind)
                self.hits[kind] += 1
                self.say(f"{kind}: {self.hits[kind]}; {len(jobs) - len(left)} of {len(jobs)} jobs have ended")
            if progress != (len(left), len(deck)):
                progress, progress_at = (len(left), len(deck)), time.monotonic()
            stuck = [(job["id"], job["state"], job["reason"]) for job in left[-12:]]
            assert time.monotonic() - progress_at < _STALL, f"nothing moves: {stuck}{self.monkey.story()}"
            time.sleep(self.random.uniform(0.5, 2.5) if kind else 0.5)
