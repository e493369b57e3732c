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


@contextlib.contextmanager
def core_stopped(home: Home) -> Iterator[bool]:
    """No command starts another meanwhile. Gives whether one was running."""
    home.create()
    with files.locked(home.join("start.lock")):
        was_running = False
        with contextlib.suppress(NotRunning):
            was_running = bool(Client(home, autostart=False).post("core/stop"))
        try:
            with files.locked(home.core_lock, patience=30):
                pass
        except files.Busy:
            raise MonkeyError(f"The core has not stopped. Its pid is in {home.core_record}.") from None
        yield was_running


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
