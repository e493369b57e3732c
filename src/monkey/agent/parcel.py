"""Files as one stream, for `monkey cp`. Its source is sent to the other machine, so it imports nothing of ours.

Each file is a line of JSON and then its bytes. The receiver trusts none of it.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
import sys
from typing import IO, Iterator, TypedDict

_CHUNK = 1 << 20


class CutShort(ValueError):
    """The sender stopped, and may have said why."""


class _Header(TypedDict):
    names: list[str]
    mode: int
    size: int
    mtime: int
    target: str | None  # of a link


def pack(sources: list[str], stream: IO[bytes]) -> None:
    for source in sources:
        top = os.path.basename(os.path.abspath(source))
        for path, names, found in _walk(source, [top], os.stat(source)):
            head = {"names": names, "mode": found.st_mode, "size": found.st_size, "mtime": found.st_mtime_ns}
            target = os.readlink(path) if stat.S_ISLNK(found.st_mode) else None
            stream.write(json.dumps({**head, "target": target}).encode() + b"\n")
            if stat.S_ISREG(found.st_mode):
                with open(path, "rb") as file:
                    _copy(file, stream, found.st_size, ValueError(f"{path} shrank while it was being sent"))
    stream.write(b"null\n")
    stream.flush()


def unpack(stream: IO[bytes], destination: str, into: bool) -> int:
    """As `cp -R`: into `destination` if it is a folder or `into` says so, else under that name. Returns the bytes."""
    into = into or destination.endswith("/") or os.path.isdir(destination)
    folders: set[tuple[str, ...]] = {()}
    total = 0
    while (line := stream.readline(_CHUNK)) != b"null\n":
        if not line.endswith(b"\n"):
            raise CutShort("the copy was cut short")
        head = json.loads(line)
        names = tuple(head["names"])
        if not names or names[:-1] not in folders or names[-1] in ("", ".", "..") or "/" in names[-1]:
            raise ValueError(f"{'/'.join(names)!r} would lie outside {destination}")
        path = os.path.join(destination, *(names if into else names[1:]))
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        if not stat.S_ISDIR(head["mode"]):
            total += _place(stream, head, path)
        elif os.path.islink(path):
            raise ValueError(f"{path} is a link, and a folder of that name was sent; name the place that it leads to")
        else:
            os.makedirs(path, head["mode"] & 0o777 | 0o700, exist_ok=True)
            folders.add(names)
    return total


def _walk(path: str, names: list[str], found: os.stat_result) -> Iterator[tuple[str, list[str], os.stat_result]]:
    if stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
        yield path, names, found
    if stat.S_ISDIR(found.st_mode):
        for name in sorted(os.listdir(path)):
            if not name.startswith(".monkey-cp-"):
                yield from _walk(f"{path}/{name}", [*names, name], os.lstat(f"{path}/{name}"))


def _place(stream: IO[bytes], head: _Header, path: str) -> int:
    """Whole or not at all: hosts that share a home all write the same file at once."""
    draft = os.path.join(os.path.dirname(path), f".monkey-cp-{os.urandom(8).hex()}")
    try:
        if head["target"] is not None:
            os.symlink(head["target"], draft)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, head["mode"] & 0o777), "wb") as file:
                _copy(stream, file, head["size"], CutShort("the copy was cut short"))
            os.utime(draft, ns=(head["mtime"], head["mtime"]))
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
    return 0 if head["target"] is not None else head["size"]


def _copy(source: IO[bytes], sink: IO[bytes], size: int, if_short: ValueError) -> None:
    while size > 0:
        chunk = source.read(min(size, _CHUNK))
        if not chunk:
            raise if_short
        sink.write(chunk)
        size -= len(chunk)


def explain(error: Exception) -> str:
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def _serve(role: str, *paths: str) -> None:
    """Paths start from the home. A source that is no file's name may be a glob."""
    import glob

    whole = [os.path.expanduser(path) or "." for path in paths]
    try:
        if role == "pack":
            matches = ([path] if os.path.lexists(path) else sorted(glob.glob(path)) or [path] for path in whole)
            pack([path for each in matches for path in each], sys.stdout.buffer)
        else:
            print(unpack(sys.stdin.buffer, whole[0], into=role == "into"))
    except (OSError, ValueError) as error:
        sys.exit(explain(error))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
