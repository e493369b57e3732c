"""Putting a trial's values into a command. A value stays one piece of text, whatever is in it."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from monkey._errors import UsageError

_PLACEHOLDER = re.compile(r"(?<!\$)\{([\w.-]+)\}")
_SHELL_TOKEN = re.compile(r"""\\.|\$\(|['"()]""", re.DOTALL)


def names_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def replacements(point: Mapping[str, str], switches: Mapping[str, str]) -> dict[str, str | None]:
    """None is a switch that is off."""
    return {
        name: (switches[name] if value == "true" else None) if name in switches else value
        for name, value in point.items()
    }


def fill(text: str, values: Mapping[str, str | None]) -> str:
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]) or "", text) if "{" in text else text


def fill_command(command: Sequence[str], values: Mapping[str, str | None]) -> list[str]:
    if len(command) == 1:
        return [_PLACEHOLDER.sub(lambda match: _for_the_shell(match, values), command[0])]
    off = [f"{{{name}}}" for name, value in values.items() if value is None]
    words = [fill(word, values) for word in command if word not in off]
    return words if len(words) > 1 else [shlex.join(words)]  # a single word is a shell line


def _for_the_shell(match: re.Match[str], values: Mapping[str, str | None]) -> str:
    value = values.get(match[1], match[0])
    if match[1] not in values or value is None or shlex.quote(value) == value:
        return value or ""
    before = match.string[: match.start()]
    if "<<" in before or "`" in before or "$'" in before or before.endswith("\\"):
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
