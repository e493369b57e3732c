"""Ids such as monkey-26-12-25-1-sxj: the date, the day's running number, and three letters."""

import functools
import time
from dataclasses import dataclass
from string import ascii_lowercase

_COMBINATIONS = 26**3
_STRIDE = 10_859  # shares no factor with 26, so every combination comes up before any repeats


@dataclass
class Counter:
    """Stored with each new job, so that removing one never frees its id."""

    offset: int  # two homes do not hand out the same letters
    serial: int = 0
    day: str = ""
    number: int = 0

    def next_id(self, kind: str, now: float) -> str:
        day = _date_of(now)
        if day > self.day:  # flying west must not bring back a date whose numbers are used
            self.day, self.number = day, 0
        self.serial += 1
        self.number += 1
        index = (self.offset + self.serial * _STRIDE) % _COMBINATIONS
        letters = ascii_lowercase[index % 26] + ascii_lowercase[index // 26 % 26] + ascii_lowercase[index // 676]
        return f"{kind}-{self.day}-{self.number}-{letters}"


@functools.lru_cache(1)  # all of a sweep's trials are made at one moment
def _date_of(now: float) -> str:
    return time.strftime("%y-%m-%d", time.localtime(now))
