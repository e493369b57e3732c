"""Which folder is the project, and what its job.yml says."""

import contextlib
import functools
import os
import pwd
from collections.abc import Iterator

from monkey.agent import files
from monkey.agent.storage import manifest
from monkey.common import build
from monkey.common.errors import UsageError
from monkey.common.frozen import frozen
from monkey.common.home import Home
from monkey.spec.job.config import JobFile


@frozen()
class Project:
    """The folder that a job is submitted from, as `find_project` finds it."""

    root: str
    job_file: str | None
    workdir: str  # where the user stands, from the root

    def is_home(self) -> bool:
        """Nobody means to send all of such a folder, unless a job.yml there says so."""
        return not self.job_file and _is_home(self.root)

    def name(self) -> str:
        return self.settings().project_name or os.path.basename(self.root) or "root"

    def settings(self) -> JobFile:
        if not self.job_file:
            return JobFile()
        try:
            with open(self.job_file, "rb") as file:
                return _parse(self.job_file, file.read(1 << 21))
        except OSError as error:
            raise UsageError(f"Cannot read {self.job_file}: {error.strerror}.") from None


@functools.lru_cache(8)
def _parse(path: str, content: bytes) -> JobFile:
    """Remembered, on disk too: importing a YAML parser would be a sixth of the time of a submit."""
    import pickle

    readers = [os.stat(f"{build.PACKAGE}/spec/job/{name}.py").st_mtime_ns for name in ("job_file", "options")]
    key = (content, build.version(), readers, [*JobFile.__dataclass_fields__])
    cache = Home.default().join("cache", manifest.digest_of(os.fsencode(path))[:24])
    with contextlib.suppress(Exception), open(cache, "rb") as file:
        known, settings = pickle.load(file)
        if known == key and isinstance(settings, JobFile):
            return settings
    from monkey.spec.job.job_file import load_job_file

    settings = load_job_file(path)
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read(1 << 21) == content:  # it may have been saved again meanwhile
            files.write_atomically(cache, pickle.dumps((key, settings)), durable=False)
    return settings


def find_project(job_file: str | os.PathLike[str] | None = None) -> Project:
    try:
        here = os.getcwd()
    except FileNotFoundError:
        raise UsageError("The current folder has been removed. Change to one that exists.") from None
    if job_file:
        root = os.path.realpath(os.path.dirname(os.path.abspath(job_file)))
        job_file = os.path.join(root, os.path.basename(job_file))
    else:
        folders = [folder for folder in _upwards(here) if folder == here or not _is_home(folder)]
        job_file = next(filter(os.path.lexists, (os.path.join(folder, "job.yml") for folder in folders)), None)
        root = os.path.dirname(job_file) if job_file else top if (top := git_top(here)) in folders and top else here
    workdir = os.path.relpath(here, root)
    return Project(root, job_file, "." if workdir.split("/")[0] == ".." else workdir)


def git_top(folder: str) -> str | None:
    return next((each for each in _upwards(folder) if os.path.exists(os.path.join(each, ".git"))), None)


def _is_home(folder: str) -> bool:
    """Or a folder above it. With sudo, or HOME changed, the account's own home still counts."""
    return any(f"{home}/".startswith(f"{folder.rstrip('/')}/") for home in _homes(os.path.expanduser("~")))


@functools.cache
def _homes(usual: str) -> list[str]:
    homes = [usual]
    with contextlib.suppress(KeyError):
        homes.append(pwd.getpwuid(int(os.environ.get("SUDO_UID") or os.getuid())).pw_dir)
    return [os.path.realpath(home) for home in homes]


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)
