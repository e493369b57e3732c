"""The summary that COCO's and LVIS's tools print, whose lines are mostly thresholds."""

from __future__ import annotations

from typing import NamedTuple

from .shapes import FIRST_SLOT, index_of, number, pattern

_DETECTION = pattern(
    r"""\((A[PR])\) \s* @\[ \s* IoU= (§) (:[\d.]+)? .* area=\s*(\w+) (?: .* maxDets=\s*(§) )? \s*\] \s*=\s* (§)"""
)


class Detection(NamedTuple):
    """The numbers are indices of those in the line."""

    measure: str
    overlap: int | None  # None for a range of them
    area: str
    limit: int | None
    value: int

    def result(self, numbers: list[str]) -> dict[str, float]:
        """Named as papers name it."""
        name = self.measure + ("" if self.overlap is None else f"{100 * number(numbers[self.overlap]):g}")
        if self.area != "all":
            name += f"_{self.area}"
        elif self.measure == "ar" and self.limit is not None:
            name += f"@{numbers[self.limit]}"
        value = number(numbers[self.value])
        return {name: value} if value >= 0 else {}  # -1 says that there was nothing to find


def detection_in(shape: str) -> Detection | None:
    if not (match := _DETECTION.search(shape)):
        return None
    overlap = None if match[3] else index_of(match[2])
    return Detection(match[1].lower(), overlap, match[4], index_of(match[5]), ord(match[6]) - FIRST_SLOT)
