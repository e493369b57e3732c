"""The parameters that a command line spells out, such as `--lr 0.1` and `lr=0.1`."""

import os
import re
import shlex
from collections.abc import Sequence

from monkey.agent.metrics.params.secrecy import is_secret
from monkey.spec.views.jobs import Params

_FLAG = re.compile(r"--?([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
_ASSIGNMENT = re.compile(r"\+{0,2}([A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
_INTERPRETER = re.compile(r"python[\d.]*|bash|sh|Rscript|julia")
_SEPARATORS = {";", "&", "&&", "||"}


def command_params(command: Sequence[str]) -> dict[str, str | bool]:
    """Values as typed; a flag with no value is True. Keys and passwords are left out."""
    params: dict[str, str | bool] = {}
    for found, _ in _parts(command):
        params.update(found)
    return {name: value for name, value in params.items() if not is_secret(name, value)}


def command_program(command: Sequence[str]) -> str:
    """What is left of it without its parameters and its interpreter, such as `train.py cifar`."""
    return " ".join(word for _, others in _parts(command) for word in others)


def _parts(command: Sequence[str]) -> list[tuple[dict[str, str | bool], list[str]]]:
    return list(map(_of_words, _simple_commands(command[0]) if len(command) == 1 else [list(command)]))


def _simple_commands(line: str) -> list[list[str]]:
    """The parts of a shell line, less what follows a pipe or a redirection."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    plumbing = False
    try:
        for word in lexer:
            if word in _SEPARATORS:
                commands.append([])
                plumbing = False
            elif word and not word.strip("|<>&()"):
                plumbing = True
                if word[0] == ">" and commands[-1][-1:] == ["2"]:
                    commands[-1].pop()
            elif not plumbing:
                commands[-1].append(word)
    except ValueError:
        return []
    return [words for words in commands if words[:1] not in (["mkdir"], ["rm"], ["cp"], ["set"], ["["], ["test"])]


def _of_words(words: list[str]) -> tuple[dict[str, str | bool], list[str]]:
    """The parameters, and the other words."""
    params: dict[str, str | bool] = {}
    others: list[str] = []
    interpreters_own = False  # `python -u -m module` says nothing of the experiment
    while words:
        word, *words = words
        flag = _FLAG.fullmatch(word)
        if interpreters_own:
            if word in ("-c", "-W", "-X"):
                words = words[1:]
            interpreters_own = flag is not None and word != "-c"
            others += [] if flag else [word]
        elif flag and flag[2] is not None:
            params[flag[1]] = flag[2]
        elif flag:
            values: list[str] = []
            while words and _is_value(words[0], first=not values):
                values.append(words.pop(0))
            params[flag[1]] = " ".join(values) if values else True
        elif assignment := _ASSIGNMENT.fullmatch(word):
            params[assignment[1]] = assignment[2]
        else:
            interpreters_own = bool(_INTERPRETER.fullmatch(os.path.basename(word)))
            others += [] if interpreters_own else [word]
    return params, others


def _is_value(word: str, *, first: bool) -> bool:
    """A flag's first value is anything that is no flag; further ones must be numbers, as in `--sizes 64 32`."""
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", word, re.IGNORECASE):
        return True
    return first and not (word.startswith("-") or _ASSIGNMENT.fullmatch(word) or word.endswith(".py"))


def merged(params: Params, more: Params) -> Params:
    """`--learning-rate` and argparse's `learning_rate` are one parameter, and it keeps the form it was typed in."""
    typed = {name.replace("-", "_") for name, value in params.items() if isinstance(value, str | bool)}
    return {**params, **{name: value for name, value in more.items() if name.replace("-", "_") not in typed}}
