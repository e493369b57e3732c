"""Tells from its words whether an option or a folder is for a job's results. The client and the runner must agree."""
# ruff: noqa: SIM905

from __future__ import annotations

_FOR_WRITING = {">", ">>", "o", "tee", "mkdir", "out", "output", "save", "log", "logging", "dest"}
_PLACES = ("dir", "path", "file", "folder", "root", "to")
_OUTPUT_WORDS = set("out output run log result checkpoint ckpt figure fig plot artifact tmp".split())
_OUTPUT_NAMES = set("wandb mlruns mlartifacts multirun tensorboard tb save saves saved saved_model".split())
_OUTPUT_NAMES |= set("saved_models temp work_dirs exp exps experiments catboost_info snapshots".split())
_INPUT_WORDS = set("data dataset input conf config cfg pretrained".split())
_TABLE_WORDS = set("result metric score log summary leaderboard history".split())
_WORD_BREAKS = str.maketrans(dict.fromkeys("-_.0123456789", " "))


def is_for_writing(option: str) -> bool:
    """Such as `--out`, `--save-to`, `trainer.log_dir` and `--outfile`."""
    name = option.lower().replace("-", "_").replace(".", "_")
    name = next((name[: -len(place)] for place in _PLACES if name.endswith(place)), name)
    return name.rstrip("_").rpartition("_")[2] in _FOR_WRITING and not option.endswith((".log", ".out"))


def is_for_outputs(folder_name: str) -> bool:
    words = words_in(folder_name)
    return folder_name.lower() in _OUTPUT_NAMES or bool(words & _OUTPUT_WORDS and not words & _INPUT_WORDS)


def is_table_of_results(file_name: str) -> bool:
    words = words_in(file_name)
    is_table = file_name.endswith((".csv", ".tsv", ".json", ".jsonl", ".txt"))
    return is_table and bool(words & _TABLE_WORDS) and not words & _INPUT_WORDS


def words_in(name: str) -> set[str]:
    return {word[:-1] if word.endswith("s") else word for word in name.lower().translate(_WORD_BREAKS).split()}
