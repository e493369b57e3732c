"""What to take from every printed line of one shape, as far as the shape alone can tell."""

from __future__ import annotations

import enum
import functools
import re
from dataclasses import dataclass, field

from ..names import SPLITS, Kind, in_split, kind_of, mentions_a_measure, split_of
from .counters import Counters, take_counters
from .labels import Name, is_filler, name_of, split_named, words_in
from .shapes import BAR, FIRST_SLOT, SLOT, index_of, pattern, shape_of

_SPLIT = "|".join(SPLITS)
_TROUBLE = re.compile(r"\w(Error|Exception|Warning)\b|\b(WARN|WARNING|ERROR)\b|^\s*File \"|^\++ ")
_LOG_PREFIX = re.compile(r"^.{0,100}?\b(?:INFO|DEBUG)\b(?::[\w.]+:)?|^I\d{4} .{0,80}?\]")
_WRAPPED = pattern(r"(?:tensor|array|(?:np|numpy)\.\w+|tf\.Tensor) \( \[* (§) \]* (?: , (?:[^()]|\([^()]*\))* )? \)")
_NO_VALUES = pattern(r"""
    (?: §:)+§ (?:[.,]§)? | \b\w+://\S+ | \b\w+\.py:§ | \b cuda:§ | \(%\)
    | § \ (?= (?:(?:SPLIT)\ )? (?:images|samples|examples|episodes|runs|seeds|folds) \b [\w\ ]* [:=] )
""".replace("SPLIT", _SPLIT))  # fmt: skip
_GROUP = pattern(
    r"(?<![\w/@.-]) (fold|class|client|task|layer|seed|trial|run) (?:\ |\ ?[:=\#]\ ?) (§) (?:/§)? (?![\w%])"
)
_TEXT_PAIR = pattern(
    r"""(?<![\w/.-]) ([a-z][\w.]*) ['"]? (?: = (?=\S) | (:) \ + ) ['"]? ([a-z/][\w./-]*) ['"]? (?![\w./@-])"""
)
_ECHO = pattern(
    r"\b (?:namespace|\w*config\w*|cfg|args|\w*arguments|options|settings|h\w*param\w*) \s* [:=({]"
    r"| \s--[a-z] | ^\[CV\b"
)
_BANNER = pattern(r"""
    \b (?: sav(?:e|ed|ing) | load(?:ed|ing)? | resum(?:e|ed|ing) | restor(?:ed|ing) | improve[ds]? | download(?:ed|ing)
         | using | setting | reducing | adjusting | expected | should | must | requires? ) \b (?![/_.]\w)
    .*? (?= [,|:-]\ test\b | $ )  # a test may follow the loading of a model
""")  # fmt: skip
_VALUE = pattern(
    r"""(?P<value>§) (?P<percent>\ ?%)?
    (?: \s*/\s* (?P<whole>§) %? )?
    (?: \s* \( \s* (?: (?P<says>avg|average|mean) [\s:=]* )? (?P<second>§) \ ?%? \s* \)
      | \s* \( \s* §/§ \s* \) | \s* \(? (?:±|\+/?-) \s* § %? \)? )?
    (?: \s* (?: \( | on\ (?:the\ )? ) (?P<split>SPLIT) \b (?:\ (?:set|data))? (?! \s*[:=]?\s* § | \ \w+\s*[:=] ) \)? )?
    (?P<spoilt> (?= [a-z] | [./:-]\w | ,§ | \s*(?:->|→|=>)
                  | \ + (?:[mµun]?s|secs?|seconds?|min|minutes?|h|hours?|[kmgt]i?b|[a-z]+/s(?:ec)?|[kmb]) \b
                    (?! \s*[:=] | \ loss ) ) )?
    """.replace("SPLIT", _SPLIT)
)
_SIGN = pattern(r"""['"]? \s* (?: (?P<sign>[:=]|\b(?:is|was|of)\b:?) \s* (?P<opens>[\[(]*) ['"]? \s* | \s ) $""")
_BREAK = re.compile(
    r"""[,;|│\[\]{}<>=*#!"\t•━]|\((?![\w@ -]+\)\s*$)|\)(?!\s*$)|:(?!\d)|\s[-/]+\s|\.\s|\s\s+|'(?!s\b)"""
)
_SIGNED = re.compile(rf"[:=][\s\['\"]*(?:{SLOT}|[\w.]+\()")
_HEADING_WORD = re.compile("tra?i?n|val|test|dev|predict|best|holdout")
_COUNTER_WORD = re.compile(f"\\bep|step|\\bit(?:e?r|\\b)|update|batch|round|generation|{BAR}|{SLOT}(?:/|\\])")
_LONE_SETTING = re.compile(r"[\s-]*[\w.]+\s*[:=]\s*\S+\s*")
_OF_THE_RUN = re.compile("time|elapsed|sec|speed|mem|norm")  # and not of the split that was named last
_DETECTION = pattern(
    r"""\((A[PR])\) \s* @\[ \s* IoU= (§) (:[\d.]+)? .* area=\s*(\w+) (?: .* maxDets=\s*(§) )? \s*\] \s*=\s* (§)"""
)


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
    is_percent: bool = False
    whole: int | None = None  # of `9880/10000`
    second: int | None = None  # of `2.5 (1.5)`
    is_mean: bool = False  # its name says so
    second_is_mean: bool = False
    trust: Trust = Trust.SURE

    @property
    def is_result(self) -> bool:
        return self.name.kind in (Kind.MEASURE, Kind.PERHAPS)


@dataclass
class Plan:
    counters: Counters = field(default_factory=Counters)
    values: list[Value] = field(default_factory=list)
    split: str = ""  # of the whole line
    group: tuple[str, int] | None = None  # as in `Fold 2`
    heading: str | None = None  # what a line with no values says of those below it: a split, `best` or nothing
    is_setting: bool = False
    detection: tuple[str, int | None, str, int | None, int] | None = None  # COCO's measure, IoU, area, limit and value

    @functools.cached_property
    def is_evaluation(self) -> bool:
        """Whether all its results are of held-out data. A training's own bar often shows the last of those too."""
        splits = {split_of(value.name.short) for value in self.values if value.is_result}
        is_said_by_names = bool(splits) and "train" not in splits and not self.counters.is_bar
        return "" not in splits and (self.split not in ("", "train") or is_said_by_names)


@functools.lru_cache(2048)
def plan_for(texts: tuple[str, ...], goal: str) -> Plan:
    shape = shape_of(texts)
    if not (_may_matter(shape.lower(), has_numbers=len(texts) > 1) or (goal and goal in shape.lower())):
        return Plan(is_setting=bool(_LONE_SETTING.fullmatch(shape)))
    if _TROUBLE.search(shape):
        return Plan()
    if match := _DETECTION.search(shape):
        overlap = None if match[3] else index_of(match[2])
        return Plan(detection=(match[1].lower(), overlap, match[4], index_of(match[5]), ord(match[6]) - FIRST_SLOT))
    shape = _WRAPPED.sub(r"\1", _LOG_PREFIX.sub("", shape))
    if _ECHO.search(shape):
        return Plan(is_setting=True)
    shape, is_cut = _BANNER.subn(" | ", re.sub(r"(?i)\b(avg|val|acc)\.(?= \w|:)", r"\1", shape), count=1)
    counters, shape = take_counters(shape)
    plan, shape = Plan(counters), _NO_VALUES.sub(lambda match: "" if match[0][-1] == " " else " | ", shape)
    if match := _GROUP.search(shape):
        plan.group, shape = (match[1].lower(), ord(match[2]) - FIRST_SLOT), shape.replace(match[0], " | ")
    shape, settings = _without_text_pairs(shape)
    is_plain = _find_values(shape, plan)
    for value in plan.values:
        if value.name.short == goal:
            value.name = value.name._replace(kind=Kind.MEASURE)
    _judge(plan, settings, is_plain=is_plain)
    if not plan.values:
        words = words_in(shape)
        plan.split = plan.split or split_named(words)
        if not is_filler(words) and not counters.is_bar:
            plan.counters = Counters(epoch=counters.epoch if re.search(r"(?i)\b(start|begin)", shape) else None)
        if len(words) <= 6 and not plan.is_setting and not is_cut:
            plan.heading = _heading(shape, words, plan)
    return plan


def _may_matter(shape: str, *, has_numbers: bool) -> bool:
    """Most lines of a log that is not about training are turned away here, at little cost."""
    if not has_numbers:
        return len(shape) < 200 and bool(_HEADING_WORD.search(shape))
    return bool(_SIGNED.search(shape)) or mentions_a_measure(shape) or bool(_COUNTER_WORD.search(shape))


def _heading(shape: str, words: list[str], plan: Plan) -> str | None:
    if re.search(r"(?i)\bbest (iteration|epoch|model|results?|scores?|metrics)\b.*:\s*$", shape):
        return "best"
    if re.search(SLOT, shape) and not plan.counters.is_bar:
        return None  # as in `Test samples: 200`
    return "" if plan.split == "train" or (not plan.split and split_of(" ".join(words))) else plan.split or None


def _without_text_pairs(shape: str) -> tuple[str, int]:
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


def _find_values(shape: str, plan: Plan) -> bool:
    """Returns whether the line holds nothing but names and numbers."""
    split = topic = subject = ""
    is_plain, is_best, end = True, False, 0
    for match in _VALUE.finditer(shape):
        before, end = shape[end : match.start()], match.end()
        sign = _SIGN.search(before, max(0, len(before) - 20))
        *headings, label = map(words_in, _BREAK.split(before[: sign.start()] if sign else before + "|"))
        for words in headings:
            if named := split_named(words):
                split = named
                plan.split = plan.split or (named if not plan.values else "")
            elif words == ["EMA"] and split:
                plan.split = split = split + "_ema"
            if (found := name_of(words, has_sign=False)) and found.kind is Kind.MEASURE:
                topic = found.short
            elif not plan.values and _is_a_subject(words, before):
                subject = words[0].lower() + "_"
            is_best = is_best or "best" in map(str.lower, words)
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
            own_split = plan.split
        short, full = (
            in_split(own_split, "best_" * (is_best and "best" not in each) + each)
            for each in (name.short, subject + name.full)
        )
        is_plain = is_plain and not name.is_prose
        plan.values.append(
            Value(
                name._replace(short=short, full=full),
                ord(match["value"]) - FIRST_SLOT,
                has_sign=sign["sign"] in (":", "="),
                is_percent=bool(match["percent"]),
                whole=index_of(match["whole"]),
                second=index_of(match["second"]),
                is_mean=bool(re.search("(?i)avg|average|mean", " ".join(label))),
                second_is_mean=bool(match["says"]) or "averaged" in shape.lower(),
            )
        )
    return is_plain and is_filler(words_in(shape[end:]))


def _is_a_subject(words: list[str], text: str) -> bool:
    """As a class is in `cat: recall 0.9`. Its results are not those of the whole."""
    return len(words) == 1 and not is_filler(words) and bool(re.search(rf"{re.escape(words[0])}\s*:\s*\w", text))


def _judge(plan: Plan, settings: int, *, is_plain: bool) -> None:
    """Say how far each value is to be believed, by the company that it keeps, and leave out the rest."""
    kinds = [value.name.kind for value in plan.values]
    settings += kinds.count(Kind.SETTING)
    is_timed = not plan.counters.is_empty and (Kind.MEASURE in kinds or settings < 3)
    is_progress = is_timed or (Kind.MEASURE in kinds and not settings)
    plan.is_setting = (
        not is_timed and Kind.MEASURE not in kinds and bool(settings or Kind.RATE in kinds or Kind.NOISE in kinds)
    )
    names = [value.name.full for value in plan.values]
    shorts = [value.name.short for value in plan.values]
    kept = []
    for value in plan.values:
        name = value.name
        if name.kind is Kind.NOISE or (settings > 5 and not is_timed) or names.count(name.full) > 1:
            continue
        needs_no_sign = name.kind is Kind.MEASURE or (name.kind is Kind.PERHAPS and is_plain)
        if not (value.has_sign or needs_no_sign or (is_progress and not name.is_prose)):
            continue
        if name.kind is Kind.MEASURE or (is_progress and name.kind is not Kind.SETTING and not name.is_prose):
            value.trust = Trust.SURE
        elif (name.kind is Kind.PERHAPS and not settings) or (name.kind is Kind.OTHER and is_plain and settings < 2):
            value.trust = Trust.FOR_NOW
        else:
            value.trust = Trust.IF_IT_MOVES
        if shorts.count(name.short) > 1:
            value.name = name._replace(short=name.full)
        kept.append(value)
    plan.values = kept
    if plan.is_setting and settings > 2:
        plan.counters = Counters()
