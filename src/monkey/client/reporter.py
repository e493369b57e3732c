"""How the client talks to its user."""

import contextlib
import sys
from collections.abc import Iterator

from monkey.agent.storage.snapshot import Progress


class Reporter:
    """Gives the user notes, questions and progress while the client works.

    The Python API uses it as it is: each note is printed once, and no question is asked. The commands use `Terminal`.
    """

    _said: set[str] = set()  # noqa: RUF012

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            print(f"monkey: {text}", file=sys.stderr)

    def agree(self, question: str) -> bool:
        return False

    def ask(self, question: str) -> bool | None:
        """None if nobody is there to answer."""
        return None

    @contextlib.contextmanager
    def progress(self, doing: str) -> Iterator[Progress | None]:
        yield None


def some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
