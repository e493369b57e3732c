"""Looks into zip and tar archives, at a cost that does not grow beyond a bound."""

import contextlib
import itertools
from collections.abc import Iterator

ENDINGS = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_MOST_READ = 10_000  # members; a dataset's shard would take longer to go through than to hash
_MOST_UNPACKED = 64 << 20


def members(path: str, largest: int) -> Iterator[tuple[str, bytes]]:
    """Each file's path, with its content if that is at most `largest` and can be read. Damage ends the list."""
    with contextlib.suppress(Exception):  # Each kind of compression has errors of its own.
        yield from _of_zip(path, largest) if path.endswith(".zip") else _of_tar(path, largest)


def _of_zip(path: str, largest: int) -> Iterator[tuple[str, bytes]]:
    import zipfile

    with zipfile.ZipFile(path) as archive:
        for count, each in enumerate(archive.infolist()):
            is_read = count < _MOST_READ and each.file_size <= largest and not each.flag_bits & 1  # It is encrypted.
            if not each.is_dir():
                yield each.filename, archive.read(each) if is_read else b""


def _of_tar(path: str, largest: int) -> Iterator[tuple[str, bytes]]:
    import tarfile

    with tarfile.open(path) as archive:
        for each in itertools.islice(archive, _MOST_READ):
            if each.isfile():
                file = archive.extractfile(each) if each.size <= largest else None
                yield each.name, file.read() if file else b""
            if each.offset_data + each.size > _MOST_UNPACKED and not path.endswith(".tar"):
                return
