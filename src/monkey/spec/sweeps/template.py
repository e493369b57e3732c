"""Putting a trial's values into a command. A value stays one piece of text, whatever is in it."""

import functools
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from monkey.common.errors import UsageError

_PLACEHOLDER = re.compile(r"(?<!\$)\{([\w.-]+)\}")
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
_HARD_TO_FOLLOW = re.compile(r"<<|`|\$'|\$\(\(|(^|[\s;&|(])#|\\$")  # here-documents, comments and the like
_SHELL_TOKEN = re.compile(r"""\\.|\$\(|['"()]""", re.DOTALL)
_RESUME = "{resume}"
_OPERATOR = re.compile(r"\|[|&]?|&&|(?<!\\)[;\n]|(?<![<>])&(?!>)|\Z")
_PREPARES = re.compile(r"|(cd|echo|export|mkdir|set|source|\.|ulimit|module|sleep|\w+ activate)( .*)?", re.DOTALL)


def names_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def replacements(point: Mapping[str, str], switches: Mapping[str, str]) -> dict[str, str | None]:
    """None is a switch that is off."""
    return {
        name: (switches[name] if value == "true" else None) if name in switches else value
        for name, value in point.items()
    }


def point_of(values: Mapping[str, str | None], switches: Mapping[str, str]) -> dict[str, str]:
    """The reverse of `replacements`."""
    return {name: str(value is not None).lower() if name in switches else value or "" for name, value in values.items()}


def fill(text: str, values: Mapping[str, str | None]) -> str:
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]) or "", text) if "{" in text else text


def fill_command(command: Sequence[str], values: Mapping[str, str | None]) -> list[str]:
    off, line = [f"{{{name}}}" for name, value in values.items() if value is None], _shell_line_in(tuple(command))
    words = [
        _PLACEHOLDER.sub(lambda match: _for_the_shell(match, values), word) if place == line else fill(word, values)
        for place, word in enumerate(command)
        if word not in off or place == line
    ]
    return words if len(words) > 1 or line == 0 else [shlex.join(words)]  # a single word is a shell line


def with_resume_place(command: Sequence[str]) -> list[str]:
    """In a shell line, the words of --resume-with follow the one command that can be the trainer."""
    place = _shell_line_in(tuple(command))
    if place is None or place >= len(command) or any(_RESUME in word for word in command):
        return list(command)
    line, ends, start, is_piped = command[place].strip(), [], 0, False
    for operator in _OPERATOR.finditer(line):
        if not _open_quote(line[: operator.start()]):
            if not (is_piped or _PREPARES.fullmatch(line[start : operator.start()].strip())):
                ends.append(operator.start())
            start, is_piped = operator.end(), operator[0] in ("|", "|&")
    head = line[: ends[0]] if ends else ""
    if len(ends) != 1 or head.count("(") != head.count(")") or head[0] in "({" or _HARD_TO_FOLLOW.search(line):
        raise UsageError(f"This shell line has several commands. Put {_RESUME} where the words of --resume-with go.")
    return [*command[:place], f"{head} {_RESUME} {line[ends[0] :]}", *command[place + 1 :]]


@functools.lru_cache(8)
def _shell_line_in(command: tuple[str, ...]) -> int | None:
    """Which word a shell will read: the only one, or that after `bash -c`."""
    if len(command) == 1:
        return 0
    shell = next((place for place, word in enumerate(command) if word.rpartition("/")[2] in _SHELLS), len(command))
    for place in range(shell + 1, len(command)):
        if re.fullmatch(r"-[a-z]*c[a-z]*", command[place]):
            return place + 1
        if command[place][:1] != "-" and not command[place - 1].endswith("o"):  # a script, whose options are its own
            break
    return None


def _for_the_shell(match: re.Match[str], values: Mapping[str, str | None]) -> str:
    value = values.get(match[1], match[0])
    if match[1] not in values or value is None or shlex.quote(value) == value:
        return value or ""
    before = match.string[: match.start()]
    if _HARD_TO_FOLLOW.search(before):
        raise UsageError(
            f"The value {value!r} cannot be quoted safely at {match[0]} in this shell line. "
            f"Pass it with --env NAME={match[0]}, and use $NAME."
        )
    quote = _open_quote(before)
    return quote + shlex.quote(value) + quote


def _open_quote(line: str) -> str:
    """The quotation mark that is open at the end of a piece of shell, if any."""
    opened = [""]
    for token in _SHELL_TOKEN.findall(line):
        inside = opened[-1]
        if inside == "'":
            if token.endswith("'"):  # a backslash escapes nothing here
                opened.pop()
        elif token == inside or (token == ")" and inside == "("):
            opened.pop()
        elif token == "$(" or (token == "(" and inside != '"'):
            opened.append("(")
        elif token in ("'", '"') and inside != '"':
            opened.append(token)
    return opened[-1].strip("(")
