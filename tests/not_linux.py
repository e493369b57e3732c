"""`--not-linux=all` runs the tests of local jobs on a Python that gives Monkey no /proc and no call of Linux's own.

That takes the paths that a Mac does: `ps`, `lsof` and `mount`, and looking in place of inotify. It is no Mac: the
kernel, the file system and those programs are still Linux's.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests import harness

# Both lists have parts of tests' ids. For `--not-linux=quick`, a test of each thing that is done in another way:
QUICK = (
    "test_not_linux.py",
    "test_stopping.py",
    "test_one_word_is_a_shell_line",
    "test_a_killed_runners_processes_are_ended",
    "test_what_a_longer_command_left_running",
    "test_the_next_attempt_finds_the_folder",
    "test_a_save_that_is_cut_short_gives_way_to_the_last_whole_one[os.kill",
    "test_what_a_job_writes_into_its_data",
    "test_real_tensorboard_files",
    "test_the_newer_install_takes_over",
)

# These ask for what only Linux can do. docs/reference/limits.md tells users.
LINUX_ONLY = (
    # To adopt orphans.
    "test_cancel_ends_every_descendant",
    "test_a_command_that_ends_at_once_lasts",
    # To mount, as root.
    "no_other_job_sees_it[True]",
    "test_a_large_file_that_is_shared_is_read_only_even_for_root",
    # To see which files a job reads.
    "test_a_job_that_starts_over_is_told_so",
    "test_only_progress_earns_more_attempts[Path(f'results-",
    "test_only_progress_earns_more_attempts[os.makedirs",
    # To take a lease on a file.
    "test_a_stop_finds_the_moment_between_saves_that_come_back_to_back",
    # The release knows only the `mount` of macOS.
    "test_upgrade.py",
)

# Appended to `encodings`, the one module that Python reads from a file even with `-I -S`, as the agent is started.
_DISGUISE = """
import posix as _posix

class _Platform(str):
    "Other packages must go on finding their Linux builds."
    __hash__ = str.__hash__
    def __eq__(self, other):
        return not sys._getframe(1).f_globals["__name__"].startswith("monkey") and str.__eq__(self, other)
    def __ne__(self, other):
        return sys._getframe(1).f_globals["__name__"].startswith("monkey") or str.__ne__(self, other)

def _hide(path):
    if isinstance(path, str) and path.startswith(("/proc", "/sys/")):
        if "monkey" in sys.modules or "monkey_agent" in sys.modules:
            raise FileNotFoundError(2, "No such file or directory", path)

def _hiding(call):
    return lambda path, *more, **how: _hide(path) or call(path, *more, **how)

sys.platform = _Platform(sys.platform)
sys.addaudithook(lambda event, given: event in ("open", "os.listdir", "os.scandir") and _hide(given[0]))
for _name in ("stat", "lstat", "readlink"):
    setattr(_posix, _name, _hiding(getattr(_posix, _name)))
for _name in dir(_posix):
    if _name.endswith(("affinity", "xattr")) or _name in (
        "O_PATH O_TMPFILE O_DIRECT copy_file_range eventfd fdatasync memfd_create pidfd_open pipe2 posix_fadvise "
        "posix_fallocate splice waitid"
    ).split():
        delattr(_posix, _name)
"""


def pytest_addoption(parser):
    parser.addoption("--not-linux", choices=["all", "quick"], help=__doc__.partition("\n")[0])


def pytest_collection_modifyitems(config, items):
    if not (extent := config.getoption("--not-linux")):
        return

    def is_wanted(item):
        if any(part in item.nodeid for part in LINUX_ONLY):
            return False
        if extent == "quick":
            return any(part in item.nodeid for part in QUICK)
        monkeys = item._fixtureinfo.name2fixturedefs.get("monkey", ())
        return "warm" in item.fixturenames or [each.func.__module__ for each in monkeys] == ["tests.conftest"]

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session", autouse=True)
def _not_linux(request, tmp_path_factory):
    if request.config.getoption("--not-linux"):
        harness.BIN = _install(tmp_path_factory.mktemp("python"))


def _install(prefix):
    """A Python of links to this one and its packages. Returns its `bin`."""
    library = Path(sysconfig.get_path("stdlib"))
    own = prefix / library.relative_to(sys.base_prefix)
    (own / "encodings").mkdir(parents=True)
    (own / "encodings/__init__.py").write_text((library / "encodings/__init__.py").read_text() + _DISGUISE)
    (own / "site-packages").symlink_to(sysconfig.get_path("purelib"))
    shared = library.parent.glob("libpython*")
    for path in (*library.iterdir(), *library.glob("encodings/*.py"), *shared):
        if not os.path.lexists(link := prefix / path.relative_to(sys.base_prefix)):
            link.symlink_to(path)

    (prefix / "bin").mkdir()
    python = Path(shutil.copy(os.path.realpath(sys.executable), prefix / "bin/python"))
    python.with_name("python3").symlink_to(python)
    python.with_name("monkey").write_text(f"#!{python}\nfrom monkey.cli import main\nmain()\n")
    python.with_name("monkey").chmod(0o755)
    return python.parent
