import shutil
import subprocess

import pytest

from monkey.agent.storage.layout import lay_out
from monkey.agent.storage.store import Store
from monkey.client.project import git as asking
from monkey.client.project import repository
from tests.harness import git

QUESTIONS = [
    "rev-parse HEAD",
    "rev-parse --short HEAD",
    "rev-parse --abbrev-ref HEAD",
    "describe --always --dirty",
    "describe --tags --long --dirty",
    "describe --tags --match v[0-9]*",
    "rev-list --count HEAD",
    "log -1 --format=%H,%an,%cI,%s",
    "status --porcelain --untracked-files=no",
    "diff HEAD",
    "diff --quiet",
    "diff-index --quiet HEAD",
    "ls-files",
]


def commit(root, **files):
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    git(root, "add", ".")
    git(root, "commit", "--allow-empty", "-m", "a step")


def answers(folder, questions=QUESTIONS):
    done = [subprocess.run(["git", *each.split()], cwd=folder, capture_output=True, text=True) for each in questions]
    return {question: (each.returncode, each.stdout) for question, each in zip(questions, done, strict=True)}


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "p"
    root.mkdir()
    git(root, "init")
    commit(root, **{"a.py": "an old secret\n", "sub/b c.py": "b\n"})
    git(root, "tag", "-a", "-m", "first", "v1.0")
    commit(root, **{"a.py": "a\n"})
    git(root, "tag", "baseline")
    commit(root)
    return root


def as_a_job(folder, tmp_path):
    job, store, status = tmp_path / "job", Store(str(tmp_path / "store")), asking.status(str(folder))
    shutil.copytree(folder, job, ignore=shutil.ignore_patterns(".git"))
    with store.writer() as writer:
        digest = repository.store(writer, str(folder), status, status.changed, [])
    lay_out(store, digest, f"{job}/.git")
    return job


def everything_in(job):
    return subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=job)


@pytest.mark.parametrize(
    "change",
    ["true", "echo more >> a.py; rm sub/*", "git checkout -q --detach v1.0", "git tag v2", "git tag -d v1.0 baseline"],
)
def test_git_answers_as_it_does_in_the_project(project, tmp_path, change):
    subprocess.run(change, shell=True, cwd=project, check=True)
    job = as_a_job(project, tmp_path)
    assert answers(job) == answers(project)
    assert git(job, "rev-parse", "--show-toplevel") == str(job)


def test_no_history_and_no_credentials_come_along(project, tmp_path):
    git(project, "remote", "add", "origin", "https://me:hunter2@example.org/lab/p.git?token=hunter2")
    commit(project, **{"conf.py": "api_key = 'abcd1234abcd1234abcd'\n"})
    (project / "conf.py").write_text("api_key = None\n")
    job = as_a_job(project, tmp_path)
    assert git(job, "remote", "get-url", "origin") == "https://example.org/lab/p.git"
    assert b"old secret" not in everything_in(job) and b"abcd1234" not in everything_in(job)
    assert git(job, "describe", "--dirty").endswith("-dirty") and "+api_key = None" in git(job, "diff")


@pytest.mark.parametrize("kind", ["subfolder", "new subfolder", "worktree", "staged", "no commit", "shallow"])
def test_other_shapes_of_project(project, tmp_path, kind):
    folder = {"subfolder": project / "sub", "new subfolder": project / "new"}.get(kind, tmp_path / "other")
    if kind == "worktree":
        git(project, "worktree", "add", "-b", "idea", folder)
    elif kind == "shallow":
        git(tmp_path, "clone", "--depth=1", f"file://{project}", folder)
    elif kind == "staged":
        (folder := project).joinpath("new.py").write_text("new")
        git(project, "add", ".")
    else:
        folder.mkdir(exist_ok=True)
        (folder / "x").touch()
        if kind == "no commit":
            git(folder, "init")
    asked = ["rev-parse HEAD", "branch --show-current", "describe --tags --dirty", "ls-files"]
    assert answers(as_a_job(folder, tmp_path), asked) == answers(folder, asked)
