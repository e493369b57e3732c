"""The paths, in a project and beside it, that a command names."""

import contextlib
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence

from monkey.agent.folder.output_names import is_for_writing
from monkey.client.project.ignored import is_dataset

_SEPARATORS = str.maketrans(dict.fromkeys("=,:;|&<()'\"[]`", " "))
_LONGEST = 1024


def mentioned(root: str, workdir: str, commands: Iterable[Sequence[str]]) -> dict[str, bool]:
    """Each path from the root, and whether the command seems only to write to it, as after `--out` or `>`.

    For a path to write that does not exist yet, that is its folder.
    """
    here = os.path.join(root, workdir)
    found: dict[str, bool] = {}
    for word, is_written in dict.fromkeys(each for command in commands for each in _words(command)):
        word = word.removesuffix("/*")
        for full in _input_at(root, word, is_written) if word[:1] == "/" else _paths(here, word, is_written):
            path = os.path.relpath(full, root)
            found[path] = found.get(path, True) and is_written
    found.pop(".", None)
    return found


def _words(command: Sequence[str], *, are_lines: bool = True) -> Iterator[tuple[str, bool]]:
    """An argument may be a shell line, a path with any character in it, or options with paths among them."""
    before = ""
    for argument in command:
        is_written = is_for_writing(before)
        if are_lines and any(sign in argument for sign in " >;|\n"):
            yield from _words(_split(argument), are_lines=False)
        elif argument[:1] == "-" or "=" in argument:
            is_written = is_for_writing(argument.partition("=")[0]) or (is_written and argument[:1] != "-")
        pieces = argument.translate(_SEPARATORS).split() if " " not in argument or not are_lines else []
        value = argument.partition("=")[2].replace("\\=", "=").strip("'\"")
        for word in (argument, value, *pieces):
            yield from ((each.lstrip("@"), is_written) for each in _expanded(word))
        before = "" if "=" in argument else argument


def _split(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with contextlib.suppress(ValueError):
        return list(lexer)
    return line.split()


def _expanded(word: str) -> list[str]:
    """As the shell does with one `{a,b}`."""
    start, _, rest = word.partition("{")
    choices, _, end = rest.partition("}")
    return [start + choice + end for choice in choices.split(",")] if "," in choices else [word]


def _input_at(root: str, full: str, is_written: bool) -> list[str]:
    """A full path into the project counts unless it is large, since it is also how users reach data in place."""
    if is_written or len(full) > _LONGEST or "\0" in full or not os.path.exists(full):
        return []
    found = [each for each in (os.path.normpath(full), os.path.realpath(full)) if each.startswith(f"{root}/")]
    return [each for each in found[:1] if not is_dataset(each)]


def _paths(here: str, word: str, is_written: bool) -> list[str]:
    if not word or len(word) > _LONGEST or word[0] in "~-*$" or "**" in word:
        return []
    if "*" in word or "?" in word:
        import glob

        return [os.path.join(here, each) for each in glob.glob(word, root_dir=here)]
    full = os.path.normpath(os.path.join(here, word))
    if os.path.exists(full):
        return [full]
    parent = os.path.dirname(full)
    return [parent] if is_written and "/" in word and os.path.isdir(parent) else []
