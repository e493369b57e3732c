"""The files of a project that travel as secrets do: `.env` and ignored settings."""

import contextlib
import os

from monkey.client.project.ignored import LARGEST_SETTINGS, MOST_SETTINGS
from monkey.common.answers import Answers

ENV, SETTINGS = "env", "settings"  # topics of `Answers`
NAMED = "named"  # A settings file that the command names needs no answer.
_MOST_BYTES = 384 << 10  # In base64 they must fit in a Kubernetes Secret.


class PrivateFiles:
    """Their content and the question that each hangs on. They go to the core with the secrets, and into no snapshot."""

    def __init__(self, root: str, answers: Answers) -> None:
        self._root = root
        self._answers = answers
        self.contents: dict[str, bytes] = {}
        self.topics: dict[str, str] = {}

    def read(self, path: str) -> bytes | None:
        """None for a folder, or a file that is too large to be one of these."""
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), open(f"{self._root}/{path}", "rb") as file:
            if len(content := file.read(LARGEST_SETTINGS + 1)) <= LARGEST_SETTINGS:
                return content
        return None

    def have_room_for(self, paths: list[str]) -> bool:
        size = sum(map(len, self.contents.values())) + sum(os.stat(f"{self._root}/{each}").st_size for each in paths)
        return len(self.contents) + len(paths) <= MOST_SETTINGS and size <= _MOST_BYTES

    def add(self, path: str, topic: str) -> bool:
        if (content := self.read(path)) is not None:
            self.contents[path], self.topics[path] = content, topic
        return content is not None

    def remove(self, path: str) -> None:
        del self.contents[path], self.topics[path]

    def staying(self) -> dict[str, str]:
        """Those that may not leave this machine, with the topic of each."""
        return {path: topic for path, topic in self.topics.items() if topic != NAMED and not self._answers.get(topic)}

    def encoded(self, *, far: bool) -> dict[str, str]:
        """For the core, which may be on another machine itself."""
        from binascii import b2a_base64

        sent = self.contents.keys() - (self.staying() if far else ())
        return {path: b2a_base64(self.contents[path], newline=False).decode() for path in sorted(sent)}
