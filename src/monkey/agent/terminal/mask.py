"""Masks secrets on a terminal, where somebody waits to see the last characters that were printed."""

from __future__ import annotations

import os

from ..runner.masking import Mask, StreamMask

_HARMLESS = 3  # bytes of a secret's beginning
_ENDS_OF_PROMPTS = b" :>?"


class PromptMask:
    """Shows what may be the beginning of a secret if it is short, ends as a prompt does, or is the echo of a key.

    If it then turns out to be one, it is erased. A whole secret is never shown.
    """

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._stream = StreamMask(mask)
        self._early = b""  # what has been shown of that which the stream holds back

    def feed(self, chunk: bytes, last_key: bytes = b"") -> bytes:
        """What can be shown now. An empty chunk ends the output."""
        settled, held = self._stream.feed(chunk), self._stream.held
        if not (held or self._early):
            return settled
        if len(held) <= _HARMLESS or held[-1] in _ENDS_OF_PROMPTS + last_key:
            early = os.fsencode(self._mask.text(os.fsdecode(held)))  # It may have a shorter secret in it.
        else:
            early = self._early[len(settled) :] if self._early.startswith(settled) else b""
        same = next(n for n in range(len(self._early), -1, -1) if (settled + early).startswith(self._early[:n]))
        erasure, self._early = b"\b \b" * len(self._early[same:].decode(errors="replace")), early
        return erasure + (settled + early)[same:]
