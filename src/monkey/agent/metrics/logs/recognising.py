"""Tells a log of metrics from the datasets, predictions and other tables that a job may write."""

from __future__ import annotations

import os
import re

from ..names import SPLITS, Kind, kind_of, split_of, word_set, words_of
from .records import columns_of, is_text

_LOG_WORDS = word_set("""
    log logs metrics metric results result history progress summary scalars stats scores curve curves losses loss
""")
_DATA_WORDS = word_set("""
    pred preds prediction predictions sample samples submission generations completions transitions trajectories
    rollouts replay features labels annotations
""")
_DATA_FOLDERS = word_set("data dataset datasets")
# A record with one of these is about one example.
_OF_AN_EXAMPLE = word_set("""
    id idx uid doc_id sample sample_id example example_id question_id task_id user_id image_id text prompt question
    answer label labels target prediction pred y_true y_pred completion response input output sentence content messages
    image filename file obs observation action problem_id query_id qid item_id img_id case case_id patient patient_id
    subject_id image_name file_name
""")
# So is one that has words under a name such as `response_text`. A `response_length` is a metric.
_OF_A_TEXT = word_set("""
    text prompt question answer instruction chosen rejected query completion response sentence caption problem solution
    transcript hypothesis reference smiles
""")
_OF_A_HISTORY = word_set("log logs history progress scalars curve curves losses loss")


def may_be_a_log(path: str) -> bool:
    """By its name alone."""
    stem, suffix = os.path.splitext(os.path.basename(path).lower())
    if suffix not in (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".txt", ".log"):
        return False
    words = set(words_of(stem))
    if words & _DATA_WORDS or (
        _DATA_FOLDERS.intersection([*path.lower().split("/"), *words]) and not words & _LOG_WORDS
    ):
        return False
    return suffix not in (".json", ".txt") or bool(words & _LOG_WORDS) or bool(re.fullmatch(r"\d{8}_\d{6}", stem))


def is_named_as_a_log(path: str) -> bool:
    return not _LOG_WORDS.isdisjoint(words_of(os.path.basename(path)))


def split_of_file(path: str) -> str:
    """`val.csv` and `val/log.csv` are of that split. A `train_log.csv` may as well be of the whole training."""
    folder, name = os.path.split(path)
    words = [*words_of(name), os.path.basename(folder).lower()]
    splits = {SPLITS[word] for word in words if word in SPLITS}
    return (
        splits.pop() if len(splits) == 1 and "train" not in splits and set(words[:-2]) <= {*SPLITS, *_LOG_WORDS} else ""
    )


def may_have_many_rows(path: str, record: dict[str, object]) -> bool:
    """Rows that count no steps may each be of an example, a class or a model, unless the names are a training's."""
    return (
        columns_of(tuple(record)).is_counted
        or not _OF_A_HISTORY.isdisjoint(words_of(os.path.basename(path)))
        or ("metrics" in os.path.basename(path) and any("loss" in key.lower() or split_of(key) for key in record))
        or len({split_of(key) for key in record if "loss" in key.lower()}) > 1
    )


def is_of_metrics(record: dict[str, object], *, is_named_so: bool) -> bool:
    """A log counts its steps, or else is named as a log and holds results alone."""
    columns = columns_of(tuple(record))
    if any(key.lower() in _OF_AN_EXAMPLE for key in record):
        return False
    if any(is_text(value) and not _OF_A_TEXT.isdisjoint(words_of(key)) for key, value in record.items()):
        return False
    names = [str(record[columns.name])] if columns.name else [key for key in columns.values if key != columns.epoch]
    kinds = {kind_of(name) for name in names}
    if columns.is_counted:
        return bool(names) and (is_named_so or Kind.MEASURE in kinds)
    has_text = any(is_text(record.get(key)) for key in (*names, "") if key != columns.split)
    is_a_comparison = has_text or columns.runs or kinds & {Kind.SETTING, Kind.RATE, Kind.NOISE}
    return is_named_so and Kind.MEASURE in kinds and not is_a_comparison
