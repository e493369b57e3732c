"""Where in a run a printed line says that it is: `Epoch [2/10], Step [100/600]`, `[30]` or a progress bar."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .shapes import BAR, index_of, pattern

_IS = r"""['"]? \s* (?P<sign>[:=#])? \s* [\['"(]? \s*"""
_OF = r"(?: \s* (?:/|\ of\ ) \s* (?P<total>§) )? (?! [a-z%] | \ ?(?:m?s|sec)\b | /[a-z] )"
_ALONE = r"(?<![\w/.-])"
_FRACTION = r"(?P<step>§) \s*/\s* (?P<total>§)"
_PERCENT = r"(?: \s* \( \s* § % \) )?"

_BARS = [
    pattern(rf"(?: § \s* %)? \s* {BAR} \s* {_FRACTION} (?! \s* (?:[kMG]i?B) )"),
    pattern(rf"(?<![Ee]poch\ ) {_FRACTION} \s* (?: {BAR} | (?=\[§:§) | (?=-\ §m?s\b) )"),
    pattern(r"(?P<step>§) (?P<total>) [a-z]+ \ (?=\[§:§)"),
    pattern(rf"(?<=\s) {_FRACTION} \s* $"),  # only on a line that draws one
]
_EPOCHS = [
    pattern(rf"{_ALONE} (?:epoch|ep) (?: \s*\( (?P<split>\w+) \) )? {_IS} (?P<epoch>§) {_OF} \]?"),
    pattern(r"\[ \s* (?P<epoch>§) (?: /§ )? \] (?= \s* \[ \s* § \s*/ )"),  # [1/25][50/1583]
    pattern(r"^\s* \[ (?P<epoch>§) (?= , \s* § \] )"),  # [1, 2000]
    pattern(r"(?<=train:\ ) (?P<epoch>§) (?= \ \[ \s* § / )"),  # Train: 3 [50/390]
]
_STEPS = [
    pattern(rf"{_ALONE} (?:train(?:er)?/|time/)? (?:{names}) {_IS} (?P<step>§) {_OF} \]?")
    for names in (
        r"global[_\ ]?step | num_updates | total_timesteps | timesteps? | num_timesteps",
        r"(?:train_)?step | iter | iteration | itr | it | update",
        r"(?:mini-?)?batch(?:_idx)?",
        r"episode | round | generation",
    )
]
_COUNTS = [
    pattern(r"(?<=after\ ) (?P<step>§) (?P<total>) \ (?:steps|iterations|iters|updates)\b"),
    pattern(rf"\[ \s* {_FRACTION} {_PERCENT} \s* \]"),
    pattern(rf"(?: ^ | (?<=[|:,(]) ) \s* {_FRACTION} \s+ (?:batches|steps|iters)\b"),
    pattern(rf"(?: ^ | (?<=\|\ ) ) [\s:,-]* \(? {_FRACTION} \)? (?=[\s:,])"),
    pattern(r"^ [\s|]* [\[,] \s* (?P<step>§) (?P<total>) \]"),
    pattern(r"^ (?P<step>§) (?P<total>) :\t"),
]
_LINK = pattern(r"\ (?:at|after|in|for|on|of) \ $")
_BEST = pattern(r"\b best \b (?: [\s:=(]* | .* (?: \b(?:at|in|on|from) | @ ) \s* ) $")


@dataclass
class Counters:
    """Each is the index of a number in the line."""

    epoch: int | None = None
    step: int | None = None
    total: int | None = None  # of the steps
    reports_epoch: bool = False  # as `epoch: 3` does, like any other metric
    is_bar: bool = False
    counts_batches: bool = False  # the step is a place within one pass over some data

    @property
    def is_empty(self) -> bool:
        return self.epoch is None and self.step is None


def take_counters(shape: str) -> tuple[Counters, str]:
    """The counters, and the shape without them."""
    found = Counters(is_bar=BAR in shape)
    for each in _EPOCHS:
        if match := each.search(shape):
            groups = match.groupdict()
            if not _BEST.search(shape, 0, match.start()):
                found.epoch, found.reports_epoch = index_of(match["epoch"]), groups.get("sign") in (":", "=")
            shape = _without(shape, match, groups.get("split") or "")
            break
    bars = _BARS if found.is_bar else _BARS[:-1]
    for each in (*_STEPS, *bars, *_COUNTS):
        if match := each.search(shape):
            is_batch_size = each is _STEPS[2] and match["sign"] and not match["total"] and found.epoch is None
            if is_batch_size or (each in _COUNTS and found.step is not None and not match[0].startswith("[")):
                continue
            if found.step is None and not _BEST.search(shape, 0, match.start()):
                found.step, found.total = index_of(match["step"]), index_of(match["total"])
                found.counts_batches = each is _STEPS[2] or (each not in _STEPS and found.total is not None)
                found.is_bar = each in bars
            shape = _without(shape, match)
    return found, shape


def _without(shape: str, match: re.Match[str], kept: str = "") -> str:
    before, after = shape[: match.start()], shape[match.end() :]
    if (link := _LINK.search(before)) and re.match(r"\s*(?:[:=]|is\b)", after):  # as in `loss at step 3: 0.2`
        return before[: link.start()] + after
    return f"{before} | {kept} | {after}"
