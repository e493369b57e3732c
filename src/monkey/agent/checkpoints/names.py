"""What a file's name suggests: that it is a saved model, or one of a numbered series."""

from __future__ import annotations

import functools
import os
import re

_MODEL = re.compile(r".*\.(pt|pth|ckpt|safetensors|keras|distcp|msgpack|nemo|pdparams|pth\.tar|data-\d+-of-\d+)")
# Datasets and results have these suffixes too, or none, so the rest of the name must tell.
_ANY_DATA = re.compile(r"[^.]*|.*\.(bin|pkl|pickle|joblib|npz|npy|h5|hdf5|tar|zip|dat)")
_MODEL_WORD = re.compile(r"model|weights|checkpoint|ckpt|optim|snapshot|(?<![a-z])(state|last|latest|best)(?![a-z])")
_STEP_FOLDER = re.compile(
    r"([a-z]+[-_])?(checkpoint|ckpt|step|epoch|iter|iteration|save|snapshot)[-_=.]?(?!20\d{6})\d+([-_.].*)?|\d+",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"((?:rank|shard|part|[tpmd]p)[-_]?\d+|\d+-of-\d+|__\d+_\d+)|\d+(?:\.\d+)?", re.IGNORECASE)
_LOG = re.compile(r".*\.(log|out|err|wandb)|.*tfevents.*", re.IGNORECASE)


def step_folder(path: str) -> str | None:
    """The folder above a file that holds one whole save, such as `out/checkpoint-500`."""
    while path := os.path.dirname(path):
        if _STEP_FOLDER.fullmatch(os.path.basename(path)):
            return path
    return None


def is_step_folder(path: str) -> bool:
    return step_folder(f"{path}/") == path


def is_model_file(path: str) -> bool:
    name = os.path.basename(path).lower()
    return bool(
        _MODEL.fullmatch(name)
        or (_ANY_DATA.fullmatch(name) and _MODEL_WORD.search(name))
        or re.fullmatch(r"(checkpoint|ckpt).*\.json", name)
    )


@functools.lru_cache(1 << 16)
def is_model(path: str) -> bool:
    """Whether it is a saved model or a part of one. Such a file is never taken for a log or a status."""
    folder = os.path.basename(step_folder(path) or "").lower()
    return is_model_file(path) or bool(re.search("checkpoint|ckpt", folder) and not is_log(path))


def is_temporary(path: str) -> bool:
    return bool(re.search(r"tmp|temp\b|\.part|incomplete", os.path.basename(path).lower()))


def is_log(path: str) -> bool:
    return bool(_LOG.fullmatch(os.path.basename(path)))


@functools.lru_cache(1 << 16)
def series(path: str) -> str:
    """The path without the numbers that change from one save to the next. A shard keeps its own."""
    numbered = step_folder(path) or path
    parent, name = os.path.split(numbered)
    return os.path.join(parent, _SERIAL.sub(lambda found: found[1] or "#", name)) + path[len(numbered) :]


def naturally(name: str) -> str:
    """Sorts `epoch-9` before `epoch-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.lower())
