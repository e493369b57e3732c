"""Counts what a machine's user asks of a file system."""

import contextlib
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.lab.machine import Machine
from tests.lab.process import ENV


@contextlib.contextmanager
def path_calls(machine: Machine) -> Iterator[list[str]]:
    """Gives a list that is filled, once the block ends, with the user's calls that named a path in their home."""
    calls: list[str] = []
    pids = [f"--attach={process.pid}" for process in machine.processes()]
    with tempfile.NamedTemporaryFile() as log:
        argv = ["strace", "--follow-forks", "--decode-fds", "--trace=%file", f"--output={log.name}", *pids]
        with subprocess.Popen(argv, env=ENV, stderr=subprocess.DEVNULL) as tracer:
            try:
                yield calls
            finally:
                tracer.send_signal(signal.SIGINT)
        lines = (re.sub("AT_FDCWD<.*?>", "", line) for line in Path(log.name).read_text().splitlines())
        # glibc's fstat shows as a call with an empty path.
        calls += [line for line in lines if f"/home/{machine.user}/" in line and '>, "",' not in line]
