"""Monkey works as it is distributed, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.harness import Monkey, git

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.soak)])
def test_a_fresh_install_runs_a_job_with_no_set_up(tmp_path, source):
    def pip(*words):
        subprocess.run([sys.executable, "-m", "pip", "--quiet", *words], check=True, cwd=tmp_path)

    clone, venv = tmp_path / "clone", tmp_path / "a venv"
    shutil.copytree(ROOT / "src", clone / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    if source == "wheel":
        pip("wheel", "--no-deps", clone)
        (requirement,) = tmp_path.glob("monkey_runner-*.whl")
    else:
        git(clone, "init")
        git(clone, "add", ".")
        git(clone, "commit", "-m", "Release")
        requirement = f"git+{clone.as_uri()}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip("--python", venv / "bin/python", "install", "--no-deps", requirement)
    # The dependencies are borrowed, which is quick. Their folder's own .pth files, and so the checkout, stay unseen.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(clone)

    with Monkey(tmp_path) as monkey:
        monkey.home.rmdir()
        how = {"cwd": monkey.project, "env": {**monkey.env, "PATH": os.defpath, "PYTHONPATH": ""}, "text": True}
        assert subprocess.check_output([venv / "bin/monkey", "run", "-f", "echo", "hi"], **how) == "hi\n"
        where = subprocess.check_output([venv / "bin/python", "-c", "import monkeycli as m; print(m.__file__)"], **how)
        assert where.startswith(str(packages))
