"""The few things that a search must say differently to each database."""

import json
from decimal import Decimal
from typing import Any

from sqlalchemy import JSON, ColumnElement, Float, Numeric, Text, case, cast, func, select, type_coerce

from monkey.core.store.history import History

Expression = ColumnElement[Any]


class Dialect:
    """SQLite's."""

    def value(self, column: Expression, name: str) -> Expression:
        """Of a JSON object's member."""
        if '"' not in name:
            return func.json_extract(column, f"$.{json.dumps(name)}")
        entries = func.json_each(column).table_valued("key", "value")  # slower, but a path cannot hold a quote
        return select(entries.c.value).where(entries.c.key == name).scalar_subquery()

    def number(self, value: Expression) -> Expression:
        """Null for text that is no number, as NaN and the infinities are stored."""
        return case((cast(value, Float) == value, cast(value, Float)))  # Other text casts to a 0 that is unequal to it.

    def metric(self, value: Expression) -> Expression:
        """As `number`, but quicker, since a metric has only these three texts."""
        for text in ("NaN", "Infinity", "-Infinity"):
            value = func.nullif(value, text)
        return value

    def literal(self, number: float) -> object:
        return number

    def text(self, value: Expression) -> Expression:
        return value

    def caseless(self, text: Expression) -> Expression:
        return text.collate("NOCASE")

    def contains(self, text: Expression, word: str) -> Expression:
        """In any case."""
        return text.contains(word, autoescape=True)


class _Postgres(Dialect):
    """Its casts fail on what they cannot read, and one such row would fail every search."""

    _UNREADABLE = r"\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f].."  # NUL, and half a surrogate pair
    _NUMBER = r"^[-+]?([0-9]{1,250}(\.[0-9]{0,250})?|\.[0-9]{1,250})([eE][-+]?[0-9]{1,3})?$"

    def value(self, column: Expression, name: str) -> Expression:
        text = type_coerce(column, Text)
        readable = case(
            (func.strpos(text, "\\u") == 0, text), else_=func.regexp_replace(text, self._UNREADABLE, r"\\ufffd", "g")
        )
        return func.json_extract_path_text(cast(readable, JSON), name, type_=Text)

    def number(self, value: Expression) -> Expression:
        return case((value.regexp_match(self._NUMBER), cast(value, Numeric)))

    def metric(self, value: Expression) -> Expression:
        return self.number(value)

    def literal(self, number: float) -> object:
        return Decimal(repr(number))

    def text(self, value: Expression) -> Expression:
        return value.collate("C")

    def caseless(self, text: Expression) -> Expression:
        return func.lower(text).collate("C")

    def contains(self, text: Expression, word: str) -> Expression:
        return text.icontains(word, autoescape=True)


def dialect_of(db: History) -> Dialect:
    return _Postgres() if db.dialect == "postgresql" else Dialect()
