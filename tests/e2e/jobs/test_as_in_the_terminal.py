"""What git ignores, `.env`, keys and git itself, through the real command."""

import os

import pytest

from monkey.agent.server import browse
from monkey.agent.site.layout import Site
from monkey.agent.wire import Refused
from tests.e2e.hosts import WAIT, lab_and_monkey
from tests.harness import files_in

KEY = "abcd1234" * 5


def fill(monkey):
    monkey.write(".gitignore", "data/\ncheckpoints/\nlocal.yaml\nresults.json\n.env\n_version.py\n")
    monkey.write(".env", f"LR=0.500001\nWANDB_API_KEY={KEY}\n")
    monkey.write("local.yaml", "lr: 7\n")
    monkey.write("results.json", "old\n")
    monkey.write("data/a.csv", "rows\n")
    monkey.write("checkpoints/old.pt", "old")
    monkey.write("p/_version.py", "built\n")
    monkey.write("p/__init__.py")
    monkey.write("show.sh", "cat .env local.yaml p/_version.py 2>/dev/null; true")
    monkey.write("read.sh", "cat data/a.csv")
    monkey.git("init")
    monkey.git("add", ".")
    monkey.git("commit", "-m", "first")
    monkey.git("tag", "v1")


def holders(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_a_local_job_finds_what_the_terminal_would_and_no_key_is_stored(warm):
    fill(warm)
    warm.write("train.sh", """
        sh show.sh; git describe --tags --dirty; git status --porcelain; echo $MONKEY_GIT_COMMIT
        echo w > checkpoints/last.pt; cp .env checkpoints/copy; echo X=1 >> checkpoints/more; echo new > results.json
        python -c 'import monkey; monkey.checkpoint()'
    """)  # fmt: skip
    submitted = warm("run", "sh", "train.sh")
    assert submitted.stderr.count("\n") == 1 and "monkey answers data yes" in submitted.stderr
    job = warm.until_state(submitted.stdout.strip(), "succeeded")["id"]
    lr, key, *rest = warm.log(job).splitlines()
    assert (lr, key.startswith("WANDB_API_KEY="), KEY in key) == ("LR=0.500001", True, False)
    assert rest == ["lr: 7", "built", "v1", "?? train.sh", warm.git("rev-parse", "HEAD")]
    assert set(files_in(warm.output(job))) == {"checkpoints/last.pt", "checkpoints/more", "results.json"}
    for text in (KEY, "lr: 7"):
        assert not holders(warm.home / "site/store", text) + holders(warm.home / "site/checkpoints", text)

    failed = warm.info(warm.run("sh", "read.sh", state="failed"))
    assert "git ignores it; add --data data" in failed["reason"]
    assert b"Git ignores data" in warm.in_terminal("run", "true", typed=b"y\n")[1].encode()
    assert warm.json("answers")["data"] is True
    assert (done := warm("run", "-f", "sh", "read.sh")).stdout == "rows\n" and "monkey:" not in done.stderr


def test_a_retry_with_the_latest_code_has_the_latest_settings_and_commit(warm):
    fill(warm)
    warm.write("check.sh", "grep 'lr: 8' local.yaml && git describe --tags")
    job = warm.run("--include", "checkpoints/old.pt", "cat checkpoints/o??.pt; sh check.sh", state="failed")
    warm.write("local.yaml", "lr: 8\n")
    warm.git("commit", "--allow-empty", "-m", "second")
    warm("retry", "--latest-code", job)
    warm.until_state(job, "succeeded")
    assert warm.log(job) == f"oldoldlr: 8\n{warm.git('describe', '--tags')}\n"


def test_what_the_command_reads_above_the_project_is_there_and_keys_stay_unseen(warm):
    for path in ("../small/a", "../common.yaml", "../results/old"):
        warm.write(path, f"{path}\n")
    with open(warm.write("../large/w"), "wb") as file:
        file.truncate(40 << 20)
    warm.write(".env", f"API_KEY={KEY}\n")
    warm.write(".gitignore", "my.yaml")
    warm.write("my.yaml", f"api_key: {KEY[::-1]}\n")
    warm.write("save.sh", "echo w > ../results/m.pt; cp my.yaml copy; test $1 = $(cut -d= -f2 .env)")
    job = warm.run(f"ls ../small ../large/w; cat ../common.yaml; sh save.sh {KEY}")
    assert warm.log(job).split() == ["../large/w", "../small:", "a", "../common.yaml"]
    assert KEY not in str(warm.info(job))
    assert set(files_in(warm.output(job))) == {"__parent__/results/m.pt"}


def test_a_running_jobs_private_files_are_not_served_to_whoever_guesses_their_names(warm):
    fill(warm)
    job = warm.submit(f"cp .env copy; echo w > result; echo ready; {warm.gate().wait}")
    warm.until_logged(job, "ready")
    site = Site(str(warm.home / "site"))
    (source,) = [{"launch": launch.name} for launch in site.launches() if launch.job == job]
    assert browse.locate(site, source, "result").endswith("/result")
    folder = os.path.dirname(browse.locate(site, source, "result"))
    assert os.stat(f"{folder}/local.yaml").st_mtime < os.stat(f"{folder}/result").st_mtime - 1, (
        "it could pass for a log"
    )
    for path in (".env", "copy", "local.yaml"):
        with pytest.raises(Refused):
            browse.locate(site, source, path)


def test_a_home_folder_sends_only_what_the_command_names_and_git_stops_at_the_job(monkey):
    monkey.write("t.sh", "ls -A; git rev-parse HEAD 2>&1; true")
    monkey.write("diary.txt", "dear")
    monkey.git("init", cwd="..")
    monkey.git("commit", "--allow-empty", "-m", "dotfiles", cwd="..")
    done = monkey("run", "-f", "sh", "t.sh", env={"HOME": str(monkey.project)})
    assert done.stdout.startswith("t.sh\nfatal: not a git repository") and "is no project" in done.stderr


def test_private_files_leave_this_machine_only_once_that_is_agreed(tmp_path):
    with lab_and_monkey(tmp_path, hosts=1) as (lab, monkey):
        fill(monkey)
        monkey("answers", "data", "no")
        unattended = monkey("run", "-f", "sh", "show.sh")
        assert unattended.stdout == ""
        assert all(f"monkey answers {topic} yes" in unattended.stderr for topic in ("env", "settings"))
        assert not holders(lab.hosts["h1"].home, KEY)

        job = monkey.submit("-p", "local", f"sh show.sh; {WAIT}")
        monkey.until_logged(job, "built")
        status, shown = monkey.in_terminal("move", job, "-p", "lab", typed=b"y\nn\n")
        assert status == 0 and shown.count("Send such files") == 2
        lab.hosts["h1"].run("touch go")
        monkey.until_state(job, "succeeded")
        assert [monkey.log(job).count(text) for text in ("LR=0.500001", "lr: 7", "built", KEY)] == [2, 1, 1, 0]
        assert "runs without local.yaml" in monkey("logs", job).stderr
        agreed = monkey("run", "sh show.sh")
        assert agreed.stderr == ""
        monkey.until_state(agreed.stdout.strip(), "succeeded")
        monkey("answers", "env", "no")
        assert monkey("rerun", "-f", agreed.stdout.strip()).stdout == ""


@pytest.mark.soak
def test_a_project_that_takes_its_version_from_git_is_built(monkey):
    monkey.write("src/labpkg/__init__.py", "from labpkg._version import version")
    monkey.write("requirements.txt", "-e .")
    monkey.write(".gitignore", "_version.py")
    monkey.write("job.yml", "run: {env_type: pip}")
    monkey.write("pyproject.toml", """
        [build-system]
        requires = ["setuptools", "setuptools-scm"]
        [project]
        name = "labpkg"
        dynamic = ["version"]
        [tool.setuptools_scm]
        version_file = "src/labpkg/_version.py"
    """)  # fmt: skip
    monkey.git("init")
    monkey.git("add", ".")
    monkey.git("commit", "-m", "first")
    monkey.git("tag", "v1.2.0")
    monkey.git("commit", "--allow-empty", "-m", "second")
    version = monkey("run", "-f", "python", "-c", "import labpkg; print(labpkg.version)").stdout
    assert version.startswith(f"1.2.1.dev1+g{monkey.git('rev-parse', 'HEAD')[:7]}")
