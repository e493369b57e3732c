"""What one submit remembers to make the next one quick. Any of it may be lost."""

import contextlib
import marshal
import os
from typing import Any

from monkey.agent import files
from monkey.agent.storage import manifest
from monkey.common.home import Home


class Cache:
    """One value in the home, under a key. If it is missing or damaged it loads as an empty dict."""

    def __init__(self, home: Home, key: str) -> None:
        self._path = home.join("cache", manifest.digest_of(os.fsencode(key))[:24])

    def load(self) -> Any:
        try:
            with open(self._path, "rb") as file:
                return marshal.loads(file.read())
        except (OSError, ValueError, EOFError, TypeError):
            return {}

    def save(self, value: Any) -> None:
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            files.write_atomically(self._path, marshal.dumps(value), durable=False)
