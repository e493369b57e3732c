"""Which Monkey this is. The version alone does not tell: a clone changes between releases."""

import os
import zlib
from collections.abc import Iterator
from typing import NamedTuple

PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def version() -> str:
    """The version that is installed now. Importing it from `monkey` would tie the caller to the whole public API."""
    with open(f"{PACKAGE}/__init__.py") as file:
        return file.read().partition('__version__ = "')[2].partition('"')[0]


class Build(NamedTuple):
    folder: str
    version: str
    schema: str  # the last migration of the database
    content: str  # a checksum of the files' names and sizes, which copies of one build share
    changed: int  # when the newest of them was written, in nanoseconds

    @classmethod
    def on_disk(cls) -> "Build":
        """What a core that started now would be, even if this process was loaded before an upgrade."""
        found = sorted(_files(PACKAGE, ""))
        schema = max(name.rpartition("/")[2][:4] for name, _, _ in found if "/migrations/versions/0" in name)
        content = zlib.crc32(ascii([each[:2] for each in found]).encode())
        return cls(PACKAGE, version(), schema, f"{content:08x}", max(each[2] for each in found))

    @property
    def label(self) -> str:
        return f"{self.version}+{self.content}"

    def can_replace(self, other: "Build") -> bool:
        """Of two installs, never both of each other, or they would take turns at restarting the core."""
        if self.schema < other.schema:  # It could not open the database.
            return False
        # A core imports some of its files late, so it cannot go on once they have been replaced or removed.
        if self.folder == other.folder or not os.path.isdir(other.folder):
            return self != other
        return self.label != other.label and self._age() > other._age()

    def _age(self) -> tuple[object, ...]:
        import re

        numbers, rest = re.findall(r"^([\d.]*)(.*)", self.version)[0]
        is_final = not rest.startswith(("a", "b", "rc", "dev"))
        return [int(each) for each in numbers.split(".") if each], is_final, self.schema, self.changed


def _files(folder: str, prefix: str) -> Iterator[tuple[str, int, int]]:
    """Each one's name, size and time. What editors and Python leave beside them does not count."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith((".", "__pycache__")):
                continue
            if entry.name.endswith((".py", ".html", ".js", ".css")):
                found = entry.stat()
                yield prefix + entry.name, found.st_size, found.st_mtime_ns
            elif entry.is_dir():
                yield from _files(entry.path, f"{prefix}{entry.name}/")
