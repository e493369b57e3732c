"""What to take from every printed line of one shape, as far as the shape alone can tell."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field

from ..names import Kind, mentions_a_measure, split_of
from . import wording
from .counters import Counters, take_counters
from .detection import Detection, detection_in
from .labels import is_filler, split_named, words_in
from .pairs import Trust, Value, find_values
from .shapes import BAR, FIRST_SLOT, SLOT, index_of, pattern, shape_of

_TROUBLE = re.compile(r"\w(Error|Exception|Warning)\b|\b(WARN|WARNING|ERROR)\b|^\s*File \"|^\++ |^wandb: ")
_GROUP = pattern(
    r"(?<![\w/@.-]) (fold|class|client|task|layer|seed|trial|run) (?:\ |\ ?[:=\#]\ ?) (§) (?:/§)? (?![\w%])"
)
_SAMPLE = pattern(r"^\W* (?:prompt|sample|generated|generation|question|answer|response|input|text) :(?:\ [a-z']+){3}")
_KIND = "model|dataset|method|algorithm|classifier|task|env"
_SUBJECT = pattern(
    rf"(?<![\w/.-]) (?:{_KIND}) (?: = | :\ ) ['\"]? ([a-z][\w.-]*) ['\"]? (?= [\s,|;] | $ ) (?! \s*[:=]? \s*§ )"
)
_TAG = pattern(r"\[ ([a-z][\w-]*) \] (?= [\w\ ]+ [:=]? \s* § )")
_SECTION = pattern(
    rf"""[\s=*\#\[-]* (?: (?: (?:starting|running|training)\ )?
                          (?P<word>fold|seed|trial|run) \ ?[:=\#]?\ ?(?P<number>§) (?: (?:/|\ of\ ) § )?
                        | (?: (?:{_KIND}) : | (?:results|evaluating)\ (?:for|on) )
                          \ (?P<name> [a-z][\w-]* (?:\ [a-z]\w*)? )
                      ) [\s=*\#\]:.-]*"""
)
_SECTION_WORD = re.compile(f"fold|seed|trial|run|results|evaluating|{_KIND}")
_SIGNED = re.compile(rf"[:=][\s\['\"]*(?:{SLOT}|[\w.]+\()")
_HEADING_WORD = re.compile("tra?i?n|val|test|dev|predict|best|holdout")
_COUNTER_WORD = re.compile(f"\\bep|step|\\bit(?:e?r|\\b)|update|batch|round|generation|{BAR}|{SLOT}(?:/|\\])")
_LONE_SETTING = re.compile(r"[\s-]*[\w.]+\s*[:=]\s*\S+\s*")


@dataclass
class Plan:
    counters: Counters = field(default_factory=Counters)
    values: list[Value] = field(default_factory=list)
    split: str = ""  # of the whole line
    group: tuple[str, int] | None = None  # as in `Fold 2`
    heading: str | None = None  # what a line with no values says of those below it: a split, `best` or nothing
    subject: str = ""  # as in `dataset=mnli` or `[mnli]`
    section: tuple[str, int | None] | None = None  # the fold or model that the lines below are about
    is_setting: bool = False
    detection: Detection | None = None

    @functools.cached_property
    def is_evaluation(self) -> bool:
        """Whether all its results are of held-out data. A training's own bar often shows the last of those too."""
        splits = {split_of(value.name.short) for value in self.values if value.is_result}
        is_said_by_names = bool(splits) and "train" not in splits and not self.counters.is_bar
        return "" not in splits and (self.split not in ("", "train") or is_said_by_names)


@functools.lru_cache(2048)
def plan_for(texts: tuple[str, ...], goal: str) -> Plan:
    shape = shape_of(texts)
    plan = _plan(shape, texts, goal)
    if (not plan.values or plan.values[0].trust is Trust.IF_IT_MOVES) and _SECTION_WORD.search(shape.lower()):
        match = _SECTION.fullmatch(wording.without_log_prefix(shape))
        if match and match["number"]:
            plan.section = match["word"].lower(), index_of(match["number"])
        elif match and not is_filler(words := words_in(match["name"])):
            plan.section = "_".join(words).lower(), None
    return plan


def _plan(shape: str, texts: tuple[str, ...], goal: str) -> Plan:
    if not (_may_matter(shape.lower(), has_numbers=len(texts) > 1) or (goal and goal in shape.lower())):
        return Plan(is_setting=bool(_LONE_SETTING.fullmatch(shape)))
    if _TROUBLE.search(shape) or _SAMPLE.search(shape):
        return Plan()
    if detection := detection_in(shape):
        return Plan(detection=detection)
    shape, is_echo, has_news = wording.without_asides(wording.plainer(shape))
    counters, shape = take_counters(shape)
    plan, shape = Plan(counters), wording.without_other_numbers(shape)
    if match := _GROUP.search(shape):
        plan.group, shape = (match[1].lower(), ord(match[2]) - FIRST_SLOT), shape.replace(match[0], " | ")
    subjects = (*_SUBJECT.findall(shape), *_TAG.findall(shape))
    plan.subject = "_".join(each for each in subjects if not is_filler([each])).lower()
    shape, settings = wording.without_text_pairs(shape)
    plan.values, plan.split, is_plain = find_values(shape, is_counted=not counters.is_empty)
    if is_echo and not any(value.name.kind is Kind.MEASURE for value in plan.values):
        return Plan(is_setting=True)
    for value in plan.values:
        if value.name.short == goal:
            value.name = value.name._replace(kind=Kind.MEASURE)
    _judge(plan, settings, is_plain=is_plain)
    if not plan.values:
        words = words_in(shape)
        plan.split = plan.split or split_named(words)
        if not is_filler(words) and not counters.is_bar:
            is_announced = re.search(r"(?i)^\W*\| |\b(start|begin)", shape)  # and not just mentioned
            plan.counters = Counters(epoch=counters.epoch if is_announced else None)
        if len(words) <= 6 and not plan.is_setting and not has_news:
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
