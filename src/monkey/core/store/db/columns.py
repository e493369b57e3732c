"""Column types that hold the same values in SQLite and in PostgreSQL."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy
from sqlalchemy import Dialect, TypeDecorator

from monkey.core.store.text import storable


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
