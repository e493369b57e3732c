"""Stopping a home's core, and having its history moved, backed up or restored."""

import contextlib
import json
import marshal
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any, NoReturn

from monkey.agent import files, processes
from monkey.client.connection.core_process import CoreProcess, other_host
from monkey.client.connection.launcher import start_core, start_lock
from monkey.client.connection.requests import Requester
from monkey.client.connection.sockets import NotRunning
from monkey.client.connection.watch import NOTE_AFTER, Frozen, note
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home

# In seconds.
_TO_ANSWER = 60  # for a core that is busy
_TO_STOP = 30


@contextlib.contextmanager
def core_stopped(home: Home) -> Iterator[bool]:
    """No command starts another meanwhile. Gives whether one was running."""
    home.create()
    with start_lock(home):
        yield stop_core(home)


def stop_core(home: Home) -> bool:
    """One that is frozen is killed. That loses nothing, since every start of a core is a recovery."""
    if host := other_host(home):
        _stop_on_other_host(home, host)
        return True
    was_running = False
    with contextlib.suppress(Frozen):
        with contextlib.suppress(NotRunning):
            was_running = bool(Requester(home, timeout=_TO_ANSWER).post("core/stop"))
        if _has_ended(home):
            _release(home)
            return was_running
    if not (process := CoreProcess.of(home)):
        raise MonkeyError(f"The core does not stop, and its process cannot be seen from here. See {home.core_record}.")
    process.kill()
    if not _has_ended(home):
        raise MonkeyError(f"The core (process {process.pid}) does not end when killed. Check the disk of {home.path}.")
    _release(home)
    note(f"The core (process {process.pid}) did not stop when asked, so it was killed.")
    return True


def _stop_on_other_host(home: Home, host: str) -> None:
    """No socket reaches it, but it looks for a file."""
    files.write_atomically(home.stop_request, b"")
    began = time.monotonic()
    while other_host(home):
        if time.monotonic() - began > NOTE_AFTER:
            note(f"Still waiting for the core on {host} to stop.")
        if time.monotonic() - began > _TO_STOP:
            raise MonkeyError(
                f"The core on {host} does not react. Run `monkey core stop` there. If {host} has restarted or is "
                f"gone for good, remove {home.core_record}."
            )
        time.sleep(0.2)


def _release(home: Home) -> None:
    """A core that was killed has left its claim on a shared home."""
    with contextlib.suppress(files.Busy), files.locked(home.core_lock, timeout=0):
        if not other_host(home):
            files.remove(home.core_record)


def _has_ended(home: Home) -> bool:
    try:
        with files.locked(home.core_lock, timeout=_TO_STOP):
            return True
    except files.Busy:
        return False


def become_core(home: Home) -> NoReturn:
    """Turn this process into the core, in place of one that a command has started."""
    import tempfile

    home.create()
    with core_stopped(home), tempfile.TemporaryFile() as environment:
        marshal.dump({processes.MARK: processes.CORE}, environment)
        environment.seek(0)
        os.dup2(environment.fileno(), 0)
    os.chdir("/")
    os.execv(sys.executable, [sys.executable, "-m", "monkey.core", home.path, "--foreground"])


def own_home() -> Home:
    if os.environ.get("MONKEY_CORE"):
        raise UsageError("This works on the core's own files. Run it on the core's machine, with MONKEY_CORE unset.")
    return Home.default()


def perform(home: Home, task: str, **arguments: Any) -> dict[str, Any]:
    request = json.dumps({"task": task, "home": home.path, **arguments})
    done = subprocess.run(
        [sys.executable, "-P", "-m", "monkey.core.backup"], input=request.encode(), stdout=subprocess.PIPE
    )
    if done.returncode:
        raise MonkeyError("That was cut short. Nothing is lost; run it again.")
    answer: dict[str, Any] = json.loads(done.stdout)
    if "error" in answer:
        raise (UsageError if answer["status"] == UsageError.exit_status else MonkeyError)(answer["error"])
    return answer


def change_database(home: Home, task: str, url: str) -> dict[str, Any]:
    """A core that was running is started again, whether or not this works."""
    perform(home, "reach", url=url)  # a mistyped URL stops no core
    was_running = False
    try:
        with core_stopped(home) as was_running:
            return perform(home, task, url=url)
    finally:
        if was_running:
            with contextlib.suppress(MonkeyError):  # the next command says why
                start_core(home, ()).close()
