"""pip, uv and conda on hosts that have no installer, against the lab's mirror."""

import json

import pytest

from tests.harness import Monkey
from tests.lab import SshLab, require

pytestmark = pytest.mark.xdist_group("remote-environments")

SHOW = "import sys, six, mine, monkey; print(mine.WORD, '%d.%d' % sys.version_info[:2], monkey.checkpoint())"
PROJECT = """
    [project]
    name = "mine"
    version = "1"
    requires-python = ">=3.8"
    dependencies = ["six"]
    [build-system]
    requires = ["{}"]
    build-backend = "{}"
"""
SETUPTOOLS = PROJECT.format("setuptools", "setuptools.build_meta")
HATCH = PROJECT.format("hatchling", "hatchling.build")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    require("ssh")
    with SshLab(hosts=2) as lab, Monkey(tmp_path_factory.mktemp("remote"), lab) as monkey:
        ssh = {"type": "ssh", "ssh_config": lab.ssh_config}
        monkey.set_providers(
            {"name": "new", "hosts": ["h1"], **ssh},
            {"name": "old", "hosts": ["h2"], "python": lab.python38, "before": ["export SITE=old"], **ssh},
            {"name": "local"},
        )
        yield monkey


@pytest.fixture
def monkey(shared, tmp_path):
    """One lab and core for all, and a project for each."""
    shared.project = tmp_path / "project"
    shared.write("scripts/show.py", SHOW)
    return shared


def configure(monkey, **run):
    monkey.write("job.yml", json.dumps({"run": run, "persist": ["out"]}))


def check_follows_edits(monkey, provider, package, version):
    """Two jobs import their own code, and only the first builds."""
    for word in ("first", "edited"):
        monkey.write(f"{package}/__init__.py", f"WORD = {word!r}")
        job = monkey.until_state(monkey.submit("-p", provider, "python", "scripts/show.py"), "succeeded", timeout=200)
        assert monkey.log(job["id"]) == f"{word} {version} True\n"
        assert ("built in" in monkey("logs", job["id"]).stderr) == (word == "first")


@pytest.mark.parametrize(
    ("provider", "version", "line", "package"),
    [("new", "3.11", "-e .", "mine"), pytest.param("old", "3.8", ".", "src/mine", marks=pytest.mark.soak)],
)
def test_requirements_are_found_and_built_where_there_is_no_pip(monkey, provider, version, line, package):
    monkey.write("job.yml", "persist: [out]")
    monkey.write("pyproject.toml", SETUPTOOLS)
    monkey.write("requirements.txt", line)
    check_follows_edits(monkey, provider, package, version)


def test_a_pyproject_is_built_where_there_is_no_uv(monkey):
    monkey.write("job.yml", "persist: [out]")
    monkey.write("pyproject.toml", HATCH)
    check_follows_edits(monkey, "old", "src/mine", "3.8")


def test_a_uv_lock_is_built_as_it_stands(monkey):
    monkey.write("pyproject.toml", HATCH)
    configure(monkey, env_type="uv", env_file=None)
    lock = monkey.output(monkey.run("-p", "local", "uv", "lock")) / "uv.lock"
    monkey.write("uv.lock", lock.read_bytes())
    monkey.write("pyproject.toml", HATCH.replace('["six"]', '["not-in-the-lock"]'))
    configure(monkey, env_type="uv")
    check_follows_edits(monkey, "local", "src/mine", "3.11")
    assert monkey.log(monkey.run("-p", "local", "uv run python scripts/show.py")).endswith("edited 3.11 True\n")


def test_uv_reads_requirements_and_fails_in_its_own_words(monkey):
    configure(monkey, env_type="uv")
    monkey.write("requirements.txt", b"\xef\xbb\xbfsix\r\n")
    monkey.run("-p", "old", "python", "-c", "import six")
    monkey.write("requirements.txt", "no-such-package")
    reason = monkey.info(monkey.run("-p", "old", "true", state="failed"))["reason"]
    assert reason.startswith("uv failed: ")
    assert "no-such-package" in reason


def test_conda(monkey):
    monkey.write("job.yml", "persist: [out]")
    monkey.write("pyproject.toml", SETUPTOOLS)
    monkey.write(
        "environment.yml", "name: mine\ndependencies:\n  - python=3.11\n  - six\n  - pip\n  - pip:\n    - -e .\n"
    )
    assert "h2 has no conda" in monkey.info(monkey.run("-p", "old", "true", state="failed"))["reason"]
    monkey.lab.hosts["h2"].install_conda()
    check_follows_edits(monkey, "old", "src/mine", "3.11")
    monkey.write("environment.yml", "dependencies: [no-such-package]")
    assert "no-such-package" in monkey.info(monkey.run("-p", "old", "true", state="failed"))["reason"]
