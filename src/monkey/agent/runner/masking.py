"""Replaces the values of a job's secrets with `***`, in whole texts and in output that arrives in chunks."""

from __future__ import annotations

import binascii
import json
import os
import urllib.parse
from typing import Any, Iterable, Mapping

STARS = "***"
_SHORTEST = 4  # a shorter value occurs by chance everywhere, and where it is masked would give it away
_SHORTEST_TYPED = 8  # a shorter one may be a word of the command by chance


def conceal(text: str, secrets: Mapping[str, str]) -> str:
    """For a command that is to be stored, into which the user's shell may have put a secret. `reveal` undoes it."""
    for name, value in sorted(secrets.items(), key=lambda each: -len(each[1])):
        text = text.replace(value, f"{STARS}{name}{STARS}") if len(value) >= _SHORTEST_TYPED else text
    return text


def reveal(text: str, secrets: Mapping[str, str]) -> str:
    for name, value in secrets.items():
        text = text.replace(f"{STARS}{name}{STARS}", value)
    return text


class Mask:
    """It is false if there is nothing to mask."""

    def __init__(self, secrets: Iterable[str]) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        forms = {form for line in lines if len(line) >= _SHORTEST for form in _forms(line)}
        self.forms = sorted(forms, key=len, reverse=True)  # one secret may be a part of another

    def __bool__(self) -> bool:
        return bool(self.forms)

    def text(self, text: str) -> str:
        for form in self.forms:
            text = text.replace(form, STARS)
        return text

    def value(self, value: Any) -> Any:
        """Masks each text in a value that JSON could hold."""
        if isinstance(value, dict):
            return {self.value(key): self.value(each) for key, each in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.value(each) for each in value]
        return self.text(value) if isinstance(value, str) else value


def _forms(line: str) -> set[str]:
    """As it is, and as JSON, Python, a URL, `set -x` and base64 show it."""
    in_a_url = {quote(os.fsencode(line), safe="") for quote in (urllib.parse.quote, urllib.parse.quote_plus)}
    return {line, json.dumps(line)[1:-1], repr(line)[1:-1], line.replace("'", "'\\''"), *in_a_url, *_in_base64(line)}


def _in_base64(line: str) -> list[str]:
    """Within a longer text, such as `user:password`, it may begin at any of a group's three bytes."""
    data = os.fsencode(line)
    shifts = range(3 if len(data) >= _SHORTEST_TYPED else 0)
    # The characters at each end depend on its neighbours too.
    return [
        binascii.b2a_base64(bytes(shift) + data).decode()[(shift * 4 + 2) // 3 : (shift + len(data)) * 4 // 3]
        for shift in shifts
    ]


class StreamMask:
    """Holds back the end of a chunk if a secret may begin there, until the next chunk shows whether it does."""

    def __init__(self, mask: Mask) -> None:
        self._forms = [os.fsencode(form) for form in mask.forms]
        self.held = b""

    def feed(self, chunk: bytes) -> bytes:
        """What can be shown now. An empty chunk ends the stream."""
        if not self._forms:
            return chunk
        data = self.held + chunk
        cut = self._safe_length(data) if chunk else len(data)
        data, self.held = data[:cut], data[cut:]
        for form in self._forms:
            data = data.replace(form, STARS.encode())
        return data

    def _safe_length(self, data: bytes) -> int:
        cut = len(data)
        for form in self._forms:
            start = data.find(form[0], max(0, len(data) - len(form) + 1), cut)
            while start >= 0 and not form.startswith(data[start:]):
                start = data.find(form[0], start + 1, cut)
            cut = cut if start < 0 else start
        for form in self._forms:  # a whole secret may end with the beginning of one
            start = data.find(form, max(0, cut - len(form) + 1), cut + len(form) - 1)
            cut = cut if start < 0 else start + len(form)
        return cut
