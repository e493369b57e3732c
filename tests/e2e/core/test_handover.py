"""Which of two Monkeys has the core. tests/e2e/core/test_upgrade.py takes over from the last release."""

import json
import shutil
from pathlib import Path

import pytest

import monkey as package
from monkey.common.build import Build
from tests.e2e.teams import join
from tests.harness import until


def install(folder, version=None):
    """The variables that make a copy of this Monkey the one that runs."""
    shutil.copytree(Path(package.__file__).parent, folder / "monkey")
    if version:
        upgrade(folder, version)
    return {"PYTHONPATH": str(folder)}


def upgrade(folder, version):
    file = folder / "monkey/__init__.py"
    file.write_text(file.read_text().replace('__version__ = "', f'__version__ = "{version}"  # was "'))


def test_of_two_installs_at_most_one_replaces_the_other(tmp_path):
    one = Build(str(tmp_path), "0.9.0", "0002", "aa", 5)
    other = one._replace(folder="/", content="bb", changed=1)
    for newer in ({"version": "0.10.0"}, {"version": "1.0rc1"}, {"schema": "0003"}, {"changed": 6}):
        assert other._replace(**newer).can_replace(one) and not one.can_replace(other._replace(**newer))
    assert one.can_replace(other._replace(version="0.9.0rc1", changed=9))
    copy = one._replace(folder="/", changed=9)
    assert not (copy.can_replace(one) or one.can_replace(copy) or one.can_replace(one))
    assert copy.can_replace(one._replace(folder=str(tmp_path / "removed")))
    assert one._replace(version="0.8.0").can_replace(one)  # in its place
    assert not one._replace(schema="0001", changed=9).can_replace(one)


def test_the_newer_install_takes_over_once_and_the_older_says_so_once(monkey, tmp_path):
    newer, gate = install(tmp_path / "newer", "99.0"), monkey.gate()
    job = monkey.submit(f"echo up; {gate.wait}")
    monkey.until_logged(job, "up")
    commands = [monkey.start("list", "jobs", env=newer) for _ in range(2)]
    assert sum(b"Restarted the core" in each.communicate()[1] for each in commands) == 1
    status = monkey.json("core", "status")
    assert status["version"] == "99.0"
    assert "It is newer, so it stays" in monkey("list", "jobs").stderr
    gate.open()
    assert "newer" not in monkey("wait", job).stderr
    assert (monkey.core_pid(), len(monkey.info(job)["attempts"])) == (status["pid"], 1)


@pytest.mark.soak
def test_a_service_is_upgraded_in_its_own_process_and_by_no_other_install(monkey, tmp_path):
    own, other = install(tmp_path / "own"), install(tmp_path / "other", "99.0")
    monkey("core", "start", "--listen", "127.0.0.1:0")
    service = monkey.start("core", "start", "--foreground", env=own)
    until(lambda: monkey.core_pid() == service.pid, "the service to be the core")
    assert monkey("list", "jobs").stderr.count("monkey:") == 0  # It is a copy of this build.
    assert "as a service does" in monkey("list", "jobs", env=other).stderr
    upgrade(tmp_path / "own", "98.0")
    status = json.loads(monkey("core", "start", "--json", env=own).stdout)
    assert (status["version"], status["pid"], service.poll()) == ("98.0", service.pid, None)
    with join(monkey, "ann", tmp_path) as ann:
        assert ["is Monkey 98.0+" in ann("list", "jobs").stderr for _ in range(2)] == [True, False]
    service.terminate()
    assert service.wait() == 0


@pytest.mark.soak
def test_no_core_is_replaced_from_a_job_or_by_an_install_that_lacks_an_extra(monkey, tmp_path):
    newer = install(tmp_path / "newer", "99.0")
    monkey(
        "wait", monkey.sweep("--sampler", "tpe", "--trials", 1, "--minimize", "a", "-P", "n=1,2", "echo a: {n}")["id"]
    )
    core = monkey.core_pid()
    monkey.run("--env", f"PYTHONPATH={newer['PYTHONPATH']}", "monkey list jobs")
    (tmp_path / "newer/sitecustomize.py").write_text("import sys; sys.modules['optuna'] = None")
    assert "lacks optuna" in monkey("list", "jobs", env=newer).stderr
    assert monkey.core_pid() == core
