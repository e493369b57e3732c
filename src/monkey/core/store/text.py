"""Text as both databases can hold it."""

from typing import TypeVar

_Text = TypeVar("_Text", str, str | None)


def storable(text: _Text) -> _Text:
    """File names that are not UTF-8 find their way into names and reasons, and PostgreSQL's text holds no NUL."""
    if text is None or (text.isascii() and "\0" not in text):
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
