"""A machine whose `python3` is 3.6, with a stand-in for its modules."""

import os
import shutil
import subprocess
import sys

import pytest

from monkey.providers.transport import find_python
from monkey.providers.transport.connection import HERE, Transport

# `load` knows python/3.11 only after gcc, if there is a file called hierarchical.
MODULE = """
module() {
  case "$*" in
    "-t avail") echo "/apps:"; echo python/2.7; [ -e ~/hierarchical ] || echo "python/3.11(default)" ;;
    "load gcc python") PATH=~/apps:$PATH ;;
    "load python/3.11") [ -e ~/hierarchical ] || PATH=~/apps:$PATH ;;
  esac >&2
}
PATH=~/bin
"""


@pytest.fixture
def machine(tmp_path):
    for folder in ("bin", "apps"):
        (tmp_path / folder).mkdir()
    for tool in ("bash", "sed", "grep", "sort"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    (tmp_path / "bin/python3").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bin/python3").chmod(0o755)
    (tmp_path / "apps/python3").symlink_to(os.path.realpath(sys.executable))
    (tmp_path / ".bash_profile").write_text(MODULE)
    return tmp_path


def search(machine, *before):
    env = {"HOME": str(machine), "PATH": f"{machine}/bin"}
    return find_python.search(Transport(lambda: HERE, "~/site", env=env, before=before))


def test_a_python_with_its_version_in_its_name_comes_first(machine):
    (machine / "bin/python3.9").symlink_to(os.path.realpath(sys.executable))
    assert search(machine) == f"{machine}/bin/python3.9"


def test_a_modules_python_is_found(machine):
    assert search(machine) == f"{machine}/apps/python3"


def test_the_providers_own_modules_are_loaded_and_its_other_lines_are_not_run(machine):
    (machine / "hierarchical").touch()
    assert search(machine, "echo > ~/ran", "module load gcc python") == f"{machine}/apps/python3"
    assert not (machine / "ran").exists()


def test_a_python_that_needs_its_modules_libraries_gets_them(machine):
    """The stand-in starts only with them, and names itself as the executable."""
    (python := machine / "apps/python3").unlink()
    start = f'exec -a {python} {os.path.realpath(sys.executable)} "$@"'
    python.write_text(f'#!{shutil.which("bash")}\n[ "$LD_LIBRARY_PATH" = /apps/lib ] && {start}\n')
    python.chmod(0o755)
    (machine / ".bash_profile").write_text(MODULE + "export LD_LIBRARY_PATH=/apps/lib\n")
    assert subprocess.check_output([search(machine), "-c", "print(1)"], env={}) == b"1\n"
