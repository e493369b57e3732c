"""Finds the saved model that an attempt should go on from, and adds it to the command."""

from __future__ import annotations

import fnmatch
import os
import re
import shlex
from typing import Mapping

from . import names

PLACE = "{resume}"  # where in a command the words go
_NEVER_ALONE = re.compile(r"optim|sched|scaler|rng|training_args", re.IGNORECASE)
_OF_A_MODEL = "model|weights|checkpoint|ckpt|snapshot|state|last|latest|best|epoch|step|iter"
_OF_DATA = re.compile(r"(?<![a-z])(data|dataset|cache|processed|pred|embed|feature|logit|sample|token)", re.IGNORECASE)
_ONE_SAVE_NS = 2_000_000_000


def newest(times: Mapping[str, int], pattern: str | None = None) -> str | None:
    """Given each file's time of change. The answer may be a folder."""
    found: dict[str, int] = {}
    for path, time in times.items():
        if match := _matching(path, pattern) if pattern else _usual(path):
            found[match] = max(time, found.get(match, 0))
    if not pattern and found:
        # What lies beside `checkpoint-N` folders is an export, from which no trainer can go on.
        parents = {os.path.dirname(path) for path in found if path not in times}
        found = {path: at for path, at in found.items() if not (path in times and os.path.dirname(path) in parents)}
        found = {path: at for path, at in found.items() if _is_named(path, _OF_A_MODEL)} or found
        found = {path: at for path, at in found.items() if not _is_named(path, "best")} or found
        latest = max(found.values())
        last = [path for path, at in found.items() if _is_named(path, "last|latest") and latest - at < _ONE_SAVE_NS]
        found = {path: found[path] for path in last} or found
    return max(found, key=lambda path: (found[path], names.naturally(path)), default=None)


def _is_named(path: str, words: str) -> bool:
    return bool(re.search(words, os.path.basename(path).lower()))


def _usual(path: str) -> str | None:
    if not names.is_model(path):
        return None
    folder = names.step_folder(path)
    if path.endswith(".distcp"):
        return os.path.dirname(path) or "."
    if folder and not os.path.basename(folder).isdigit():  # a bare number may as well be a seed
        return folder
    is_data = _OF_DATA.search("/".join(path.split("/")[-2:])) and not _is_named(path, _OF_A_MODEL)
    return None if is_data or _NEVER_ALONE.search(os.path.basename(path)) else path


def _matching(path: str, pattern: str) -> str | None:
    """The file or the folder above it that matches. A pattern without a slash matches a name at any depth."""
    pattern, parts = os.path.normpath(pattern), path.split("/")
    for depth in range(1, len(parts) + 1):
        found = "/".join(parts[:depth])
        forms = (pattern, pattern.replace("**/", ""))
        if any(fnmatch.fnmatchcase(found if "/" in pattern else parts[depth - 1], form) for form in forms):
            return found
    return None


def resumed_command(command: list[str], words: list[str], model: str | None) -> list[str]:
    """With the words at their place, or at the end. With no `model` they are left out."""
    added = [_filled(word, model) for word in words] if model else []
    if not any(PLACE in word for word in command):
        return [*command, *added]
    pieces = (added if word == PLACE else [word.replace(PLACE, shlex.join(added))] for word in command)
    return [word for piece in pieces for word in piece]


def _filled(word: str, model: str) -> str:
    is_override = re.fullmatch(r"\+{0,2}[\w.]+=\{checkpoint\}", word)  # Hydra's, which takes `=` only within quotes
    return word.replace("{checkpoint}", f"'{model}'" if is_override and re.search(r"[=,\s]", model) else model)
