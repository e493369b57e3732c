"""A value in a YAML file, which knows its line and so can say what is wrong with it."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from monkey.common.errors import UsageError

T = TypeVar("T")
Reader = Callable[["Value"], Any]

_TAG = "tag:yaml.org,2002:"


class Value:
    """One node of a user's YAML file. Readers take it apart, and each mistake raises UsageError with its line."""

    def __init__(self, node: Node, file: str, line: int, label: str) -> None:
        self.node = node
        self.file = file
        self.line = line
        self.label = label  # what a message calls it
        if not str(node.tag).startswith(_TAG):
            raise self.error(f"YAML reads {str(node.tag)!r} as a tag; put text that starts with ! in quotes")

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.file}:{self.line}: {message}")

    @property
    def is_empty(self) -> bool:
        return self._is("null")

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, SequenceNode)

    def text(self) -> str:
        """A scalar as it was typed, whatever YAML would make of it."""
        if self.is_list:
            raise self.error(f"{self.label} takes one value, not a list; if this is text, put it in quotes")
        if self.is_mapping:
            raise self.error(f"{self.label} takes text, not `key: value`; check the indentation, or put it in quotes")
        text: str = self.node.value
        if text.isprintable():
            return text
        # JSON writes a character past U+FFFF as two escapes.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        if re.search("[\0\ud800-\udfff]", text):
            raise self.error(f"{self.label} holds an escape that is not a character; remove it, or use single quotes")
        return text

    def parse(self, parser: Callable[[str], T]) -> T:
        try:
            return parser(self.text())
        except ValueError as error:
            raise self.error(f"{self.label}: {error}") from None
        except OverflowError:
            raise self.error(f"{self.label} is too large; write a smaller number") from None

    def items(self) -> list["Value"]:
        """The entries of a list, less empty ones. A lone value is a list of one."""
        if not self.is_list:
            return [] if self.is_empty else [self]
        items = (Value(node, self.file, node.start_mark.line + 1, self.label) for node in self.node.value)
        return [item for item in items if not item.is_empty]

    def pairs(self) -> dict[str, "Value"]:
        """The entries of a mapping, empty ones too, with `<<` merged in."""
        if self.is_empty:
            return {}
        if not self.is_mapping:
            raise self.error(f"{self.label} must hold `key: value` pairs; put a colon and a space after each key")
        merged: dict[str, Value] = {}
        own: dict[str, Value] = {}
        for key_node, node in self.node.value:
            key = Value(key_node, self.file, key_node.start_mark.line + 1, "a key")
            name = key.text()
            value = Value(node, self.file, key.line, f"`{name}`")
            if key._is("merge"):
                for source in value.items():
                    merged = source.pairs() | merged
            elif name in own:
                raise key.error(f"`{name}` is given twice, first on line {own[name].line}; keep one")
            else:
                own[name] = value
        return merged | own

    def fields(self, readers: Mapping[str, Reader], others: Reader | None = None) -> dict[str, Any]:
        """A mapping with each key read by its reader, and empty values left out. Without `others`, no other key."""
        fields = {}
        for key, value in self.pairs().items():
            if reader := readers.get(key, others):
                if not value.is_empty:
                    fields[key] = reader(value)
            elif not key.startswith("x-"):  # as in Compose files, a place to keep anchors
                raise value.error(f"unknown key `{key}` in {self.label}; {suggest(key, readers)}")
        return fields

    def plain(self) -> Any:
        """The value as JSON can hold it. Dates, infinities and the like stay text."""
        if self.is_mapping:
            return {key: value.plain() for key, value in self.pairs().items()}
        if self.is_list:
            return [item.plain() for item in self.items()]
        if self.is_empty:
            return None
        text = self.text()
        if self._is("bool"):
            return text.lower() in ("true", "yes", "on", "y")
        if self._is("int") and re.fullmatch(r"0|[-+]?[1-9][0-9]{0,18}", text):  # an account such as 0123 is text
            return int(text)
        if self._is("float") and re.fullmatch(r"[-+]?(\d{1,19}\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text):
            return float(text)
        return text

    def _is(self, kind: str) -> bool:
        return isinstance(self.node, ScalarNode) and str(self.node.tag) == _TAG + kind


def suggest(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    choices = list(known)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean `{close[0]}`?"
    return f"use one of {', '.join(choices)}"
