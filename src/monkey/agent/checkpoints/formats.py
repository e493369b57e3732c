"""What a file's content tells of whether all of it was written."""

from __future__ import annotations

import collections
import json
import os
import re
from typing import IO, TYPE_CHECKING

from .. import files

if TYPE_CHECKING:
    import zipfile

_OLD_TORCH = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # several pickles, then raw tensors
_TORCH_TRAILER = {"version", "byteorder", ".data/version", ".data/serialization_id"}
_LARGEST_JSON = 32 << 20


def read_at(path: str, offset: int = 0, size: int = 512) -> bytes:
    """Empty if the file has gone."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, offset)
    except OSError:
        return b""


def is_text(head: bytes) -> bool:
    return not re.search(rb"[\0-\6\x0e-\x1a]", head)


def is_pickle(head: bytes) -> bool:
    return bool(re.match(rb"\x80[\2-\5]", head)) and _OLD_TORCH not in head[:32]


def is_zip(head: bytes) -> bool:
    return head.startswith(b"PK\3\4")


def is_database(path: str) -> bool:
    """SQLite's file or its journal. They recover from a copy made at any moment, if it is one moment."""
    return read_at(re.sub(r"-(journal|wal|shm)$", "", path), size=16) == b"SQLite format 3\0"


def is_whole(path: str) -> bool | None:
    """None if its format cannot show that."""
    head, size = read_at(path), files.size_of(path)
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if path.endswith(".safetensors"):
                return _is_whole_safetensors(file, size)
            if is_zip(head):
                return _is_whole_zip(file)
            if head.startswith(b"\x93NUMPY"):
                return _is_whole_array(head, size)
            if is_pickle(head):
                return None if read_at(path, size - 1) == b"." or _reaches_stop(file) else False
            if path.endswith(".json") and 0 < size < _LARGEST_JSON:
                return _is_whole_json(file.read())
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError):
        return None  # gone, a link, or some other format after all
    return None


def _is_whole_safetensors(file: IO[bytes], size: int) -> bool:
    length = int.from_bytes(file.read(8), "little")
    if size < 8 + length:
        return False
    tensors = json.loads(file.read(length))
    ends = [each["data_offsets"][1] for name, each in tensors.items() if name != "__metadata__"]
    return bool(size >= 8 + length + max(ends, default=0))


def _is_whole_array(head: bytes, size: int) -> bool | None:
    found = re.search(rb"'descr': '.[biufc](\d+)'.*'shape': \(([\d, ]*)\).*?\n", head)
    if not found:
        return None
    expected = int(found[1])
    for length in re.findall(rb"\d+", found[2]):
        expected *= int(length)
    return size >= found.end() + expected


def _is_whole_zip(file: IO[bytes]) -> bool | None:
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if member.CRC:  # PyTorch can be told to write none
                    with archive.open(member) as content:
                        while content.read(files.CHUNK):
                            pass
            return _has_all_tensors(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return False


def _has_all_tensors(archive: zipfile.ZipFile) -> bool | None:
    """An exception in `torch.save` leaves a sound archive that lacks some of its members."""
    import pickletools

    names = {name.partition("/")[2]: name for name in archive.namelist()}
    if "data.pkl" not in names:
        return False if names.keys() <= _TORCH_TRAILER else None
    recent: collections.deque[object] = collections.deque([None] * 4, maxlen=4)
    for code, argument, _ in pickletools.genops(archive.read(names["data.pkl"])):
        key = recent[0]  # a storage is named by its key, device and length, in a tuple
        if code.name == "BINPERSID" and isinstance(key, str) and key.isdigit() and f"data/{key}" not in names:
            return False
        if code.name not in ("BINPUT", "LONG_BINPUT", "MEMOIZE", "FRAME"):
            recent.append(argument)
    return True


def _reaches_stop(file: IO[bytes]) -> bool:
    import pickletools

    try:
        collections.deque(pickletools.genops(file), maxlen=0)
    except ValueError:
        return False
    return True


def _is_whole_json(data: bytes) -> bool | None:
    try:
        return isinstance(json.loads(data), (dict, list)) or None
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or not re.search(r"[\s,\]}]", error.doc[error.pos :].strip())
        return False if is_cut and data.lstrip()[:1] in (b"{", b"[") and error.msg != "Extra data" else None
