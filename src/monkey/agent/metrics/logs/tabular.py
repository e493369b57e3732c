"""A log in CSV or JSON lines, which a trainer appends to or writes anew as it goes."""

from __future__ import annotations

import codecs
import csv
import re
from typing import Callable, Iterator

from ..batch import CSV, JSON_LINES, Batch
from . import json_lines, recognising
from .growing import Growing
from .records import Records, columns_of, number_in

_HEAD = 1 << 16
_HEADER_WITHIN = 5  # lines, since a title or comments may come first
_MOST_BEHIND = 64 << 20
_DECIMAL_COMMA = re.compile(r"^([-+]?\d+),(?=\d+(?:[eE][-+]?\d+)?$)")


class Tabular:
    def __init__(
        self, root: str, path: str, offset: int, note: Callable[[str], None], has_failed: Callable[[], bool]
    ) -> None:
        self.path = path
        self.offset = offset
        self.is_no_log = False
        self._note = note
        self._has_failed = has_failed
        self._file = Growing(f"{root}/{path}", offset)
        self._is_named_so = recognising.is_named_as_a_log(path)
        self._records: Records | None = None
        self._header: list[str] = []  # empty for JSON lines
        self._delimiter = ","
        self._is_past_header = offset > 0
        self._may_have_many_rows = True

    def read(self, *, final: bool) -> list[Batch]:
        records = self._records or self.recognise(final=final)
        if not records or self.is_no_log or not (final or self._may_have_many_rows):
            return []
        if self._file.size - self.offset > _MOST_BEHIND:
            self._note(f"`{self.path}` grows too fast to read whole for metrics, so parts of it are left out")
            self._file.skip_to(self._file.size - _HEAD)
            data, rest = self._file.read(final=final)
            data = data.partition(b"\n")[2]
        else:
            data, rest = self._file.read(final=final)
        self.offset = self._file.offset
        if self._file.was_rewritten:
            records.start_over()
            self._is_past_header = False
        if rest.strip() and self._header and self._has_failed():  # `0.9` may be the start of `0.95`
            self._note(f"the last row of `{self.path}` may be half-written, and is left out of the metrics")
            rest = b""
        for record in self._rows(data + rest) if self._header else self._objects(data + rest):
            records.add(record)
        batches = records.take()
        if not self._may_have_many_rows and any(len(x) > 1 for each in batches for x, _ in each.columns.values()):
            self.is_no_log = True
            self._note(f"`{self.path}` has several rows and no step or epoch, so it gives no metrics")
            return []
        if records.mixed_by:
            self.is_no_log = True
            self._note(f"`{self.path}` mixes runs that differ in `{records.mixed_by}`, so it gives no metrics")
        return batches

    def recognise(self, *, final: bool) -> Records | None:
        """By its first lines. Until there are enough of them, it is asked again."""
        try:
            with open(self._file.path, "rb") as file:
                head = file.read(_HEAD)
        except OSError:
            return None
        is_all = len(head) < _HEAD
        head = head if final and is_all else head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        head = head[len(codecs.BOM_UTF8) :] if head.startswith(codecs.BOM_UTF8) else head
        is_json = any(line.lstrip().startswith(b"{") for line in head.splitlines()[:_HEADER_WITHIN])
        if is_json:
            first = [json_lines.flattened(each) for each in json_lines.parse(head)[:20] if isinstance(each, dict)]
        else:
            lines = head.decode(errors="replace").splitlines()[: _HEADER_WITHIN + 1]
            starts = (n for n, line in enumerate(lines[:-1]) if self._take_header(line))
            first = [dict(zip(self._header, self._cells(lines[n + 1]))) for n in starts]
            first = first[-1:]
        if any(recognising.is_of_metrics(each, is_named_so=self._is_named_so) for each in first):
            self._may_have_many_rows = any(recognising.may_have_many_rows(self.path, each) for each in first)
            split = recognising.split_of_file(self.path)
            self._records = Records(JSON_LINES if is_json else CSV, self.path, self.path, split, may_be_mixed=True)
            return self._records
        self._header = []
        self.is_no_log = final or not is_all or len(head.splitlines()) > (20 if is_json else _HEADER_WITHIN)
        if final and head.strip() and not first and re.search(r"(metrics|results|history)\.(csv|jsonl)$", self.path):
            self._note(f"`{self.path}` has no header and rows that can be read, so it gives no metrics")
        return None

    def _take_header(self, line: str) -> bool:
        delimiter = max(",;\t", key=line.count)
        names = [name.strip() for name in next(csv.reader([line.replace("\0", "")], delimiter=delimiter), [])]
        is_plain_text = self.path.endswith((".log", ".txt", ".json"))
        if len(names) < 1 + is_plain_text or line.startswith("#") or any(number_in(name) is not None for name in names):
            return False
        if any(re.search(r"[:=]\s*\d", name) and name != "Unnamed: 0" for name in names):
            return False
        if not recognising.is_of_metrics(dict.fromkeys(names), is_named_so=self._is_named_so and not is_plain_text):
            return (
                "value" in map(str.lower, names) and columns_of(tuple(names)).is_counted and self._use(names, delimiter)
            )
        return self._use(names, delimiter)

    def _use(self, header: list[str], delimiter: str) -> bool:
        self._header, self._delimiter = header, delimiter
        return True

    def _cells(self, line: str) -> list[str]:
        try:
            cells = (
                next(csv.reader([line], delimiter=self._delimiter), []) if '"' in line else line.split(self._delimiter)
            )
        except csv.Error:
            return []
        if self._delimiter != "," and "," in line:
            return [_DECIMAL_COMMA.sub(r"\1.", cell.strip()) for cell in cells]
        return [cell.strip() for cell in cells] if " " in line else cells

    def _rows(self, data: bytes) -> Iterator[dict[str, object]]:
        for line in data.decode("utf-8", errors="replace").splitlines():
            # A trainer that resumes may write its header again.
            if (not self._is_past_header or not re.search(r"(?<![\w@.-])-?\d", line)) and self._take_header(line):
                self._is_past_header = True
            elif self._is_past_header and line.strip(" \t,;") and not line.startswith("#"):
                cells = self._cells(line)
                if len(cells) >= len(self._header) and not any(cells[len(self._header) :]):
                    yield dict(zip(self._header, cells))
                else:
                    self._note(f"rows of `{self.path}` that do not fit its header are left out of the metrics")

    def _objects(self, data: bytes) -> Iterator[dict[str, object]]:
        for each in json_lines.parse(data):
            if not isinstance(each, dict):
                if not self.path.endswith((".log", ".txt")):
                    self._note(f"lines of `{self.path}` that are not whole JSON objects are left out of the metrics")
            elif recognising.is_of_metrics(record := json_lines.flattened(each), is_named_so=True):
                yield record
