"""A packed copy of a finished job's curves, which is read a hundred times faster than its streams.

It lies beside the last stream and goes with it. It is only a cache: one that is missing, damaged or out of date is
made again, and where it cannot be written the streams are read each time.
"""

import contextlib
import json
import os
import threading
import zlib
from array import array
from collections.abc import Collection, Sequence

from monkey import __version__
from monkey.agent import files
from monkey.core.curves import Curve, read_curves

_VERSION = [1, __version__]  # Raise the number if the layout changes, or the way that curves are joined.
_WORTH_PACKING = 2048  # bytes of streams


def is_worth_packing(paths: Sequence[str]) -> bool:
    return sum(map(files.size_of, paths)) >= _WORTH_PACKING


def read(paths: Sequence[str], names: Collection[str] = (), *, is_final: bool) -> dict[str, Curve]:
    """As `read_curves`, but without `ends`. A copy is made only if the job `is_final`."""
    sizes = [files.size_of(path) for path in paths]
    if not is_final or sum(sizes) < _WORTH_PACKING:
        return read_curves(paths, names)
    path = next(path for path, size in zip(paths[::-1], sizes[::-1], strict=True) if size) + ".packed"
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return _load(path, sizes, names)
    curves = read_curves(paths)
    _save(path, sizes, curves)
    return {name: curve for name, curve in curves.items() if not names or name in names}


def _load(path: str, sizes: list[int], names: Collection[str]) -> dict[str, Curve]:
    with open(path, "rb") as file:
        header = json.loads(file.readline().decode())
        if header["v"] != _VERSION or header["sizes"] != sizes:
            raise ValueError("the streams have changed")
        start, columns = file.tell(), dict[int, "array[float]"]()

        def column(offset: int, length: int, checksum: int) -> "array[float]":
            if offset not in columns:
                if zlib.crc32(data := os.pread(file.fileno(), length, start + offset)) != checksum:
                    raise ValueError("it is damaged")
                columns[offset] = array("d", data)
            return columns[offset]

        return {
            name: Curve(source, origin, line, unit, column(*steps), column(*values), column(*own_steps), {})
            for name, (source, origin, line, unit, steps, values, own_steps) in header["curves"].items()
            if not names or name in names
        }


def _save(path: str, sizes: list[int], curves: dict[str, Curve]) -> None:
    """A line of JSON says where each column is. Most metrics share their steps, which are then stored once."""
    places: dict[bytes, tuple[int, int, int]] = {}
    end = 0

    def place(column: "array[float]") -> tuple[int, int, int]:
        nonlocal end
        if (data := column.tobytes()) not in places:
            places[data] = end, len(data), zlib.crc32(data)
            end += len(data)
        return places[data]

    listed = {
        name: [each.source, each.origin, each.line, each.unit, *map(place, (each.steps, each.values, each.own_steps))]
        for name, each in curves.items()
    }
    aside = f"{path}.{threading.get_ident()}"
    try:
        with open(aside, "wb") as file:
            file.write(json.dumps({"v": _VERSION, "sizes": sizes, "curves": listed}).encode() + b"\n")
            file.writelines(places)
        os.replace(aside, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(aside)
