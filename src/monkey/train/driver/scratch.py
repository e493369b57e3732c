"""A temporary folder, and perhaps a program that runs in it. Both go when this process does, even by SIGKILL."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# The shell waits for the end of its input, which comes when the last holder of the pipe is gone. It leads a session
# of its own, so `kill 0` reaches nothing that it did not start.
_CLEANER = """
folder=$1; shift
if [ $# -gt 0 ]; then (cd "$folder" && "$@" >log 2>&1; : >ended) </dev/null & fi
read -r _
trap '' TERM
kill 0
for try in 1 2 3 4 5 6 7 8 9 10; do rm -rf "$folder" && break; sleep 1; done
"""


@dataclass(frozen=True)
class Scratch:
    folder: Path

    @property
    def has_ended(self) -> bool:
        return (self.folder / "ended").exists()

    @property
    def said(self) -> str:
        return (self.folder / "log").read_text(errors="replace")[-2000:]


@contextlib.contextmanager
def scratch(program: Sequence[str] = (), files: Mapping[str, str] = {}, parent: str | None = None) -> Iterator[Scratch]:
    folder = Path(tempfile.mkdtemp(prefix="monkey-train-", dir=parent))
    for name, text in files.items():
        (folder / name).write_text(text)
    with subprocess.Popen(
        ["/bin/sh", "-c", _CLEANER, "monkey-train-cleaner", folder, *program],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        yield Scratch(folder)
