"""Stopping a home's core, and having its history moved, backed up or restored."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from monkey._errors import MonkeyError, UsageError
from monkey._home import Home
from monkey.agent import files
from monkey.client.connection import Client, NotRunning
from monkey.client.core_process import CoreProcess
from monkey.client.launcher import start_lock
from monkey.client.watch import Frozen, note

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
    was_running = False
    with contextlib.suppress(Frozen):
        with contextlib.suppress(NotRunning):
            was_running = bool(Client(home, autostart=False, patience=_TO_ANSWER).post("core/stop"))
        if _has_ended(home):
            return was_running
    if not (process := CoreProcess.of(home)):
        raise MonkeyError(f"The core does not stop, and its process cannot be seen from here. See {home.core_record}.")
    process.kill()
    if not _has_ended(home):
        raise MonkeyError(f"The core (process {process.pid}) does not end when killed. Check the disk of {home.path}.")
    files.remove(home.core_record)
    note(f"The core (process {process.pid}) did not stop when asked, so it was killed.")
    return True


def _has_ended(home: Home) -> bool:
    try:
        with files.locked(home.core_lock, patience=_TO_STOP):
            return True
    except files.Busy:
        return False


def own_home() -> Home:
    if os.environ.get("MONKEY_CORE"):
        raise UsageError("This works on the core's own files. Run it on the core's machine, with MONKEY_CORE unset.")
    return Home.default()


def perform(home: Home, task: str, **arguments: Any) -> dict[str, Any]:
    request = json.dumps({"task": task, "home": home.path, **arguments})
    done = subprocess.run(
        [sys.executable, "-P", "-m", "monkey.core.upkeep"], input=request.encode(), stdout=subprocess.PIPE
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
                Client(home).get("core")
