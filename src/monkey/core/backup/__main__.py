"""Reads a task as JSON from standard input, which keeps a password off the command line, and answers likewise."""

import json
import os
import sqlite3
import sys
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError

from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core.backup import backup, moving, restore
from monkey.core.store.db.server import said

_TASKS: dict[str, Callable[..., dict[str, object]]] = {
    "reach": moving.reach,
    "use": moving.use,
    "move": moving.move,
    "backup": backup.back_up,
    "check_restore": restore.check,
    "restore": restore.restore,
}


def main() -> None:
    task = json.load(sys.stdin)
    os.umask(0o077)
    try:
        answer = _TASKS[task.pop("task")](Home(task.pop("home")), **task)
    except (MonkeyError, OSError) as error:
        answer = {"error": str(error), "status": getattr(error, "exit_status", 1)}
    except (DBAPIError, sqlite3.Error) as error:
        answer = {"error": f"The database failed: {said(error)}. Nothing is lost; run this again.", "status": 1}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
