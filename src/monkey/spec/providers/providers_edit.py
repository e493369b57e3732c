"""Changes providers.yml as text, so that the user's comments and layout stay as they are."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from monkey.agent import files
from monkey.common.errors import UsageError
from monkey.spec.providers.provider import ProviderSpec
from monkey.spec.providers.providers_file import load_providers
from monkey.spec.yaml.document import load_document
from monkey.spec.yaml.readers import texts
from monkey.spec.yaml.value import Value

Entry = dict[str, Any]  # each value is text, a list of texts, or a mapping

_HEADING = "# The first provider is the default. A change here takes effect at once.\n"
_LOCAL: Entry = {"name": "local", "type": "local"}


def read_entry(entry: Entry) -> ProviderSpec:
    """What an entry would mean in the file. Raises UsageError, with no file or line, if it is wrong."""
    return _parse(f"providers: [{_flow(entry)}]")[0]


def written_entry(path: str, name: str, kind: str) -> Entry | None:
    """That provider as the file has it, if it is of that type."""
    for place, spec in enumerate(load_providers(path) if os.path.exists(path) else ()):
        if (spec.name, spec.type) == (name, kind):
            item = load_document(path).pairs()["providers"].items()[place]
            given = {key: value for key, value in item.pairs().items() if not value.is_empty} if item.is_mapping else {}
            return {key: _as_written(value) for key, value in given.items()}
    return None


def _as_written(value: Value) -> Any:
    return value.plain() if value.is_mapping else list(texts(value)) if value.is_list else value.text()


def refuse_if_taken(path: str, name: str, *, replace: bool) -> None:
    if not replace and any(spec.name == name and spec != read_entry(_LOCAL) for spec in load_providers(path)):
        raise UsageError(f"There is a provider {name!r} already. Choose another --name, or add --replace.")


def add(path: str, entry: Entry, *, first: bool, replace: bool = False) -> None:
    new = read_entry(entry)
    with _Draft.of(path) as draft:
        if not draft.specs and new.type != "local":
            draft.insert(0, _LOCAL)  # it was there by default, and should stay
        names = [spec.name for spec in draft.specs]
        place = 0 if first else len(names)
        if new.name in names:
            old = names.index(new.name)
            refuse_if_taken(path, new.name, replace=replace)
            draft.insert(0 if first else old, entry)  # first, so that the list is never empty
            draft.delete(old + 1)
        else:
            draft.insert(place, entry)


def remove(path: str, name: str) -> None:
    with _Draft.of(path) as draft:
        names = [spec.name for spec in draft.specs]
        if name not in names or draft.specs == [read_entry(_LOCAL)]:
            raise UsageError(f"{name} is what there is when nothing else is. Add another provider first.")
        draft.delete(names.index(name))


class _Draft:
    """The file's text and what it should mean. It is written only if it does mean that."""

    def __init__(self, text: str, specs: list[ProviderSpec]) -> None:
        self.text = text
        self.specs = specs

    @classmethod
    @contextlib.contextmanager
    def of(cls, path: str) -> Iterator["_Draft"]:
        with files.locked(os.path.join(os.path.dirname(path), "providers.lock")):
            specs, real = load_providers(path), os.path.realpath(path)  # it may be a link into the user's dotfiles
            content, mode = _HEADING.encode(), 0o600
            with contextlib.suppress(FileNotFoundError), open(real, "rb") as file:
                content, mode = file.read(), os.fstat(file.fileno()).st_mode & 0o777
            by_hand = UsageError(f"{path} is laid out in a way that Monkey cannot safely change. Edit it by hand.")
            try:
                text = content.decode("utf-8-sig").replace("\r\n", "\n")
                draft = cls(text if text.endswith("\n") or not text else text + "\n", specs)
                draft.specs = specs if draft._items() else []
                yield draft
                if not draft._is_faithful():
                    raise by_hand
            except (ValueError, IndexError):
                raise by_hand from None
            newline = "\r\n" if b"\r\n" in content else "\n"
            files.write_atomically(real, draft.text.replace("\n", newline).encode(), mode=mode)

    def insert(self, place: int, entry: Entry) -> None:
        key, value = self._list()
        items = self._items()
        if isinstance(value, SequenceNode) and value.flow_style:
            if place < len(items):
                self._splice(items[place].start_mark.index, f"{_flow(entry)}, ")
            elif items:
                self._splice(items[-1].end_mark.index, f", {_flow(entry)}")
            else:
                self.text = self.text[: value.start_mark.index].rstrip(" ") + self.text[value.end_mark.index :]
                return self.insert(place, entry)
        elif items:
            start, end, indent = self._lines_of(items[min(place, len(items) - 1)])
            self._splice(start if place < len(items) else end, _block(entry, indent))
        elif key:
            self._splice(self.text.index("\n", key.end_mark.index) + 1, _block(entry, 2))
        else:
            self.text += f"providers:\n{_block(entry, 2)}"
        self.specs.insert(place, read_entry(entry))
        return None

    def delete(self, place: int) -> None:
        value, items = self._list()[1], self._items()
        if isinstance(value, SequenceNode) and value.flow_style:
            start, end = items[place].start_mark.index, items[place].end_mark.index
            self.text = self.text[:start] + re.sub(r"^\s*, ?", "", self.text[end:])
        else:
            start, end, _ = self._lines_of(items[place], with_comment=False)
            self.text = self.text[:start] + self.text[end:]
        del self.specs[place]

    def _is_faithful(self) -> bool:
        try:
            return _parse(self.text) == (self.specs or [read_entry(_LOCAL)])
        except UsageError:
            return False

    def _list(self) -> tuple[Node | None, Node | None]:
        try:
            root = YAML(typ="safe", pure=True).compose(self.text)
        except YAMLError as error:
            raise ValueError(error) from None
        pairs = root.value if isinstance(root, MappingNode) else []
        return next((pair for pair in pairs if pair[0].value == "providers"), (None, None))

    def _items(self) -> list[Node]:
        value = self._list()[1]
        if value and not isinstance(value, SequenceNode) and not str(value.tag).endswith(":null"):
            raise ValueError("a lone provider, not in a list")
        return [item for item in value.value if not str(item.tag).endswith(":null")] if value else []

    def _lines_of(self, item: Node, *, with_comment: bool = True) -> tuple[int, int, int]:
        """Where an item of a block list starts and ends, and its indent. The comment just above it is its own."""
        *_, dash = re.finditer(r"(?m)^( *)-(?=\s)", self.text[: item.start_mark.index + 1])
        indent = len(dash[1])
        body = re.compile(rf".*\n(?:(?: *(?:#.*)?\n)* {{{indent + 1},}}\S.*\n)*").match(self.text, dash.start())
        comment = re.search(r"(?m)(?:^ *#.*\n)*\Z", self.text[: dash.start()])
        assert body
        assert comment
        return comment.start() if with_comment else dash.start(), body.end(), indent

    def _splice(self, index: int, text: str) -> None:
        self.text = self.text[:index] + text + self.text[index:]


def _parse(text: str) -> list[ProviderSpec]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(text.encode(errors="surrogateescape"))
        file.flush()
        try:
            return load_providers(file.name)
        except UsageError as error:
            raise UsageError(str(error).removeprefix(file.name).partition(": ")[2]) from None


def _block(entry: Entry, indent: int) -> str:
    lines = [f"{key}: {_setting(value)}\n" for key, value in entry.items()]
    return " " * indent + "- " + (" " * (indent + 2)).join(lines)


def _setting(value: Any) -> str:
    """In a mapping, types matter: to Kubernetes, 1 is not "1"."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else _flow(value)


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_setting(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    plain = re.fullmatch(r"(?!null$)(?:[\w/]|~/)[\w./@+-]*", value, re.ASCII | re.IGNORECASE)
    return str(value) if plain else json.dumps(value, ensure_ascii=False)
