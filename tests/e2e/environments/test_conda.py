"""Conda and Python as lab hosts and clusters have them, with the real micromamba and the lab's channel."""

import json
import shutil

import pytest

from tests.harness import Monkey
from tests.lab import SshLab, require
from tests.lab.paths import CACHE

pytestmark = [pytest.mark.xdist_group("conda"), pytest.mark.timeout(600)]

# What `micromamba shell init` writes, below the line that ends the file for a shell that is not interactive.
BASHRC = """case $- in *i*) ;; *) return;; esac
export MAMBA_EXE="$HOME/tools/micromamba" MAMBA_ROOT_PREFIX="$HOME/mamba"
eval "$("$MAMBA_EXE" shell hook --shell bash)"
alias conda=micromamba
"""
MAMBA = "~/tools/micromamba --quiet --yes --root-prefix ~/mamba"
SHOW = "import six, sys; print(six.__version__, sys.prefix)"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The host's `python3` is too old, and it has no conda on its PATH."""
    require("ssh")
    with SshLab(hosts=1) as lab, Monkey(tmp_path_factory.mktemp("conda"), lab) as monkey:
        host = lab.hosts["h1"]
        host.write("/usr/local/bin/python3", "#!/bin/sh\necho python3 is Python 3.6 >&2; exit 126\n")
        host.path("/usr/local/bin/python3").chmod(0o755)
        (host.home / ".bashrc").write_text(BASHRC)
        host.run("mkdir tools")
        shutil.copy(CACHE / "conda/micromamba", host.home / "tools")
        ssh = {"type": "ssh", "hosts": ["h1"], "ssh_config": lab.ssh_config}
        monkey.set_providers({"name": "lab", **ssh, "gpus": 1})
        yield monkey


@pytest.fixture
def monkey(shared, tmp_path):
    shared.project = tmp_path / "project"
    shared.project.mkdir()
    return shared


def test_the_environment_that_before_activates_is_used_in_spite_of_a_requirements_file(monkey):
    monkey.lab.hosts["h1"].run("mkdir -p mamba/envs/e/conda-meta mamba/envs/e/bin")
    monkey.lab.hosts["h1"].run("ln -s /bin/echo mamba/envs/e/bin/python3")
    monkey.write("requirements.txt", "no-such-package")
    monkey.write("job.yml", "run: {before: [conda activate e]}")
    job = monkey.run("python3 $CONDA_DEFAULT_ENV")
    assert monkey.log(job) == "e\n"
    assert "requirements.txt is not installed" in monkey("logs", job).stderr


def test_a_gpu_job_gets_an_environment_that_was_solved_for_a_gpu(monkey):
    """The host has no driver, like a login node. A stand-in for conda tells what it would have solved for."""
    conda = monkey.lab.hosts["h1"].home / "stand-in"
    conda.write_text('#!/bin/sh\nfor to; do :; done; mkdir $to; echo "${CONDA_OVERRIDE_CUDA-cpu}" > $to/for')
    conda.chmod(0o755)
    monkey.write("environment.yml", "dependencies: [pytorch]")
    monkey.write("job.yml", "run: {env: {CONDA_EXE: ~/stand-in}}")
    variants = [["--gpus", "0"], ["--gpus", "1"], ["--gpus", "1", "--env", "CONDA_OVERRIDE_CUDA=11.8"]]
    assert [monkey.log(monkey.run(*each, "cat $CONDA_PREFIX/for")) for each in variants] == ["cpu\n", "12\n", "11.8\n"]


def finish(monkey, *words):
    job = monkey.until_state(monkey(*words).stdout.strip(), "succeeded", timeout=240)["id"]
    return job, monkey.log(job).split(), monkey("logs", job).stderr


def move_to_a_mac(monkey, job):
    """Rewrite what it recorded of its platform."""
    for path in monkey.home.glob(f"site/logs/{job}*/*runtime*"):
        lines = [json.loads(line.replace("linux-64", "osx-arm64")) for line in path.read_text().splitlines()]
        moved = {"platform": ["darwin", "arm64", ""], "prefix": "/Users/me/env", "sites": []}
        path.write_text("".join(json.dumps({**line, **moved}) + "\n" for line in lines))


@pytest.mark.soak
def test_a_rerun_gets_the_conda_packages_that_an_environment_of_the_users_has_lost(monkey):
    host = monkey.lab.hosts["h1"]
    host.run(f"{MAMBA} create --name own python=3.11 pip six")
    monkey.write("job.yml", "run: {before: [micromamba activate own]}")
    first, (version, prefix), _ = finish(monkey, "run", "python", "-c", SHOW)
    assert finish(monkey, "rerun", first)[1] == [version, prefix]

    host.run(f"{MAMBA} remove --name own six")
    again, (same, other), notes = finish(monkey, "rerun", first)
    assert same == version and other != prefix and "six changed" in notes
    assert monkey.info(again)["ran_with"]["conda"] == monkey.info(first)["ran_with"]["conda"]

    move_to_a_mac(monkey, first)
    _, (same, _), notes = finish(monkey, "rerun", first)
    assert same == version and "another platform" in notes
