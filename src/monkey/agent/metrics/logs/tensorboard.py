"""Scalars in TensorBoard event files: protocol buffers in length-prefixed records."""

from __future__ import annotations

import os
import re
import struct
from typing import Any, Iterator

from ..batch import TENSORBOARD, Batch

_AT_A_TIME = 1 << 20
_SPLITS = ("train", "validation", "val", "eval", "test")
_FLOAT, _DOUBLE, _INT32, _INT64 = 1, 2, 3, 9
_FORMATS = {_FLOAT: "<f", _DOUBLE: "<d", _INT32: "<i", _INT64: "<q"}
_VALUE_FIELDS = {_FLOAT: 5, _DOUBLE: 6, _INT32: 7, _INT64: 10}


def is_event_file(path: str) -> bool:
    return "tfevents" in os.path.basename(path)


class EventFile:
    def __init__(self, root: str, path: str, offset: int, since: float) -> None:
        self.path = path
        self.offset = offset
        self._whole_path = f"{root}/{path}"
        self._since = since

    def read(self, *, final: bool) -> list[Batch]:
        # `add_hparams` repeats a run's results in a folder below it, which it names after the time.
        batch = Batch(TENSORBOARD, self.path, run=re.sub(r"/\d{10}\.\d+$", "", os.path.dirname(self.path)) or ".")
        self.offset = read(self._whole_path, self.offset, self._since, batch)
        return [batch]


def read(path: str, offset: int, since: float, batch: Batch) -> int:
    """Add some whole records from `offset` on, less those older than `since`, and return where to go on from."""
    folder, limit = os.path.dirname(path), offset + _AT_A_TIME
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(offset)
            while offset < limit and len(header := file.read(12)) == 12:
                length = int.from_bytes(header[:8], "little")
                if offset + length + 16 > size:
                    break  # still being written
                if length < _AT_A_TIME:  # more than that is an image or a graph
                    _add_event(file.read(length), folder, since, batch)
                offset = file.seek(offset + length + 16)
    except OSError:
        pass
    return offset


def _add_event(data: bytes, folder: str, since: float, batch: Batch) -> None:
    try:
        event = dict(_fields(data))  # 1: wall time, 2: step, 5: summary
        if 5 in event and struct.unpack("<d", event[1])[0] >= since:
            for _, encoded in _fields(event[5]):
                value = dict(_fields(encoded))  # 1: tag, 2: simple value, 8: tensor
                number = _tidy(value[2], _FLOAT) if 2 in value else _scalar(dict(_fields(value.get(8, b""))))
                if number is not None and value[1] != b"hp_metric":  # Lightning's placeholder
                    batch.add(_name(value[1].decode(errors="replace"), folder), event.get(2, 0), number)
    except (IndexError, KeyError, TypeError, ValueError, AttributeError, struct.error):
        pass  # not a scalar, or not an event


def _scalar(tensor: dict[int, Any]) -> float | None:
    kind = tensor.get(1)  # 1: type, 2: shape, 4: raw content
    if kind not in _FORMATS or tensor.get(2):
        return None
    listed = tensor.get(_VALUE_FIELDS[kind])
    if listed is None or kind in (_FLOAT, _DOUBLE):
        return _tidy(listed or tensor[4], kind)
    number = listed if isinstance(listed, int) else _varint(listed, 0)[0]
    return number - (1 << 64) if number >> 63 else number


def _tidy(data: bytes, kind: int) -> float:
    (number,) = struct.unpack(_FORMATS[kind], data)
    return float(f"{number:.7g}" if kind == _FLOAT else number)  # 0.3, not 0.30000001192


def _name(tag: str, folder: str) -> str:
    """Keras and `add_scalars` write one tag into several folders."""
    parent, folder = os.path.split(folder)
    if parent.endswith(f"/{tag}"):
        return f"{tag}/{folder}"
    if folder in _SPLITS and not tag.startswith(folder):
        return f"{folder}/{tag}"
    prefix = tag.replace("/", "_") + "_"
    return f"{tag}/{folder[len(prefix) :]}" if folder.startswith(prefix) else tag


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 == 0:
            number, at = _varint(data, at)
            yield key >> 3, number
            continue
        length, at = _varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
        yield key >> 3, data[at : at + length]
        at += length


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return number, at
    raise ValueError("not a varint")
