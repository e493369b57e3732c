"""Ids such as monkey-26-12-25-1-sxj: the date, the day's running number, and three letters."""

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
        day = time.strftime("%y-%m-%d", time.localtime(now))
        if day > self.day:  # flying west must not bring back a date whose numbers are used
            self.day, self.number = day, 0
        self.serial += 1
        self.number += 1
        index = (self.offset + self.serial * _STRIDE) % _COMBINATIONS
        letters = "".join(ascii_lowercase[index // 26**place % 26] for place in range(3))
        return f"{kind}-{self.day}-{self.number}-{letters}"
