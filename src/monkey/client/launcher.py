"""Starting a home's core. Of many clients that find none at once, one does.

A new core imports first, and does nothing to the home until it is sent its environment. So a command can start one
ahead of need, and the two get through their imports side by side.
"""

import contextlib
import marshal
import os
import subprocess
import sys
from collections.abc import Callable, Collection
from typing import NoReturn, TypeVar

from monkey._errors import MonkeyError
from monkey._home import Home
from monkey.agent import files, processes

Connection = TypeVar("Connection")

_TRIES = 5
_NEEDED_TO_START = ("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "TZ", "HOME", "PATH", "MONKEY_HOME")
_ahead: dict[str, subprocess.Popen[bytes]] = {}


def start_ahead(home: Home) -> None:
    with contextlib.suppress(MonkeyError, OSError, files.Busy):
        home.create()
        lock = os.open(home.join("ahead.lock"), os.O_RDWR | os.O_CREAT, 0o600)  # held until this command ends
        files.take_lock(lock, patience=0)
        _ahead[home.path] = _spawn(home)


def start_core(home: Home, dial: Callable[[], Connection | None], secrets: Collection[str]) -> Connection:
    env = {name: value for name, value in os.environ.items() if name not in secrets and name != processes.MARK}
    with files.locked(home.join("start.lock")):
        for _ in range(_TRIES):
            if connection := dial():
                return connection
            process = _ahead.pop(home.path, None) or _spawn(home)
            said = process.communicate(marshal.dumps(env))[0].decode(errors="replace").strip()
            if said and not said.endswith("ready"):
                raise MonkeyError(f"The core could not start. {said}")
    raise MonkeyError(f"The core keeps being killed as it starts. {home.log} may say why.")


def become_core(home: Home) -> NoReturn:
    """In place of one that a command has started."""
    import tempfile

    from monkey.client.upkeep import core_stopped

    home.create()
    with core_stopped(home), tempfile.TemporaryFile() as environment:
        marshal.dump({processes.MARK: processes.CORE}, environment)
        environment.seek(0)
        os.dup2(environment.fileno(), 0)
    os.chdir("/")
    os.execv(sys.executable, [sys.executable, "-m", "monkey.core", home.path, "--foreground"])


def _spawn(home: Home) -> subprocess.Popen[bytes]:
    env = {name: value for name, value in os.environ.items() if name.startswith(_NEEDED_TO_START)}
    return subprocess.Popen(
        [sys.executable, "-m", "monkey.core", home.path],
        cwd="/",
        env={**env, processes.MARK: processes.CORE},  # a core that a job starts is no part of that job
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
