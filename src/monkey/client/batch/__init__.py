"""Turns a Slurm batch script into a command and the options of `monkey run`.

Every submit asks `expand` whether its command runs such a script, so the rest is imported only if it may. A script
that Monkey cannot honour raises UsageError, which names the option and what to use instead.
"""

import contextlib
import os
import re

from monkey.client.batch.expanded import Expanded
from monkey.spec.job.options import RunOptions

_SHELLS = ("bash", "sh", "zsh", "dash", "ksh", "csh", "tcsh")
_HEAD = 1 << 16


def expand(command: list[str], options: RunOptions) -> Expanded:
    words = _words_of(command[0]) if len(command) == 1 else command
    is_sbatch = bool(words) and os.path.basename(words[0]) == "sbatch"
    place = None if is_sbatch else _place_of_script(words)
    if not is_sbatch and (place is None or not _has_directives(words[place])):
        return Expanded(command, options, notes=_passed_over(command))
    from monkey.client.batch import script

    return script.of_sbatch(words[1:], options) if place is None else script.of_command(words, place, options)


def _passed_over(command: list[str]) -> tuple[str, ...]:
    """A note, if a batch script is only a part of the command."""
    named = re.findall(r"(?:\b(?:sh|bash|sbatch) +|(?<![\w./])(?=\./))([\w./-]+)", " ".join(command))
    return tuple(
        f"The #SBATCH lines of {path} are not used, since it is part of a longer command. "
        f"`monkey run sbatch {path}` uses them, and --env sets variables."
        for path in dict.fromkeys(named[:10])
        if not path.endswith(".py") and _has_directives(path)
    )


def _words_of(line: str) -> list[str]:
    """The words of a shell line that is one plain command, and none of any other."""
    import shlex

    with contextlib.suppress(ValueError):
        if not re.search(r"[$`;&|<>()*?~#\n]", re.sub(r"""'[^']*'|"[^"$`]*\"""", "", line)):
            return shlex.split(line)
    return []


def _place_of_script(words: list[str]) -> int | None:
    if not words or os.path.basename(words[0]) not in _SHELLS:
        return 0 if words else None
    for place, word in enumerate(words[1:], 1):
        if re.fullmatch(r"-[a-z]*[cs][a-z]*", word):
            break
        if word[:1] not in ("-", "+") and not re.fullmatch(r"[-+][a-z]*[oO]", words[place - 1]):
            return place
    return None


def _has_directives(path: str) -> bool:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            from monkey.client.batch.directives import directive_lines

            with open(path, "rb") as file:
                return bool(directive_lines(file.read(_HEAD).decode("utf-8-sig", "replace")))
    return False
