"""The paths of a project that a command names."""

import os
from collections.abc import Iterable, Iterator, Sequence

_SEPARATORS = str.maketrans(dict.fromkeys("=,:;|&<()'\"[]`", " ") | {">": " > "})
_FOR_WRITING = {">", "o", "tee", "mkdir", "out", "output", "save", "log", "logging", "result", "results", "dest"}
_PLACES = ("dir", "path", "file", "folder", "root", "to")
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
            yield value, _is_for_writing(option or before)
        quoted = {text.split()[0]: text for text in argument.replace('"', "'").split("'")[1::2] if text.strip()}
        for piece in argument.translate(_SEPARATORS).split():
            for word in (piece, quoted.get(piece, "")):
                yield word.lstrip("@"), _is_for_writing(before)
            before = piece


def _is_for_writing(option: str) -> bool:
    """Such as `--out`, `--save-to`, `trainer.log_dir` and `--outfile`."""
    name = option.lower().replace("-", "_").replace(".", "_")
    name = next((name.removesuffix(place) for place in _PLACES if name.endswith(place)), name)
    return name.rstrip("_").rpartition("_")[2] in _FOR_WRITING and not option.endswith((".log", ".out"))


def _paths(here: str, word: str, is_written: bool) -> list[str]:
    if not word or len(word) > _LONGEST or word[0] in "/~-*$" or "**" in word:
        return []
    if "*" in word or "?" in word:
        import glob

        return [os.path.join(here, each) for each in glob.glob(word, root_dir=here)]
    full = os.path.normpath(os.path.join(here, word))
    if os.path.exists(full):
        return [full]
    parent = os.path.dirname(full)
    return [f"{parent}/"] if is_written and "/" in word and os.path.isdir(parent) else []
