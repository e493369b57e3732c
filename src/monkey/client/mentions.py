"""The paths of a project that a command names."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence

_SEPARATORS = re.compile(r"""(>+|[\s=,:;|&<()'"\[\]`]+)""")
_FOR_WRITING = re.compile(
    r">+|-o|tee|mkdir|(?:-*|[\w.+-]*[-_.])(?:out|outdir|outfile|output|save|log|logdir|logging|results?|dest)"
    r"(?:[-_.]?(?:dir|path|file|folder|root|to))?",
    re.IGNORECASE,
)
_LONGEST = 1024


def mentioned(root: str, workdir: str, commands: Iterable[Sequence[str]]) -> dict[str, bool]:
    """Each path from the root, and whether the command seems to write to it, as after `--out` or `>`."""
    here = os.path.join(root, workdir)
    found: dict[str, bool] = {}
    for word, is_written in dict.fromkeys(each for command in commands for each in _words(command)):
        for full in _paths(here, word.removesuffix("/*"), is_written):
            path = os.path.relpath(full, root)
            found[path] = found.get(path, True) and is_written
    found.pop(".", None)
    return found


def _words(command: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """An argument counts whole and in pieces, since it may be a path with a space in it, or a shell line."""
    before = ""
    for argument in command:
        if " " in argument or "[" in argument:
            option, _, value = argument.rpartition("=")
            yield value, bool(_FOR_WRITING.fullmatch(option or before))
        quoted = {text.split()[0]: text for text in re.findall(r"""["'](\S[^"']* [^"']*)["']""", argument)}
        for piece in _SEPARATORS.split(argument):
            if piece and (piece[0] == ">" or not _SEPARATORS.fullmatch(piece)):
                for word in (piece, quoted.get(piece) or ""):
                    yield word.lstrip("@"), bool(_FOR_WRITING.fullmatch(before))
                before = piece


def _paths(here: str, word: str, is_written: bool) -> list[str]:
    if not word or len(word) > _LONGEST or word[0] in "/~-*$" or "**" in word:
        return []
    if re.search(r"[*?]", word):
        return [os.path.join(here, each) for each in glob.glob(word, root_dir=here)]
    full = os.path.normpath(os.path.join(here, word))
    if os.path.exists(full):
        return [full]
    parent = os.path.dirname(full)
    return [f"{parent}/"] if is_written and "/" in word and os.path.isdir(parent) else []
