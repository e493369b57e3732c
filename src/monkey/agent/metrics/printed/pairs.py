"""The names and numbers in a line's shape. A word such as `val` governs the names that follow it."""

from __future__ import annotations

import enum
import re
from dataclasses import dataclass
from typing import NamedTuple

from ..names import SPLITS, Kind, in_split, kind_of
from .labels import Name, is_filler, name_of, split_named, words_in
from .shapes import FIRST_SLOT, index_of, pattern

_SPLIT = "|".join(SPLITS)
_VALUE = pattern(
    r"""(?P<value>§) (?P<percent>\ ?%)?
    (?: (?: \s*/\s* | \ of\ ) (?P<whole>§) %? )?
    (?: \s* \( \s* (?: (?P<says>avg|average|mean) [\s:=]* )? (?P<second>§) \ ?%? \s* \)
      | \s* \( \s* §/§ \s* \) | \s* \(? (?:±|\+/?-) \s* § %? \)? )?
    (?: \s* (?: \( | on\ (?:the\ )? ) (?P<split>SPLIT) \b (?:\ (?:set|data))? (?! \s*[:=]?\s* § | \ \w+\s*[:=] ) \)? )?
    (?= \ + (?P<neighbour>§) (?![\w/]) | )
    (?P<spoilt> (?= [a-z] | [./:-]\w | ,§ | \s*(?:-+>|→|=>)\s*§ | \ [a-z]\^
                  | \ ?[*x\u00d7]\ ?§ | \ \+\ § | \ -\ §\ =
                  | \ + (?:[mµun]?s|secs?|seconds?|min|minutes?|h|hours?|[kmgt]i?b|[a-z]+/s(?:ec)?|[kmb]) \b
                    (?! \s*[:=] | \ loss ) ) )?
    """.replace("SPLIT", _SPLIT)
)
_SIGN = pattern(r"""['"]? \s* (?: (?P<sign>[:=]|\b(?:is|was|of)\b:?) \s* (?P<opens>[\[(]*) ['"]? \s* | \s ) $""")
_BREAK = re.compile(
    r"""[,;|│\[\]{}<>=*#!"\t•━]|\((?![\w@ -]+\)\s*$)|\)(?!\s*$)|:(?!\d)|\s[-/]+\s|\.\s|\s\s+|'(?!s\b)"""
)
# A clock, a logger or a remark may differ between the lines of one curve.
_NO_SUBJECT = re.compile(r"(?i)mon|tue|wed|thu|fri|sat|sun|[ap]m|main__|.*\.py|new|no|early|improvement|record")
_RESULT_OF_ANOTHER = ("best", "baseline", "before")  # these govern the rest of the line
_OF_THE_RUN = re.compile("time|elapsed|sec|speed|mem|norm")  # and not of the split that was named last


class Trust(enum.Enum):
    SURE = enum.auto()
    FOR_NOW = enum.auto()  # taken back if it turns out to have been said once, before the training began
    IF_IT_MOVES = enum.auto()  # a setting or an aside, unless it comes again with another value


@dataclass
class Value:
    """One number of the line. It and its companions are given by their indices."""

    name: Name
    index: int
    has_sign: bool = True  # as `loss: 3` has, and `loss 3` has not
    is_tight: bool = False  # as `cuda:0` is
    is_percent: bool = False
    whole: int | None = None  # of `9880/10000`
    second: int | None = None  # of `2.5 (1.5)`
    neighbour: int | None = None  # of `0.3 0.4`
    is_mean: bool = False  # its name says so
    second_is_mean: bool = False
    has_spread: bool = False  # as `0.8 ± 0.1` has
    trust: Trust = Trust.SURE

    @property
    def is_result(self) -> bool:
        return self.name.kind in (Kind.MEASURE, Kind.PERHAPS)


class Found(NamedTuple):
    values: list[Value]
    split: str  # of the whole line
    is_plain: bool  # it holds nothing but names and numbers


def find_values(shape: str, *, is_counted: bool) -> Found:
    values: list[Value] = []
    line_split = split = ""  # the first that a heading names, and the latest that anything does
    topic = subject = ""  # a measure that waits for its splits, and what the whole line is about
    is_plain, whose, end = True, "", 0
    for match in _VALUE.finditer(shape):
        before, end = shape[end : match.start()], match.end()
        before = before if match.start() == len(before) else re.sub(r"^[a-zA-Z]+", "", before)  # the last one's unit
        sign = _SIGN.search(before, max(0, len(before) - 20))
        *headings, label = map(words_in, _BREAK.split(before[: sign.start()] if sign else before + "|"))
        for words in headings:
            if named := split_named(words):
                split = named
                line_split = line_split or (named if not values else "")
            elif words == ["EMA"] and split:
                line_split = split = split + "_ema"
            if (found := name_of(words, has_sign=False)) and found.kind is Kind.MEASURE:
                topic = found.short
            elif not values and _is_a_subject(words, before, is_first=not is_counted and match.start() == len(before)):
                subject = "_".join(words).lower() + "_"
            whose = whose or next((word for word in _RESULT_OF_ANOTHER if word in map(str.lower, words)), "")
            is_plain = is_plain and is_filler(words)
        name = name_of(label, has_sign=bool(sign and sign["sign"]))
        is_in_a_list = sign and sign["opens"] and not re.match(r"""['"]?\s*[\])]""", shape[end:])
        if not sign or not name or match["spoilt"] is not None or is_in_a_list:
            continue
        if sign["sign"] not in (None, ":", "=") and name.kind not in (Kind.MEASURE, Kind.PERHAPS):
            continue
        if not name.short:
            short = in_split(name.split, topic) if topic else label[-1].lower()
            name = Name(short, short, Kind.MEASURE if topic else Kind.PERHAPS)
        elif name.split:
            split = name.split + "_ema" * split.endswith("_ema")
            topic = name.short.partition("_")[2] if name.kind is Kind.MEASURE else topic
        own_split = SPLITS[match["split"].lower()] if match["split"] else split
        if name.kind is Kind.OTHER and _OF_THE_RUN.search(name.short):
            own_split = line_split
        short, full = (
            in_split(own_split, each if whose in each else f"{whose}_{each}")
            for each in (name.short, subject + name.full)
        )
        is_plain = is_plain and not name.is_prose
        values.append(
            Value(
                name._replace(short=short, full=full),
                ord(match["value"]) - FIRST_SLOT,
                has_sign=sign["sign"] in (":", "="),
                is_tight=before.endswith(":"),
                is_percent=bool(match["percent"]),
                whole=index_of(match["whole"]),
                second=index_of(match["second"]),
                neighbour=index_of(match["neighbour"]),
                is_mean=bool(re.search("(?i)avg|average|mean", " ".join(label))),
                has_spread="±" in match[0] or "+" in match[0],
                second_is_mean=bool(match["says"]) or "averaged" in shape.lower(),
            )
        )
    rest = words_in(shape[end:])
    if re.fullmatch(r"( \w+){1,2}\s*", shape[end:]) and rest and kind_of(rest[-1]) is Kind.MEASURE:
        values = [value for value in values if value.has_sign]  # in `0.5 train loss 0.6 val loss`, names come last
    return Found(values, line_split, is_plain and is_filler(rest))


def _is_a_subject(words: list[str], text: str, *, is_first: bool) -> bool:
    """As a class is in `cat: recall 0.9`. Its results are not those of the whole.

    `is_first` is whether it opens a line that has no step or epoch, as in `Random Forest - recall 0.9`.
    """
    if not 0 < len(words) <= 3 or is_filler(words) or any(map(_NO_SUBJECT.fullmatch, words)):
        return False
    if is_first and not split_named(words) and re.search(rf"{re.escape(words[-1])}(?:\s*[:|)\]]|\s+-\s)", text):
        return True
    return len(words) == 1 and bool(re.search(rf"{re.escape(words[0])}\s*:\s*\w", text))
