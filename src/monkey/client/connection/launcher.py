"""Starting a home's core. Of many clients that find none at once, one does.

A new core imports first, and does nothing to the home until it is sent its environment. So a command can start one
ahead of need, and the two get through their imports side by side.
"""

import contextlib
import functools
import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Collection
from typing import TYPE_CHECKING

from monkey.agent import files, processes
from monkey.common.errors import MonkeyError
from monkey.common.home import Home

if TYPE_CHECKING:
    import socket

_TRIES = 5
_NEEDED_TO_START = ("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "TZ", "HOME", "PATH", "MONKEY_HOME")
_ahead: dict[str, subprocess.Popen[bytes]] = {}


def start_ahead(home: Home) -> None:
    with contextlib.suppress(MonkeyError, OSError, files.Busy):
        home.create()
        lock = os.open(home.join("ahead.lock"), os.O_RDWR | os.O_CREAT, 0o600)  # held until this command ends
        files.take_lock(lock, timeout=0)
        _ahead[home.path] = _spawn(home)


def start_lock(home: Home) -> contextlib.AbstractContextManager[int]:
    """Whoever starts or stops a core holds it."""
    from monkey.client.connection.watch import wait_for_lock

    path = home.join("start.lock")
    holder = f"another command, which is starting the core or moving its history and holds {path}"
    return wait_for_lock(functools.partial(files.locked, path), holder)


def start_core(home: Home, secrets: Collection[str]) -> "socket.socket":
    with start_lock(home):
        return start_locked(home, secrets)


def start_locked(home: Home, secrets: Collection[str]) -> "socket.socket":
    from monkey.client.connection.sockets import dial

    env = {name: value for name, value in os.environ.items() if name not in secrets and name != processes.MARK}
    for _ in range(_TRIES):
        if connection := dial(home.socket()):
            return connection
        process = _ahead.pop(home.path) if home.path in _ahead else _spawn(home)
        said = _hear_out(home, process, marshal.dumps(env))
        if said and not said.endswith("ready"):
            raise MonkeyError(f"The core could not start. {said}")
    raise MonkeyError(f"The core keeps being killed as it starts. {home.log} may say why.")


def _hear_out(home: Home, process: subprocess.Popen[bytes], environment: bytes) -> str:
    """What it says until it is ready or has ended. A migration may take long."""
    from monkey.client.connection.watch import INTERVAL, Watch

    # In a thread, since `communicate` does not go on sending after a timeout.
    watch, said = Watch(home), list[bytes]()
    talk = threading.Thread(target=lambda: said.append(process.communicate(environment)[0]), daemon=True)
    talk.start()
    talk.join(INTERVAL)
    while talk.is_alive():
        watch.check()
        talk.join(INTERVAL)
    return said[0].decode(errors="replace").strip()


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
