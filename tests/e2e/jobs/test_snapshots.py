"""A job runs what was on disk when it was submitted, and cannot spoil it."""

import json
import os
import subprocess
import sys

from tests.harness import files_in, until


def test_each_queued_job_runs_its_own_version(warm):
    gate = warm.gate()
    blocker = warm.submit("--cpus", 4, gate.wait)
    script = warm.write("t.sh", "echo A; ls", 0o644)
    as_written = os.stat(script)
    not_executable = warm.submit("./t.sh")
    script.chmod(0o755)
    first = warm.submit("./t.sh")
    script.write_text("echo B; ls")
    os.utime(script, ns=(as_written.st_atime_ns, as_written.st_mtime_ns))
    edited = warm.submit("./t.sh")
    script.rename(script.with_name("u.sh"))
    renamed = warm.submit("./u.sh")
    (warm.project / "u.sh").unlink()
    gate.open()
    warm("wait", blocker, first, edited, renamed)
    assert [warm.log(job) for job in (first, edited, renamed)] == ["A\nt.sh\n", "B\nt.sh\n", "B\nu.sh\n"]
    assert warm.until_state(not_executable, "failed")["exit_code"] == 126


def test_an_empty_project_and_empty_persist_folders(warm):
    assert warm.log(warm.run("ls", "-A")) == ""
    (warm.project / "empty").mkdir()
    job = warm.run("--persist", "empty", "--persist", "not/yet", "test -d empty -a -d not/yet")
    assert (warm.output(job) / "empty").is_dir()


def test_persist_folders_start_filled_unless_fresh_and_survive_a_retry(warm):
    warm.write("job.yml", "persist: [out]")
    warm.write("out/seed", "seed\n")
    done = warm("run", "-f", "ls out")
    assert done.stdout == "seed\n" and "--fresh" in done.stderr
    line = 'cat out/latest || { echo saved > out/1; ln -s "$PWD/out/1" out/latest; exit 1; }; ls out'
    job = warm.run("--fresh", "--retries", 1, line)
    assert warm("logs", job, "--attempt", 2).stdout == "saved\n1\nlatest\n"
    assert files_in(warm.output(job)) == {"out/1": "saved\n", "out/latest": "saved\n"}
    assert files_in(warm.project / "out") == {"seed": "seed\n"}


def test_a_git_project_starts_in_the_subfolder_and_records_its_commit(warm):
    warm.write(".gitignore", "data/*\n*.json\n!config.json\nbig/\n")
    for path in ["data/x", "src/p/data/__init__.py", "config.json", "other.json"]:
        warm.write(path)
    with open(warm.write("big/weights"), "wb") as file:
        file.truncate(20 << 20)
    warm.git("init")
    warm.git("add", ".")
    warm.git("commit", "-m", "first")
    look = "find . -name .git -prune -o -type f -print | sort"
    done = warm("run", "-f", f"basename $PWD; cd ..; {look}; echo 1 > src/new", cwd="src")
    assert done.stdout.split() == ["src", "./.gitignore", "./config.json", "./other.json", "./src/p/data/__init__.py"]
    assert "git ignores it: big, data." in done.stderr
    job = warm.jobs()[0]["id"]
    assert (warm.info(job)["commit"], warm.info(job)["dirty"]) == (warm.git("rev-parse", "HEAD"), False)
    assert files_in(warm.output(job)) == {"src/new": "1\n"}
    assert warm.git("status", "--porcelain") == ""


def test_a_job_spoils_neither_the_project_nor_later_jobs(warm):
    warm.write("code.txt", "code\n" * 20000)
    warm.write("data/set.txt", "data\n")
    (warm.project / "alias").symlink_to(warm.project / "code.txt")
    before = files_in(warm.project)
    warm.run("--data", "data", "echo bad > alias; chmod -R u+w data/; echo bad > data/set.txt")
    assert files_in(warm.project) == before
    assert warm.log(warm.run("--data", "data", "head -n 1 code.txt; cat data/set.txt")) == "code\ndata\n"


FINDER = """
import sys
from importlib.util import spec_from_file_location

MAPPING = {{"mapped": {path!r}}}

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return spec_from_file_location(name, MAPPING[name] + "/__init__.py")

def install():
    sys.meta_path.append(Finder)
"""


def test_editable_installs_in_the_projects_own_venv_resolve_to_the_snapshot(warm):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", warm.project / ".venv"], check=True)
    (packages,) = warm.project.glob(".venv/lib/*/site-packages")
    (packages / "plain.pth").write_text(f"{warm.project}/src\n")
    (packages / "__editable___p_finder.py").write_text(FINDER.format(path=f"{warm.project}/mapped"))
    (packages / "__editable__.p.pth").write_text("import __editable___p_finder; __editable___p_finder.install()")
    (packages / "dependency.py").write_text("V = 'installed'")
    modules = [warm.write(f"{name}/__init__.py", "V = 'submitted'") for name in ("src/plain", "mapped")]
    warm.write("scripts/t.py", "import dependency, mapped, plain; print(dependency.V, mapped.V, plain.V)")
    gate = warm.gate()
    first = warm.submit(gate.wait)
    named = warm.submit("--after", first, ".venv/bin/python", "scripts/t.py")
    on_path = {"PATH": f"{warm.project}/.venv/bin:{os.environ['PATH']}"}
    activated = warm.submit("--after", first, "python scripts/t.py", env=on_path)
    for module in modules:
        module.write_text("V = 'edited later'")
    gate.open()
    warm("wait", named, activated)
    assert warm.log(named) == warm.log(activated) == "installed submitted submitted\n"
    assert not list(warm.output(named).iterdir())


def test_over_1g_of_code_is_asked_about(warm):
    with open(warm.write("dump.bin"), "wb") as file:
        file.truncate((1 << 30) + 1)
    refusal = warm("run", "true", status=2).stderr
    assert "dump.bin" in refusal and "--yes" in refusal
    status, shown = warm.in_terminal("run", "true", typed=b"n\n")
    assert status == 2 and "Take it all?" in shown


def test_output_during_and_after_a_run_with_filters(warm):
    warm.write("same.txt", "same")
    warm.write("changed.txt", "old")
    gate = warm.gate()
    job = warm.submit(
        f"mkdir -p a/__pycache__; touch a/__pycache__/x a/m.pt a/n.txt; printf new > changed.txt; echo up; {gate.wait};"
        "printf late > a/n.txt"
    )
    warm.until_logged(job, "up")
    early = warm.json("output", job)
    assert early["state"] == "running" and early["path"] == f"{warm.project}/monkey-output/{job[-3:]}"
    assert files_in(early["path"]) == {"a/m.pt": "", "a/n.txt": "", "changed.txt": "new"}
    assert files_in(warm.output(job, "--to", "../early", "--include", "*.pt")) == {"a/m.pt": ""}
    gate.open()
    warm.until_state(job, "succeeded")
    assert files_in(warm.output(job))["a/n.txt"] == "late"
    assert files_in(warm.output(job, "--to", "../late", "--include", "a", "--exclude", "*.pt")) == {"a/n.txt": "late"}
    assert warm.log(warm.run("ls")) == "changed.txt\nsame.txt\n"


def test_output_never_mixes_into_a_folder_that_has_the_same_letters(warm):
    job = warm.run("echo mine > o")
    theirs = warm.write(f"monkey-output/{job[-3:]}/o", "theirs")
    assert files_in(warm.output(job)) == {"o": "mine\n"}
    assert warm.output(job).name == job and theirs.read_text() == "theirs"


def test_the_key_to_a_cloud_account_is_in_no_snapshot(monkey):
    keys = [monkey.write(path, "canary") for path in ("key.json", "data/aws.csv", "out/usual")]
    (monkey.project / "data/link").symlink_to(keys[0])
    clouds = [{"name": name, "credentials": key} for name, key in zip(("gcp", "aws"), keys, strict=False)]
    monkey.set_providers({"name": "local"}, *clouds)
    (monkey.home / "clouds/old").mkdir(parents=True)
    account = {"v": 1, "environ": {"AWS_SHARED_CREDENTIALS_FILE": str(keys[2])}}
    (monkey.home / "clouds/old/account.json").write_text(json.dumps(account))
    monkey.write("data/kept", "x")
    submitted = monkey("run", "--data", "data", "--persist", "out", "find -L . -type f")
    assert all(path in submitted.stderr for path in ("key.json", "out/usual", "data/aws.csv", "data/link"))
    job = monkey.until_state(submitted.stdout.strip(), "succeeded")["id"]
    assert monkey.log(job) == "./data/kept\n"
    assert "is a key" in monkey("run", "--data", "k=key.json", "true", status=2).stderr
    assert not any(b"canary" in blob.read_bytes() for blob in monkey.home.glob("site/store/blobs/*/*"))


def test_a_short_job_leaves_nothing_of_its_own_to_the_next(warm):
    warm.write("a/b.txt", "ok\n")
    (warm.project / "link").symlink_to("a/b.txt")
    changes = [
        "true",
        "echo no > a/b.txt",
        "rm a/b.txt",
        "chmod 700 a",
        "chmod +x a/b.txt",
        "ln -sf a link",
        "mkdir .cache",
    ]
    warm.write("../points.csv", "\n".join(["change", *changes * 3]))
    look = "find . -printf '%p %m %l\\n' | sort; cat a/b.txt"
    sweep = warm(
        "sweep", "--json", "--cpus", 4, "--points", "../points.csv", "sh", "-c", f'{look}; eval "$0"', "{change}"
    )
    jobs = json.loads(sweep.stdout)["jobs"]
    warm("wait", *jobs)
    (seen,) = {warm.log(job) for job in jobs}
    assert seen.endswith("a/b.txt\nok\n")
    until(lambda: not os.listdir(warm.home / "site/work"), "the folders to be removed")
