"""What git says of a folder."""

import contextlib
import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field

from monkey.client.project.root import git_top

# A hook's would point git at the wrong repository for a submodule.
_OF_A_HOOK = {"GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"}


@dataclass(eq=False, repr=False)
class Status:
    """What one `git status` says of a folder."""

    commit: str | None = None
    branch: str | None = None
    dirty: bool = False
    changed: set[str] = field(default_factory=set)  # tracked paths that differ from the commit's, from the folder
    ignored: set[str] = field(default_factory=set)  # from the folder; what is inside an ignored folder is not listed


class GitFailed(Exception):
    """Git is missing or has refused. The submit goes on without it."""


def run(folder: str, *words: str, given: bytes = b"", may_fail: bool = False) -> bytes:
    env = (
        {name: os.environ[name] for name in os.environ.keys() - _OF_A_HOOK} if os.environ.keys() & _OF_A_HOOK else None
    )
    try:
        command = ["git", "--no-optional-locks", *words]
        answer = subprocess.run(command, cwd=folder, env=env, input=given, capture_output=True)
    except FileNotFoundError:
        raise GitFailed("git is not installed") from None
    if answer.returncode and not may_fail:
        raise GitFailed(os.fsdecode(answer.stderr).strip().partition("\n")[0])
    return answer.stdout


def status(folder: str, leave_out: Iterable[str] = ()) -> Status | None:
    """None if git has no say here: there is no repository, or the one around the folder ignores all of it."""
    top = git_top(folder)
    if not top:
        return None
    options = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignored=matching"]
    options += ["--untracked-files=normal", "--ignore-submodules=dirty"]
    paths = [".", *(f":(exclude,literal){path}" for path in leave_out if not _crosses_link(folder, path))]
    prefix = folder[len(top) :].strip("/") + "/" * (folder != top)
    found = Status()
    for line in filter(None, os.fsdecode(run(folder, "status", *options, "--", *paths)).split("\0")):
        if line.startswith("# branch.oid ") and not line.endswith(")"):
            found.commit = line.split()[-1]
        elif line.startswith("# branch.head ") and not line.endswith("(detached)"):
            found.branch = line.split()[-1]
        elif line.startswith("! "):
            if prefix.startswith(line[2:]) and line.endswith("/"):
                return None
            found.ignored.add(line[2:].removeprefix(prefix).rstrip("/"))
        elif not line.startswith("#") and not line.endswith(("monkey-output/", "__pycache__/")):
            found.dirty = True
            if fields := {"1": 8, "u": 10}.get(line[0]):
                found.changed.add(line.split(" ", fields)[-1].removeprefix(prefix))
    return found


def tags_and_remotes(folder: str) -> list[int]:
    """Times that change when a tag or a remote does. Asking git would take a process at each submit."""
    place = f"{git_top(folder)}/.git"
    for pointer in (place, "commondir"):  # a work tree or a submodule names its repository's folder in a file
        with contextlib.suppress(OSError), open(path := os.path.join(place, pointer), "rb") as file:
            place = os.path.join(os.path.dirname(path), os.fsdecode(file.read()).removeprefix("gitdir: ").strip())
    paths = [f"{place}/{name}" for name in ("config", "packed-refs", "shallow", "reftable")]
    paths += [each for each, _, _ in os.walk(f"{place}/refs/tags")]
    return [os.stat(path).st_ctime_ns for path in paths if os.path.exists(path)]


def _crosses_link(folder: str, path: str) -> bool:
    parent = os.path.join(folder, os.path.dirname(path)).rstrip("/")
    return os.path.realpath(parent) != parent
