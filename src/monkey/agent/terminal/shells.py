"""How an interactive shell is told from a shell that runs a script."""

from __future__ import annotations

import os

from .. import processes
from ..processes import Process

NAMES = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"})


def starts_one(words: list[str]) -> bool:
    """Whether this command is an interactive shell."""
    if not words or os.path.basename(words[0]).lstrip("-") not in NAMES:
        return False
    return words[-1] == "-i" or all(word.startswith("-") for word in words[1:])


def among(family: list[Process]) -> list[Process]:
    return [each for each in family if each.name.lstrip("-") in NAMES and starts_one(processes.words_of(each))]


def have_a_command(family: list[Process]) -> bool:
    """Whether one has started anything but further shells. One with `-c` only stands between it and the runner."""
    own = {each.pid for each in among(family) if "-c" not in processes.words_of(each)}
    return processes.with_descendants(own, family) != own


def at_their_prompts(family: list[Process]) -> list[Process]:
    """Those that have nothing left running."""
    parents = {each.parent for each in family}
    return among([each for each in family if each.pid not in parents])
