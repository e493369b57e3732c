"""Starting a home's core. Of many clients that find none at once, one does."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Collection

from monkey._errors import MonkeyError
from monkey._home import Home
from monkey.agent import files, processes

_TRIES = 5


def start_core(home: Home, dial: Callable[[], socket.socket | None], secrets: Collection[str]) -> socket.socket:
    # A core that a job starts is no part of that job.
    env = {name: value for name, value in os.environ.items() if name not in secrets}
    env[processes.MARK] = processes.CORE
    with files.locked(home.join("start.lock")):
        for _ in range(_TRIES):
            if connection := dial():
                return connection
            started = subprocess.run(
                [sys.executable, "-m", "monkey.core", home.path],
                cwd="/",
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                errors="replace",
            )
            said = started.stdout.strip()
            if said and not said.endswith("ready"):
                raise MonkeyError(f"The core could not start. {said}")
    raise MonkeyError(f"The core keeps being killed as it starts. {home.log} may say why.")
