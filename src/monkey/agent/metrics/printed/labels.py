"""The words in front of a printed number, and the name that they give it."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..names import SPLITS, Kind, in_split, kind_of, split_of, word_set

# These always stay in a name. Any other word before a measure does only if it tells two of them apart.
_QUALIFIERS = word_set("""
    best final last avg average mean median std min max total overall running smoothed ema top1 top5 top-1 top-5
    balanced macro micro weighted baseline initial previous prev random chance lowest highest worst f1 roc batch
    episode episodic squared absolute square before reference majority oracle variance
""")
_LINKS = word_set("""
    a an the of on in at for to by with from and or is are was were has have had got after before over per this our my
    its than if when until not be will so far as into gives reached achieved
""")
_FILLERS = word_set("""
    set data dataset split subset phase mode stage result results metrics stats summary images samples examples
    network net output model current epoch step done finished complete completed end info averaged inner here now
    score performance
""")
_BOUNDS = word_set("from than below above under least most until if when unless")
# What is said of a measure with one of these, as in `Std of accuracy`, is not its value.
_DERIVED = word_set("""
    change delta diff difference improvement gain gap drop increase decrease reduction std stdev stddev deviation
    variance var ratio norm gradient number count time
""")
_WORD = re.compile(
    r"[^\W\d_][\w./@^²:+-]*(?<![./:-])(?:\([a-z]\w*(?:\(\w\))?\)+(?![\w ]))?|(?<=top )\d+", re.IGNORECASE
)


class Name(NamedTuple):
    short: str
    full: str  # with every word that might tell it from another
    kind: Kind
    split: str = ""  # a word of its own, which may govern the names after it
    is_prose: bool = False  # it is part of a sentence


def words_in(text: str) -> list[str]:
    text = re.sub(r"(?i)\b(top) (?=\d)", r"\1", re.sub(r"'s\b", "", text))
    return _WORD.findall(text)


def split_named(words: list[str]) -> str:
    """The part of the data that a heading such as `Test set` is about. `Training finished` is about none."""
    words = [part for word in words for part in word.lower().split("_")]
    splits = [SPLITS[word] for word in words if word in SPLITS]
    others = set(words) - SPLITS.keys() - _FILLERS - _LINKS
    is_over = not set(words).isdisjoint(("done", "finished", "complete", "completed", "after", "before", "end"))
    if not splits or (splits[-1] == "train" and (others or is_over)):
        return ""
    return splits[-1] + "_ema" * ("ema" in words)


def is_filler(words: list[str]) -> bool:
    return all(word in _FILLERS or word in SPLITS or word in _QUALIFIERS for word in map(str.lower, words))


def name_of(words: list[str], *, has_sign: bool) -> Name | None:
    """`has_sign` is whether a colon or the like stands before the number. Without one, less is believed."""
    lowered = [word.lower() for word in words]
    measures = [n for n, word in enumerate(words) if kind_of(word) in (Kind.MEASURE, Kind.PERHAPS)]
    if not words or (lowered[-1] in _LINKS and not (has_sign and measures)):
        return None
    head = measures[-1] if measures else len(words) - 1
    start = head
    while start and head - start < 4 and lowered[start - 1] not in _LINKS:
        start -= 1
    if start and lowered[start - 1] in ("before", "after"):
        start -= 1
    # In `accuracy before training`, the last word names no split.
    when = next((n for n in range(start, len(words) - 1) if lowered[n] in ("before", "after")), None)
    if when is not None and lowered[when + 1] in ("training", "testing", "evaluation"):
        return name_of([*words[: when + 1], *words[when + 2 :]], has_sign=has_sign)
    trailing = [word for word in lowered[head + 1 :] if word not in _LINKS - {"before"} | _FILLERS | {"value", *SPLITS}]
    if (
        len(trailing) > 2
        or (measures and not _DERIVED.isdisjoint(lowered[max(0, start - 2) : start]))
        or (not has_sign and len(words) - head > 2 and not is_filler(words[head + 1 :]))
        or not _BOUNDS.isdisjoint(lowered[:head])
    ):
        return None
    spelled = next((word for word in reversed(lowered[start:]) if word in SPLITS), "")
    split = SPLITS.get(spelled) or split_named(words[:start])
    leading = [word for word in lowered[start:head] if word not in SPLITS and word not in _FILLERS]
    if split and "final" in leading and lowered[head - 1] != "final":
        leading.remove("final")
    if not measures and lowered[head] in SPLITS:  # as in `Loss: train 0.3, val 0.4`
        return Name("", "", Kind.OTHER, split) if not leading else None
    kept = [word for word in leading if word in _QUALIFIERS or kind_of(word) is Kind.MEASURE or not measures]
    prefix = spelled if spelled == "training" and lowered[head - 1] == spelled else split
    short, full = (in_split(prefix, "_".join([*each, lowered[head], *trailing])) for each in (kept, leading))
    kind = kind_of("_".join([*leading, words[head], *trailing]))
    if kind is Kind.PERHAPS and split_of(short):
        kind = Kind.MEASURE
    if not measures and lowered[head] in _QUALIFIERS | _FILLERS - {"result", "performance"}:
        kind = Kind.NOISE
    is_prose = not is_filler(words[:start]) or len(leading) > (2 if measures else 1)
    return Name(short, full, kind, split, is_prose)
