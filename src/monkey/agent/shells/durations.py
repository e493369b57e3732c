"""A shell's limits as the user would write them, for the runner and the command alike."""

from __future__ import annotations


def in_words(seconds: float) -> str:
    whole = max(1, round(seconds))
    counts = (whole // 3600, whole // 60 % 60, whole % 60)
    return "".join(f"{count}{unit}" for count, unit in zip(counts, "hms") if count)
