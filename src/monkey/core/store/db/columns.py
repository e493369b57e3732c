"""Column types that hold the same values in SQLite and in PostgreSQL."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import Dialect, TypeDecorator

_Text = TypeVar("_Text", str, str | None)


def storable(text: _Text) -> _Text:
    """File names that are not UTF-8 find their way into names and reasons, and PostgreSQL's text holds no NUL."""
    if text is None or (text.isascii() and "\0" not in text):
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


class Text(TypeDecorator[str]):
    impl = sqlalchemy.Text
    cache_ok = True

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], Any]:
        return storable


class _JsonText(TypeDecorator[Any]):
    """PostgreSQL's own JSON types refuse NaN, NUL or half a surrogate pair."""

    impl = sqlalchemy.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return value and json.loads(value)


JSON = sqlalchemy.JSON().with_variant(_JsonText(), "postgresql")
Integer = sqlalchemy.Integer().with_variant(sqlalchemy.BigInteger(), "postgresql")  # SQLite's has 64 bits already
