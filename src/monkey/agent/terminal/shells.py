"""Interactive shells: how one is started in a job, and how one is told from a shell that runs a script."""

from __future__ import annotations

import os
import shlex

from .. import files, processes
from ..processes import Process
from ..site.member import Member

NAMES = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"})

_START = 'command -v bash > /dev/null && exec bash --rcfile "$0" "$1"; exec sh "$1"'
# The user's own file brings aliases and functions. It may also activate an environment, which must not hide the job's.
_START_UP = r"""_monkey_variables=$(export -p)
if [ -r ~/.bashrc ]; then . ~/.bashrc; fi
_monkey_path=$PATH
unset CONDA_PREFIX CONDA_DEFAULT_ENV CONDA_PROMPT_MODIFIER CONDA_SHLVL VIRTUAL_ENV
eval "$_monkey_variables" 2> /dev/null
[ "$PATH" = "$_monkey_path" ] || PATH=$PATH:$_monkey_path
builtin cd "$PWD"
unset _monkey_variables _monkey_path
PS1=%s' \h:\W\$ '
"""


def interactive(member: Member) -> list[str]:
    """The words that start one with the job's variables: bash if there is one, in a container too."""
    text = _START_UP % shlex.quote(f"({member.order.job[-3:]})")
    files.write_atomically(path := f"{member.control}/bashrc", text.encode(), durable=False)
    return ["sh", "-c", _START, path, "-i"]


def starts_one(words: list[str]) -> bool:
    """Whether this command is an interactive shell."""
    if not words or os.path.basename(words[0]).lstrip("-") not in NAMES:
        return False
    return words[-1] == "-i" or all(word.startswith("-") for word in words[1:])


def among(family: list[Process]) -> list[Process]:
    return [each for each in family if each.name.lstrip("-") in NAMES and starts_one(processes.words_of(each))]


def at_their_prompts(family: list[Process]) -> list[Process]:
    """Those that have nothing left running."""
    parents = {each.parent for each in family}
    return among([each for each in family if each.pid not in parents])
