"""Makes the absolute paths in restored files lead to the job's folder, when an attempt must run in another one.

Frameworks store such paths. Lightning forgets its best score if they differ, and others go on writing to the old place.
"""

from __future__ import annotations

import contextlib
import os
import re
from typing import Callable, Iterable

from .. import files
from . import formats, names

_LARGEST_TEXT, _LARGEST_PICKLE = 16 << 20, 256 << 20
_STRINGS = {"SHORT_BINUNICODE": 2, "BINUNICODE": 5}  # and the bytes that come before the text

Replace = Callable[[bytes], bytes]


def relocate(root: str, paths: Iterable[str], earlier: list[str]) -> list[str]:
    """Rewrite the job's own copies, keeping their times. Returns those that named an earlier folder."""
    pattern = re.compile(b"|".join(re.escape(os.fsencode(folder)) for folder in earlier))
    changed = []
    for path in paths:
        full = f"{root}/{path}"
        before = os.stat(full)
        if not names.is_log(path) and _rewrite(full, lambda data: pattern.sub(lambda _: os.fsencode(root), data)):
            os.utime(full, ns=(before.st_atime_ns, before.st_mtime_ns))
            changed.append(path)
    return changed


def _rewrite(path: str, replace: Replace) -> bool:
    head, size = formats.read_at(path), files.size_of(path)
    if formats.is_zip(head):
        return _rewrite_torch(path, replace)
    is_pickle = formats.is_pickle(head) and size < _LARGEST_PICKLE
    if not (is_pickle or (formats.is_text(head) and size < _LARGEST_TEXT)):
        return False
    with open(path, "rb") as file:
        old = file.read()
    new = _in_pickle(old, replace) if is_pickle else replace(old) if formats.is_text(old) else old
    if new != old:
        files.write_atomically(path, new, durable=False, mode=os.stat(path).st_mode & 0o777)
    return new != old


def _in_pickle(data: bytes, replace: Replace) -> bytes:
    """Nothing is unpickled. Frames are left out, since they give lengths and are optional."""
    import pickletools

    if replace(data) == data:
        return data
    try:
        codes = [(code.name, start or 0) for code, _, start in pickletools.genops(data)]
    except ValueError:
        return data
    pieces = []
    for (name, start), end in zip(codes, [*(start for _, start in codes[1:]), len(data)]):
        if name in _STRINGS:
            text = replace(data[start + _STRINGS[name] : end])
            pieces.append(b"X" + len(text).to_bytes(4, "little") + text)
        elif name != "FRAME":
            pieces.append(data[start:end])
    return b"".join(pieces)


def _rewrite_torch(path: str, replace: Replace) -> bool:
    """A new `data.pkl` goes at the archive's end, so the tensors stay where they are."""
    import zipfile

    with contextlib.suppress(zipfile.BadZipFile, PermissionError):
        with zipfile.ZipFile(path) as archive:
            name = next((name for name in archive.namelist() if name.partition("/")[2] == "data.pkl"), None)
            old = archive.read(name) if name else b""
        if name and (new := _in_pickle(old, replace)) != old:
            with zipfile.ZipFile(path, "a") as archive:
                archive.filelist.remove(archive.NameToInfo.pop(name))
                archive.writestr(name, new)
            return True
    return False


def forward(earlier: str, folder: str, held: contextlib.ExitStack) -> None:
    """Put a link in an earlier folder's place, for paths in formats that cannot be rewritten.

    One that is still there may be in use. Where no link can be made, the job cannot write there either.
    """
    absent, parent = [], os.path.dirname(earlier)
    while not os.path.lexists(parent):
        absent.append(parent)
        parent = os.path.dirname(parent)
    with contextlib.suppress(OSError):
        for parent in reversed(absent):
            os.mkdir(parent, 0o700)
            held.callback(_quietly, os.rmdir, parent)
        os.symlink(folder, earlier)
        held.callback(_quietly, os.unlink, earlier)


def _quietly(remove: Callable[[str], None], path: str) -> None:
    with contextlib.suppress(OSError):
        remove(path)
