"""Takes out of a line's shape what is no result, and rewrites the rest in fewer forms."""

from __future__ import annotations

import re

from ..names import SPLITS, Kind, kind_of, split_of
from .shapes import SLOT, pattern

_SPLIT = "|".join(SPLITS)
_LOG_PREFIX = re.compile(r"^.{0,100}?\b(?:INFO|DEBUG)\b(?::[\w.]+:)?|^I\d{4} .{0,80}?\]")
_WRAPPED = pattern(r"(?:tensor|array|(?:np|numpy)\.\w+|tf\.Tensor) \( \[* (§) \]* (?: , (?:[^()]|\([^()]*\))* )? \)")
_IN_A_FUNCTION = pattern(r"(?<!\S) [\w.]+ : (\w+) : § \ - \s")  # as Loguru says where it was called
_ABBREVIATED = pattern(r"\b (avg|val|acc) \. (?= \ \w | : )")
_TWO_IN_ONE = pattern(r"(?<![\w/]) ([a-z][\w@]*) / ([a-z][\w@]*) (\ \w+)? \ ?[:=]? \ + (§) %? \ ?/\ ? (§) (?!/)")
_NO_VALUES = pattern(r"""
    (?: §:)+§ (?:[.,]§)? | \b\w+://\S+ | \b\w+\.py:§ | \b cuda:§ | \(%\)
    | § \ (?= (?:(?:SPLIT)\ )? (?:images|samples|examples|episodes|runs|seeds|folds) \b [\w\ ]* [:=] )
""".replace("SPLIT", _SPLIT))  # fmt: skip
_TEXT_PAIR = pattern(
    r"""(?<![\w/.-]) ([a-z][\w.]*) ['"]? (?: = (?=\S) | (:) \ + ) ['"]? ([a-z/][\w./-]*) ['"]? (?![\w./@-])"""
)
_ECHO = pattern(
    r"\b (?:namespace|\w*config\w*|cfg|args|\w*arguments|options|settings|h\w*param\w*) \s* [:=({]"
    r"| ^\W* (?:[a-z]+\ )? (?:weights|coefficients|coefs|thresholds|tolerances) \s* [:=({]"
    r" (?= [\s{'\"]* \w+ ['\"]? \s* [:=] )"
    r"| \s--[a-z] | ^\[CV\b"
)
_BANNER = pattern(r"""
    \b (?: sav(?:e|ed|ing) | load(?:ed|ing)? | resum(?:e|ed|ing) | restor(?:ed|ing) | improve[ds]? | download(?:ed|ing)
         | using | setting | reducing | adjusting | expected | should | must | requires? ) \b (?![/_.]\w)
    .*? (?= [,|:-]\ test\b | $ )  # a test may follow the loading of a model
""")  # fmt: skip


def without_log_prefix(shape: str) -> str:
    return _LOG_PREFIX.sub("", shape)


def plainer(shape: str) -> str:
    """The same, with fewer ways of saying a thing."""
    shape = _WRAPPED.sub(r"\1", without_log_prefix(shape)).replace(" out of ", "/")
    shape = _IN_A_FUNCTION.sub(lambda match: f"| {match[1]} |" if split_of(match[1]) != "train" else "|", shape)
    return _TWO_IN_ONE.sub(_one_by_one, _ABBREVIATED.sub(r"\1", shape))


def _one_by_one(match: re.Match[str]) -> str:
    """Of `loss/acc: 0.4/0.9` or `train/val loss: 0.4/0.5`."""
    first, second, shared, one, other = match.groups("")
    are_alike = (first.lower() in SPLITS) == (second.lower() in SPLITS) and not first.lower().startswith("metric")
    return (
        f"{first}{shared}: {one}, {second}{shared}: {other}"
        if are_alike and bool(shared) == bool(split_of(first))
        else match[0]
    )


def without_asides(shape: str) -> tuple[str, bool, bool]:
    """Cut off what echoes settings or tells of saving and loading. Says whether there was an echo, and such news."""
    if echo := _ECHO.search(shape):
        shape = shape[: echo.start()]
    shape, has_news = _BANNER.subn(" | ", shape, count=1)
    return shape, bool(echo), bool(has_news)


def without_other_numbers(shape: str) -> str:
    """Times, addresses and the sizes of datasets."""
    return _NO_VALUES.sub(lambda match: "" if match[0][-1] == " " else " | ", shape)


def without_text_pairs(shape: str) -> tuple[str, int]:
    """Take out the likes of `optimizer=adam`, and count them. Of `split=val`, the split stays."""
    count = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal count
        key, has_colon, text = match.groups()
        if key.lower() in ("split", "mode", "phase", "stage", "set", "subset") and text.lower() in SPLITS:
            return f" | {text} | "
        is_whole_line = match[0] == shape.strip()
        is_literal = text.lower() in ("true", "false", "none", "null") or match[0][-1] in "'\""
        is_a_name = re.match(rf"\s*[:=]?\s*{SLOT}", shape[match.end() :]) or key.lower() in SPLITS
        if has_colon and (is_a_name or not (is_whole_line or is_literal or kind_of(key) in (Kind.SETTING, Kind.NOISE))):
            return match[0]
        count += 1
        return " | "

    return _TEXT_PAIR.sub(replace, shape), count
