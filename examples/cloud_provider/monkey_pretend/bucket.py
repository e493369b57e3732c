"""The pretend cloud's storage. A bucket is a folder, which machines reach by signed URLs as they would a real one."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from monkey.providers.cloud import Download, Login, NoLogin, Rejected, Stored, Upload
from monkey_pretend import server

_A_WEEK = 7 * 86400


def folder_in(options: Mapping[str, object]) -> Path:
    return Path(str(options.get("folder", "~/.monkey-pretend"))).expanduser()


class FolderBucket:
    def __init__(self, cloud: Path, name: str) -> None:
        self._cloud, self._name = cloud, name
        self.path = cloud / "buckets" / name

    def put(self, key: str, data: bytes) -> None:
        server.write(self._cloud, self.path / key, data)

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes | None:
        try:
            with open(self.path / key, "rb") as file:
                file.seek(span[0] if span else 0)
                return file.read(span[1] - span[0] if span else -1)
        except FileNotFoundError:
            return None

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        for folder, _, names in os.walk(self.path):
            for path in (Path(folder, name) for name in names):
                if (key := str(path.relative_to(self.path))).startswith(prefix):
                    yield key, path.stat().st_size

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.path / key).unlink(missing_ok=True)

    def download(self, key: str) -> Download:
        return Download(*server.signed(self._cloud, "GET", f"{self._name}/{key}", f"{self._name}/{key}"))

    def upload(self, prefix: str) -> Upload:
        url, headers = server.signed(self._cloud, "PUT", self._name, f"{self._name}/{prefix}")
        return Upload(url, {}, time.time() + _A_WEEK, headers)


class PretendReader:
    """Reads the data at pretend://BUCKET/KEY, which is in a pretend provider's folder under buckets/BUCKET/KEY."""

    def __init__(self, bucket: str, login: Login) -> None:
        if "folder" not in login.options:
            raise NoLogin("no pretend provider has a `folder`")
        self._bucket = FolderBucket(folder_in(login.options), bucket)
        if not self._bucket.path.is_dir():
            raise Rejected(f"there is no bucket {bucket}")

    def find(self, key: str) -> Stored | None:
        return next((each for each in self.list(key) if each.key == key), None)

    def list(self, prefix: str) -> Iterator[Stored]:
        for key, size in self._bucket.list(prefix):
            yield Stored(key, f"{size} {(self._bucket.path / key).stat().st_mtime_ns}")

    def downloads(self, prefix: str, keys: Sequence[str]) -> Sequence[Download]:
        return [self._bucket.download(key) for key in keys]
