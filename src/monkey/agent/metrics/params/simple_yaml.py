"""The YAML that OmegaConf and PyYAML write, as flat names and values. A machine has no YAML library to count on."""

from __future__ import annotations

import json
import re
from typing import Any

_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"\\]|\\.)*" """.strip()
_ENTRY = re.compile(rf"""({_QUOTED}|[^\s'"\[{{!&*-].*?|-\S.*?):(?: +(.*))?""")
_ITEMS = re.compile(rf"{_QUOTED}|[^,\s][^,]*")
_WORDS = {
    "null": None,
    "~": None,
    "true": True,
    "false": False,
    ".inf": "Infinity",
    "-.inf": "-Infinity",
    ".nan": "NaN",
}
_PLAIN_TAGS = re.compile(r"(?:&\S+ *)?(?:!!python/(?:tuple|object:argparse\.Namespace) *)?")
_UNKNOWN = object()  # a Python object, or an alias


def flat_values(text: str) -> dict[str, object]:
    """Nested names are joined by dots, as on Hydra's command line. Nothing is looked up: `${a.b}` stays text."""
    lines = [
        (len(line) - len(line.lstrip(" ")), line.strip())
        for line in text.splitlines()
        if line.strip() not in ("", "---", "...") and not line.lstrip().startswith("#")
    ]
    document = _block(lines)
    if not isinstance(document, dict):
        raise ValueError("it is not a mapping")
    return flattened(document)


def items_of(text: str) -> list[Any]:
    found = _block([(0, line.strip()) for line in text.splitlines() if line.strip()])
    return found if isinstance(found, list) else []


def flattened(mapping: dict[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for name, value in mapping.items():
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            value = {str(n): each for n, each in enumerate(value)}
        if isinstance(value, dict):
            flat.update(flattened(value, f"{prefix}{name}."))
        elif _is_known(value):
            flat[prefix + name] = value
    return flat


def _is_known(value: Any) -> bool:
    return (
        all(map(_is_known, value)) if isinstance(value, list) else value is not _UNKNOWN and not isinstance(value, dict)
    )


def _block(lines: list[tuple[int, str]]) -> Any:
    if not lines:
        return None
    depth, first = lines[0]
    is_list = first == "-" or first.startswith("- ")
    if not is_list and not _ENTRY.fullmatch(first):
        return _value(first, lines[1:])
    # A list that belongs to a key is indented no further than the key.
    starts = [n for n, (indent, text) in enumerate(lines) if indent <= depth and (is_list or text.split()[0] != "-")]
    parts = [(lines[start][1], lines[start + 1 : end]) for start, end in zip(starts, [*starts[1:], len(lines)])]
    if is_list:
        return [_block([(depth + 2, text[2:])] * (text != "-") + below) for text, below in parts]
    mapping = {}
    for text, below in parts:
        if not (match := _ENTRY.fullmatch(text)):
            raise ValueError("a line is neither a key nor an item")
        mapping[str(_scalar(match[1]))] = _value(match[2] or "", below)
    return mapping


def _value(text: str, below: list[tuple[int, str]]) -> Any:
    text = _PLAIN_TAGS.sub("", text, count=1)
    if text[:1] in ("!", "*"):
        return _UNKNOWN
    if not text:
        return _block(below)
    if text[0] in "|>":
        return "\n".join(line for _, line in below)
    return _scalar(" ".join([text, *(line for _, line in below)]))


def _scalar(text: str) -> Any:
    if text[0] in "'\"":
        if not (match := re.match(_QUOTED, text)):
            raise ValueError("a quote is not closed")
        try:
            return match[0][1:-1].replace("''", "'") if text[0] == "'" else json.loads(match[0])
        except ValueError:
            return _UNKNOWN
    text = text.partition(" #")[0].strip()
    if text[0] in "[{":
        is_flat = text[0] + text[-1] == "[]" and not re.search(r"[\[{]", text[1:])
        return [_scalar(item) for item in _ITEMS.findall(text[1:-1])] if is_flat else _UNKNOWN
    if re.fullmatch(r"[-+]?(0|[1-9]\d{0,30})", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d{1,2})?", text, re.IGNORECASE):
        return float(text)
    return _WORDS.get(text.lower(), text)
