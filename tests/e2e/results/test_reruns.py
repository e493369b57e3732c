"""`rerun`, `diff`, `checkout` and `retry --latest-code`."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests import wheels
from tests.harness import Monkey, files_in, git, until
from tests.lab import FakeGpus, SshLab, require
from tests.lab.paths import CACHE
from tests.wheels import make_wheel

pytestmark = [pytest.mark.xdist_group("reruns"), pytest.mark.timeout(600)]  # some build three environments

BACKEND = '[build-system]\nrequires = []\nbuild-backend = "wheels"\nbackend-path = ["."]\n'
SHOW = "import tiny, mine; print(tiny.VERSION, mine.WORD)"


@pytest.fixture(scope="module")
def lab():
    require("ssh")
    with SshLab(hosts=1) as lab:
        yield lab


@pytest.fixture
def remote(lab, tmp_path):
    with Monkey(tmp_path, lab) as monkey:
        monkey.set_providers({"name": "lab", "type": "ssh", "hosts": ["h1"], "ssh_config": lab.ssh_config})
        yield monkey


def rerun(monkey, job, *words, **how):
    """The new job, once it has succeeded."""
    return monkey.until_state(monkey("rerun", job, *words, **how).stdout.strip(), "succeeded", timeout=240)["id"]


def delete_project(monkey):
    shutil.rmtree(monkey.project)
    monkey.project.mkdir()


def make_package(monkey):
    """The project becomes the package `mine`, which can be built with no index."""
    monkey.write("wheels.py", Path(wheels.__file__).read_bytes())
    monkey.write("pyproject.toml", BACKEND)
    monkey.write("src/mine.py", "WORD = 'mine'")


def test_a_trial_reruns_with_all_its_inputs_when_the_project_is_gone(monkey):
    monkey.write("job.yml", "data: [data]\npersist: [out]\nrun: {secrets: [TOKEN]}")
    monkey.write("data/set", "data\n")
    monkey.write("out/state", "seed\n")
    monkey.write(
        "sub/t.sh", 'echo "$1 $RATE ${TOKEN%?} $SHELLS"; cat ../data/set ../out/state; echo used > ../out/state'
    )
    words = ["--no-fresh", "-P", "lr=0.10,0.2", "--env", "RATE={lr}", "sh", "t.sh", "{lr}"]
    started = monkey("sweep", "--json", *words, cwd="sub", env={"TOKEN": "old", "SHELLS": "own"})
    trial = json.loads(started.stdout)["jobs"][0]
    monkey("wait", "--all")
    delete_project(monkey)
    monkey("gc", "--caches")

    again = rerun(monkey, trial[-3:])
    assert monkey.log(again) == monkey.log(trial) == "0.10 0.10 ol own\ndata\nseed\n"
    info = monkey.info(again)
    assert (info["rerun_of"], info["params"], info["sweep"]) == (trial, {"lr": "0.10"}, None)
    assert "the same inputs" in monkey("diff", trial, again).stderr
    monkey("rm", json.loads(started.stdout)["id"])
    monkey("gc")
    other = rerun(monkey, again, "--", "sh", "t.sh", "--eval", env={"TOKEN": "renewed"})
    assert monkey.log(other) == "--eval 0.10 renewe own\ndata\nseed\n"
    assert monkey.info(other)["params"] == {"eval": True}


def test_a_role_gets_a_trials_value_as_one_word_and_so_does_its_rerun(monkey):
    roles = {"worker": {"command": "printf '<%s>' {word}"}}
    monkey.write("job.yml", json.dumps({"roles": roles}))
    (trial,) = json.loads(monkey("sweep", "--json", "-P", "word=a b", "true").stdout)["jobs"]
    monkey.until_state(trial, "succeeded")
    assert monkey.log(trial) == monkey.log(rerun(monkey, trial)) == "<a b>"


@pytest.mark.parametrize("flag", ["-p", "-i"])
def test_a_rerun_in_a_named_place_keeps_what_job_yml_asks_of_its_provider(monkey, flag):
    monkey.write("job.yml", "providers: [{name: local, machine_type: large}]")
    first = monkey.info(monkey.run("true"))
    again = rerun(monkey, first["id"], flag, first["provider" if flag == "-p" else "instance"])
    with contextlib.closing(sqlite3.connect(monkey.home / "monkey.db")) as db:
        ((body,),) = db.execute("SELECT body FROM specs JOIN jobs ON spec = specs.id WHERE jobs.id = ?", [again])
    assert json.loads(body)["providers"][0]["options"]["machine_type"] == "large"


def check_versions_are_kept(monkey, index, env_type):
    make_wheel(index, "tiny", "1.0")
    make_package(monkey)
    monkey.write("requirements.txt", f"--no-index\n--find-links {index}\ntiny\n-e .\n")
    monkey.write("job.yml", f"run: {{env_type: {env_type}, env_file: requirements.txt}}")
    first = monkey.until_state(monkey.submit("python", "-c", SHOW), "succeeded", timeout=240)["id"]
    assert "built in" not in monkey("logs", rerun(monkey, first)).stderr
    make_wheel(index, "tiny", "2.0")
    delete_project(monkey)
    monkey("gc", "--caches")
    # The unpinned one goes first, so that the cache holds the wrong version.
    today, pinned = rerun(monkey, first, "--unpinned"), rerun(monkey, first)
    assert [monkey.log(job) for job in (first, today, pinned)] == ["1.0 mine\n", "2.0 mine\n", "1.0 mine\n"]
    assert monkey.json("diff", pinned, today)["packages"] == {"tiny": ["1.0", "2.0"]}


@pytest.mark.soak
def test_pip_installs_the_recorded_versions(monkey, tmp_path):
    check_versions_are_kept(monkey, tmp_path / "index", "pip")


@pytest.fixture
def with_uv(monkey, tmp_path):
    require("ssh")  # for the lab's copy of uv
    shutil.unpack_archive(next(CACHE.glob("simple/uv/*.whl")), tmp_path / "uv", "zip")
    (uv,) = tmp_path.glob("uv/*/scripts/uv")
    uv.chmod(0o755)
    monkey.env.update(PATH=f"{uv.parent}:{monkey.env['PATH']}", UV_NO_CACHE="1")
    return monkey


def test_uv_installs_the_recorded_versions(with_uv, tmp_path):
    check_versions_are_kept(with_uv, tmp_path / "index", "uv")


def test_a_git_requirement_is_installed_at_the_recorded_commit(with_uv, tmp_path):
    monkey, library = with_uv, tmp_path / "library"
    library.mkdir()
    git(library, "init")
    (library / "pyproject.toml").write_text(BACKEND)

    def commit(word):
        builder = f"def build_wheel(to, *_): return make_wheel(to, 'lib', files={{'lib.py': 'print({word})'}}).name"
        (library / "wheels.py").write_text(Path(wheels.__file__).read_text() + builder)
        git(library, "add", ".")
        git(library, "commit", "-m", word)

    commit(1)
    monkey.write("requirements.txt", f"--no-index\nlib @ git+{library.as_uri()}")
    monkey.write("job.yml", "run: {env_type: uv, env_file: requirements.txt}")
    first = monkey.run("python", "-c", "import lib")
    commit(2)
    monkey("gc", "--caches")
    assert [monkey.log(rerun(monkey, first, *how)) for how in (["--unpinned"], [])] == ["2\n", "1\n"]


def test_the_users_own_environment_is_replaced_once_it_has_changed_or_gone(monkey, tmp_path):
    venv, index = monkey.project / ".venv", tmp_path / "index"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "mine.pth").write_text(f"{monkey.project}/src\n")
    monkey.write("src/mine.py", "WORD = 'mine'")
    shutil.unpack_archive(make_wheel(index, "tiny", "1.0"), site, "zip")
    env = {"PATH": f"{venv}/bin:{monkey.env['PATH']}", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index)}
    first = monkey.run(f'python -c "{SHOW}" && .venv/bin/python -c "{SHOW}"', env=env)
    assert monkey.info(first)["ran_with"]["packages"] == {"tiny": "1.0"}
    assert "anew" not in monkey("logs", rerun(monkey, first)).stderr

    shutil.rmtree(site / "tiny-1.0.dist-info")
    shutil.unpack_archive(make_wheel(index, "tiny", "2.0"), site, "zip")
    changed = rerun(monkey, first)
    assert monkey.log(rerun(monkey, first, "--unpinned")) == "2.0 mine\n" * 2
    assert files_in(monkey.output(changed)) == {}
    delete_project(monkey)
    gone = rerun(monkey, changed)
    assert monkey.log(changed) == monkey.log(gone) == "1.0 mine\n" * 2


@pytest.mark.soak
def test_conda_installs_the_recorded_packages_and_the_project(remote, tmp_path):
    monkey, host = remote, remote.lab.hosts["h1"]
    host.install_conda()
    make_package(monkey)
    make_wheel(host.home / "index", "tiny", "1.0")
    monkey.write("environment.yml", "dependencies:\n- python=3.11\n- pip\n- pip:\n  - tiny\n  - -e .\n")
    monkey.write("job.yml", "run: {before: ['export PIP_FIND_LINKS=~/index']}")
    first = monkey.until_state(monkey.submit("python", "-c", SHOW), "succeeded", timeout=240)
    assert any("/python-3.11" in url for url in first["ran_with"]["conda"])
    make_wheel(host.home / "index", "tiny", "2.0")
    monkey("gc", "--caches")
    again = rerun(monkey, first["id"])
    assert monkey.log(again) == "1.0 mine\n"
    assert monkey.info(again)["ran_with"] == first["ran_with"]


def test_a_rerun_takes_the_same_model_of_gpu_while_there_is_one(monkey, tmp_path):
    def restart():
        monkey("core", "stop")
        until(lambda: monkey.json("list", "instances")[0]["gpus"])

    gpus = FakeGpus(tmp_path / "bin", ["Tesla T4", "NVIDIA A100"])
    monkey.env["PATH"] = f"{gpus.folder}:{monkey.env['PATH']}"
    gpus.hold(0)
    first = monkey.run("--gpus", 1, "echo $CUDA_VISIBLE_DEVICES")
    assert monkey.info(first)["ran_with"]["hardware"]["gpus"] == ["NVIDIA A100"]
    gpus.free(0)
    restart()
    assert [monkey.log(rerun(monkey, first, *how)) for how in ([], ["--unpinned"])] == ["1\n", "0\n"]
    FakeGpus(gpus.folder, ["Tesla T4"])
    restart()
    assert "ran on a NVIDIA A100, and there is none now" in monkey("rerun", "-f", first).stderr


def test_info_diff_and_checkout_tell_exactly_what_ran(warm, tmp_path):
    monkey = warm
    before = {"a b.py": b"1\n2", "dos.txt": b"x\r\n\xe9\r\n", "gone": b"", "turns": b"t\n", "run.sh": b"", "bin": b"\0"}
    after = {"a b.py": b"1\n3\n", "dos.txt": b"y\r\n\xe9\r\n", 'new/"é\t': b"n\n", "empty": b"", "bin": b"\0\1"}
    for path, content in {**before, "data/set": b"1"}.items():
        monkey.write(path, content)
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        monkey.git(*words)
    first = monkey.run("--data", "data", "python", "-c", "pass", "--lr", "1")
    for path in ("gone", "turns"):
        (monkey.project / path).unlink()
    for path, content in {**after, "data/set": b"2"}.items():
        monkey.write(path, content)
    (monkey.project / "turns").symlink_to("empty")
    (monkey.project / "run.sh").chmod(0o755)
    second = monkey.run("--data", "data", "python", "-c", "pass", "--lr", "2")

    info = monkey.json("info", second)
    assert (info["commit"], info["dirty"]) == (monkey.git("rev-parse", "HEAD"), True)
    assert info["ran_with"]["python"] == sys.version.split()[0]
    assert info["ran_with"]["packages"]["pytest"] == pytest.__version__
    assert info["ran_with"]["hardware"]["processor"] in monkey("info", second).stdout

    found = monkey.json("diff", first, second)
    assert found["command"] == ["python -c pass --lr 1", "python -c pass --lr 2"]
    assert (found["params"], found["data"], found["packages"]) == ({"lr": ["1", "2"]}, {"data/set": "changed"}, {})
    assert [found["files"][path] for path in ("gone", "empty", "bin")] == ["removed", "added", "changed"]

    old, new = tmp_path / "old", tmp_path / "new"
    monkey("checkout", first, old)
    monkey("checkout", second, new)
    assert "in the way" in monkey("checkout", first, new, status=2).stderr
    assert {path.name: path.read_bytes() for path in old.iterdir()} == before
    (tmp_path / "patch").write_bytes(monkey("diff", first, second, text=False).stdout)
    git(old, "apply", tmp_path / "patch")
    assert files_in(old) == {**files_in(new), "bin": "\0"}
    assert (old / "turns").is_symlink()
    assert (old / "run.sh").stat().st_mode & 0o100


def test_a_job_retried_with_the_latest_code_goes_on_from_its_checkpoint(warm):
    monkey = warm
    monkey.write("t.sh", "echo 7 > out/step; exit 1")
    failed = monkey.info(monkey.run("--persist", "out", "sh", "t.sh", state="failed"))
    monkey.write("t.sh", "echo mended at $(cat out/step)")
    monkey.write("out/step", "not this")
    monkey("retry", failed["id"], "--latest-code")
    info = monkey.until_state(failed["id"], "succeeded")
    assert monkey.log(info["id"]) == "mended at 7\n"
    assert info["earlier_code"] == [failed["snapshot"]] != [info["snapshot"]]
    assert "earlier code" in monkey("rerun", info["id"]).stderr
