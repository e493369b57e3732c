"""Opens a YAML file as a `Value`, or says on which line it is broken."""

import contextlib
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from monkey.common.errors import UsageError
from monkey.spec.yaml.value import Value

MAX_BYTES = 1 << 20
MAX_DEPTH = 40
MAX_VALUES = 100_000  # with aliases written out

_TOO_DEEP = f"values nest over {MAX_DEPTH} deep, or an alias holds itself; flatten them"
_TOO_MANY = f"the file expands to over {MAX_VALUES:,} values; use fewer aliases or entries"


class _ShallowScanner(Scanner):
    """Each open bracket slows every later token, so a thousand of them would take seconds to refuse."""

    def fetch_flow_collection_start(self, *args: Any, **kwargs: Any) -> None:
        if self.flow_level > MAX_DEPTH:
            raise RecursionError
        super().fetch_flow_collection_start(*args, **kwargs)


def read_settings(path: str, what: str = "it") -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read {what} ({error.strerror}); check the path and its permissions") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path}: over 1 MiB is too large for a settings file; check that this is the right one")
    return content


def load_document(path: str) -> Value:
    content = read_settings(path)
    if len(content) > MAX_VALUES and _has_too_many_values(content):
        raise UsageError(f"{path}:1: {_TOO_MANY}")
    roots = [Value(node, path, node.start_mark.line + 1, "the file") for node in _compose(content, path)]
    documents = [root for root in roots if not root.is_empty]
    if not documents:
        return Value(MappingNode("tag:yaml.org,2002:map", []), path, 1, "the file")
    if len(documents) > 1:
        raise documents[1].error("a second YAML document starts here; remove the `---` above it")
    _check_size(documents[0])
    return documents[0]


def _has_too_many_values(content: bytes) -> bool:
    """libyaml counts in a moment what ruamel takes many seconds to read. Other faults are for ruamel to explain."""
    import yaml

    content = re.sub(rb"\\u[dD]", rb"\\u0", content)  # libyaml refuses JSON's surrogate pairs.
    values, depth = -1, 0  # The outermost does not count.
    with contextlib.suppress(yaml.YAMLError):
        for event in yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            values += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if values > MAX_VALUES or depth > MAX_DEPTH:
                break
    return values > MAX_VALUES


def _compose(content: bytes, path: str) -> list[Node]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _ShallowScanner
    yaml.composer.warn_double_anchors = False  # YAML allows them: the later one holds from there on
    try:
        return list(yaml.compose_all(content))
    except MarkedYAMLError as error:
        line, message = _explain(error)
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        message = f"this is not UTF-8 text ({error.reason}); save the file as plain text in UTF-8"
    except RecursionError:
        line, message = 1, _TOO_DEEP
    except (AssertionError, OverflowError, ValueError):  # how ruamel refuses `%YAML 1.9` and "\UFFFFFFFF"
        line, message = 1, "a directive or an escape is not valid YAML; remove it"
    raise UsageError(f"{path}:{line}: {message}")


def _explain(error: MarkedYAMLError) -> tuple[int, str]:
    mark, context = error.problem_mark, error.context_mark
    problem = error.problem
    if mark.buffer[mark.pointer : mark.pointer + 1] == "\t":
        return mark.line + 1, "YAML does not allow a tab here; use spaces"
    if mark.buffer.startswith("```", mark.pointer):
        return mark.line + 1, "``` is Markdown, not YAML; remove the lines that hold it"
    if pasted := re.search(r"(?m)^[^#\n]*?(?:^|[ :-])\xa0", mark.buffer):
        return pasted.string.count("\n", 0, pasted.end()) + 1, "this line has a no-break space; type a plain one"
    if "alias" in f"{error.context} {problem}":
        return mark.line + 1, f"not valid YAML ({problem}); put text that starts with * in quotes"
    if "simple key" in str(error.context):
        return context.line + 1, "this line is not a `key: value` pair; put a colon and a space after the key"
    if context and context.line != mark.line:
        problem += f", {error.context} from line {context.line + 1}"
    return mark.line + 1, f"not valid YAML ({problem}); check the indentation, brackets and quotes"


def _check_size(root: Value) -> None:
    """Aliases let a few lines stand for billions of values, so count before any reader walks them."""
    level, seen = [root.node], 0
    for _ in range(MAX_DEPTH):
        below: list[Node] = []
        for node in level:
            below += _children(node)
            if seen + len(below) > MAX_VALUES:
                raise root.error(_TOO_MANY)
        if not below:
            return
        level, seen = below, seen + len(below)
    raise root.error(_TOO_DEEP)


def _children(node: Node) -> list[Node]:
    if isinstance(node, ScalarNode):
        return []
    return list(node.value) if isinstance(node, SequenceNode) else [part for pair in node.value for part in pair]
