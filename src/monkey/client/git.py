"""What git says of a folder."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field

from monkey.client.project import git_top


@dataclass
class Status:
    commit: str | None = None
    dirty: bool = False
    ignored: set[str] = field(default_factory=set)  # from the folder; what is inside an ignored folder is not listed


class GitFailed(Exception):
    pass


def status(folder: str, leave_out: Iterable[str] = ()) -> Status | None:
    """None if git has no say here: there is no repository, or the one around the folder ignores all of it."""
    top = git_top(folder)
    if not top:
        return None
    options = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignored=matching"]
    options += ["--untracked-files=normal", "--ignore-submodules=dirty"]
    paths = [".", *(f":(exclude,literal){path}" for path in leave_out if not _crosses_link(folder, path))]
    # A hook's GIT_DIR would point git at the wrong repository for a submodule.
    own = {"GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"}
    env = {name: os.environ[name] for name in os.environ.keys() - own} if any(map(os.getenv, own)) else None
    try:
        command = ["git", "--no-optional-locks", "status", *options, "--", *paths]
        answer = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise GitFailed("git is not installed") from None
    if answer.returncode:
        raise GitFailed(os.fsdecode(answer.stderr).strip().partition("\n")[0])
    prefix = folder[len(top) :].strip("/") + "/" * (folder != top)
    found = Status()
    for line in filter(None, os.fsdecode(answer.stdout).split("\0")):
        if line.startswith("# branch.oid ") and not line.endswith(")"):
            found.commit = line.split()[-1]
        elif line.startswith("! "):
            if prefix.startswith(line[2:]) and line.endswith("/"):
                return None
            found.ignored.add(line[2:].removeprefix(prefix).rstrip("/"))
        elif not line.startswith("#") and not line.endswith(("monkey-output/", "__pycache__/")):
            found.dirty = True
    return found


def _crosses_link(folder: str, path: str) -> bool:
    parent = os.path.join(folder, os.path.dirname(path)).rstrip("/")
    return os.path.realpath(parent) != parent
