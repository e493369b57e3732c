"""Building and caching environments on this machine, with no package index."""

import json
import signal
from pathlib import Path

import psutil
import pytest

from tests import wheels
from tests.harness import Monkey, is_alive, kill, until
from tests.wheels import make_wheel

pytestmark = pytest.mark.xdist_group("environments")

OWN_BACKEND = '[build-system]\nrequires = []\nbuild-backend = "wheels"\nbackend-path = ["."]\n'


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Monkey(tmp_path_factory.mktemp("environments")) as monkey:
        monkey.env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS="")
        monkey.set_providers({"name": "local", "cpus": 10, "before": ["export ORDER=provider"]})
        yield monkey


@pytest.fixture
def monkey(shared, tmp_path):
    """One core for all, and a project for each."""
    shared.project = tmp_path / "project"
    shared.project.mkdir()
    return shared


@pytest.fixture
def builds(tmp_path):
    """A file for `setup` to add a line to."""
    (tmp_path / "builds").touch()
    return tmp_path / "builds"


def configure(monkey, **run):
    monkey.write("job.yml", json.dumps({"run": run}))


def test_pip_builds_once_for_ten_jobs_and_again_only_for_new_dependencies(monkey, builds):
    for version in ("1.0", "2.0"):
        make_wheel(monkey.project / "wheels", "tiny", version)
    monkey.write("wheels.py", Path(wheels.__file__).read_bytes())
    monkey.write("pyproject.toml", OWN_BACKEND)
    monkey.write("requirements.txt", b"\xef\xbb\xbf.\r\n--find-links wheels\r\n-r more/base.txt\r\n")
    monkey.write("more/base.txt", "tiny==1.0\r\n".encode("utf-16"))
    monkey.write("src/mine.py", "WORD = 'first'")
    monkey.write("show.py", "import mine, tiny, monkey; print(mine.WORD, tiny.VERSION)")
    configure(
        monkey,
        env_type="pip",
        setup=[f"pip --version | grep $VIRTUAL_ENV && python -c 'import tiny' && echo built >> {builds}"],
    )

    jobs = monkey.python("import monkey\nfor _ in range(10): print(monkey.run(['python', 'show.py']).id)").split()
    monkey.write("src/mine.py", "WORD = 'edited'")
    edited = monkey.submit("PYTHONPATH=elsewhere python show.py")
    for job in [*jobs, edited]:
        monkey.until_state(job, "succeeded", timeout=200)
    assert [monkey.log(job) for job in [*jobs, edited]] == ["first 1.0\n"] * 10 + ["edited 1.0\n"]
    assert builds.read_text() == "built\n"
    assert not list((monkey.home / "site/envs").rglob("mine.py"))

    monkey.write("more/base.txt", "tiny==2.0")
    assert monkey.log(monkey.run("python", "show.py")) == "edited 2.0\n"


def test_a_failed_build_is_told_in_the_installers_words_and_not_cached(monkey, tmp_path):
    (tmp_path / "late").mkdir()
    monkey.write("requirements.txt", f"--find-links {tmp_path}/late\nlate\n")
    configure(monkey, env_type="pip")
    job = monkey.run("python", "-c", "import late", state="failed")
    assert "No matching distribution found for late" in monkey.info(job)["reason"]
    assert "No matching distribution found for late" in monkey("logs", job).stderr
    make_wheel(tmp_path / "late", "late")
    monkey("retry", job)
    monkey.until_state(job, "succeeded")


def start_slow_build(monkey, builds):
    """A job whose first build hangs, and that step's pid. A build fails if it meets another's leavings."""
    slow = f'echo $$ >> {builds}; mkdir half; test "$(wc -l < {builds})" -gt 1 || exec sleep 600'
    configure(monkey, env_type="none", setup=[slow])
    job = monkey.submit("true")
    return job, int(until(builds.read_text, "the build"))


def test_a_cancelled_build_ends_and_a_job_that_waited_for_it_builds_afresh(monkey, builds):
    job, step = start_slow_build(monkey, builds)
    waiting = monkey.submit("true")
    monkey.until(waiting, lambda info: "building" in (info["reason"] or ""))
    monkey("cancel", job)
    monkey.until_state(job, "cancelled")
    assert not is_alive(step)
    monkey.until_state(waiting, "succeeded")


def test_a_build_whose_runner_is_killed_starts_over(monkey, builds):
    job, step = start_slow_build(monkey, builds)
    kill(psutil.Process(step).ppid(), signal.SIGKILL)
    monkey.until_state(job, "succeeded")
    assert not is_alive(step)
    assert len(builds.read_text().split()) == 2


def test_setup_runs_again_when_a_file_that_it_names_changes(monkey, builds):
    configure(monkey, setup=["sh tools/install.sh"])
    for script, code in [("one", "a"), ("one", "b"), ("two", "b")]:
        monkey.write("tools/install.sh", f"echo {script} >> {builds}")
        monkey.write("train.py", code)
        monkey.run("true")
    assert builds.read_text() == "one\ntwo\n"


def test_before_is_sourced_for_the_build_and_every_attempt_with_the_providers_first(monkey, builds):
    before = ['export ORDER="$ORDER job $MONKEY_ATTEMPT"', "ulimit -n 321", "echo from before"]
    configure(monkey, before=before, setup=[f"echo $ORDER >> {builds}"])
    job = monkey.run("--retries", 1, "echo $ORDER $(ulimit -n); test $MONKEY_ATTEMPT = 2")
    assert monkey.log(job) == "provider job 1 321\nprovider job 2 321\n"
    assert builds.read_text() == "provider job 1\n"
    assert "from before" in monkey("logs", job).stderr


@pytest.mark.parametrize("key", ["setup", "before"])
def test_a_failing_line_fails_the_job_and_no_secret_reaches_its_reason(monkey, key):
    configure(monkey, secrets=["TOKEN"], **{key: ["echo refused $TOKEN; false", "true"]})
    job = monkey.run("echo ran", state="failed", env={"TOKEN": "canary"})
    assert monkey.info(job)["reason"] == f"`{key}` failed: refused ***"
    assert monkey.log(job) == ""


def test_a_local_job_builds_nothing_that_it_was_not_asked_to(monkey):
    monkey.write("requirements.txt", "no-such-package")
    monkey.run("python", "-c", "import psutil")
