import os

import pytest

from monkey.agent.storage.listing import stamps
from monkey.client.project.code import list_code
from monkey.common.errors import UsageError
from monkey.spec.job.config import Code
from tests.harness import git


def make(root, *paths, **texts):
    for path, text in {**dict.fromkeys(paths, ""), **texts}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def repository(root, *paths, ignore=""):
    make(root, *paths, **{".gitignore": ignore})
    git(root, "init")
    git(root, "add", "--force", ".")
    git(root, "commit", "-m", "first")


def code(root, *parts, leave_out=(), always=()):
    found = list_code(str(root), parts or [Code()], set(leave_out), always)
    return {path for path, _ in stamps(found.listing) if not path.endswith((".gitignore", ".gitmodules"))}


@pytest.fixture(params=["git", "no git"])
def root(tmp_path, request):
    if request.param == "git":
        git(tmp_path, "init")
    return tmp_path


ODD = ["a b", "new\nline", "é", os.fsdecode(b"\xff"), "-x", "! y", "[z]", '"q"']


@pytest.mark.parametrize(
    ("ignore", "sent", "left"),
    [
        ("data/*", ["src/p/data/__init__.py"], ["data/x", "data/sub/y"]),
        ("*.json\n!config.json", ["config.json", "a/config.json"], ["x.json", "a/y.json"]),
        ("out/\n!out/keep", ["a/out"], ["out/keep"]),
        ("out/*\n!out/keep", ["out/keep"], ["out/other"]),
        ("*\n!*/\n!*.py", ["a.py", "d/e/b.py"], ["a.txt", "d/e/b.txt"]),
        ("d/**\n!d/**/\n!d/**/*.keep", ["d/e/a.keep"], ["d/e/a"]),
        ("d/**\n!d/a.keep", ["d/a.keep"], ["d/a"]),
        ("!d/\n*.o", ["d/a.c"], ["d/a.o"]),
        ("/top\r\n# note\r\n", ["a/top", "# note"], ["top"]),
        ("!\nbad\\\n[\n[z-a]\n*.o", ["a.c"], ["a.o"]),
        ("*.skip", ODD, [f"{name}.skip" for name in ODD]),
        ("", ["venv.py"], ["v/pyvenv.cfg", "v/bin/x", "c/conda-meta/x", "monkey-output/x", "a/__pycache__/x"]),
    ],
)
def test_ignores_are_read_as_git_reads_them(root, ignore, sent, left):
    make(root, *sent, *left, **{".gitignore": ignore})
    assert code(root) == set(sent)


def test_a_deeper_gitignore_wins_also_below_a_named_folder(root):
    make(root, "a/b/c/x.o", "a/b/c/keep.o", "a/b/c/x.tmp", "a/b/c/y", "z")
    make(root, **{".gitignore": "*.o", "a/.gitignore": "!keep.o\n/b/c/x.tmp"})
    assert code(root) == {"a/b/c/keep.o", "a/b/c/y", "z"}
    assert code(root, Code("a/b/c")) == {"a/b/c/keep.o", "a/b/c/y"}


@pytest.mark.parametrize(
    ("ignore", "left"),
    [
        (("data",), {"data/x.bin"}),
        (("./data/", "*.md"), {"data/x.bin", "r.md"}),
        (("*.bin", "!src/**/*.bin"), {"data/x.bin"}),
        (("src/*",), {"src/data/y.bin"}),
    ],
)
def test_job_yml_ignores_paths_from_the_root_or_globs(root, ignore, left):
    every = {"data/x.bin", "src/data/y.bin", "r.md"}
    make(root, *every)
    assert code(root, Code(".", ignore)) == every - left


def test_what_is_named_outright_is_taken_and_data_is_not(root):
    make(root, "vendor/v.py", "build/gen/g.py", "build/junk", "req.txt", "data/d", "out/o", "a.py")
    make(root, **{".gitignore": "vendor\nbuild\nreq.txt"})
    parts = [Code("vendor"), Code("."), Code("build/gen")]
    found = code(root, *parts, leave_out=["data", "out"], always=["req.txt"])
    assert found == {"vendor/v.py", "build/gen/g.py", "req.txt", "a.py"}
    with pytest.raises(UsageError, match="absent"):
        code(root, Code("absent"))


def test_links_stay_links_and_special_files_are_left(root):
    make(root, "d/a", "real/sub/x")
    for name, target in {"loop": "loop", "dangling": "no", "to_d": "d", "out": "../away", "via": "real"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "fifo")
    assert code(root, leave_out=["via/sub"]) == {"d/a", "real/sub/x", "loop", "dangling", "to_d", "out", "via"}
    (note,) = list_code(str(root), [Code()], set()).notes
    assert "lead out of the project" in note and ": out." in note


def test_tracked_files_are_sent_though_ignored_and_deleted_ones_are_not(tmp_path):
    repository(tmp_path, "logs/tracked", "a.o", "deleted", ignore="logs/\n*.o")
    assert not list_code(str(tmp_path), [Code()], set()).dirty
    make(tmp_path, "logs/untracked", "logs/deep/x", "b.o", "mine", **{".git/info/exclude": "mine"})
    (tmp_path / "deleted").unlink()
    assert code(tmp_path) == {"logs/tracked", "a.o"}
    found = list_code(str(tmp_path), [Code()], set())
    assert found.dirty and found.commit == git(tmp_path, "rev-parse", "HEAD")


def test_submodules_and_nested_repositories_keep_their_own_rules(tmp_path):
    library, root = tmp_path / "library", tmp_path / "root"
    repository(library, "lib.py", ignore="*.tmp")
    repository(root, "a.py", ignore="*.dat")
    git(root, "submodule", "add", library, "third/lib")
    git(root, "commit", "-m", "second")
    assert not list_code(str(root), [Code()], set()).dirty
    make(root, "third/lib/new.dat", "third/lib/x.tmp")
    assert list_code(str(root), [Code()], set()).dirty
    assert code(root, Code("third/lib")) == {"third/lib/lib.py", "third/lib/new.dat"}
    repository(root / "nested", "n.py", ignore="*.n")
    make(root, "nested/x.n", "nested/src/y.n", "nested/src/y.py")
    assert code(root) == {"a.py", "third/lib/lib.py", "third/lib/new.dat", "nested/n.py", "nested/src/y.py"}
    assert code(root, Code("nested/src")) == {"nested/src/y.py"}
    assert list_code(str(root), [Code()], set()).commit == git(root, "rev-parse", "HEAD")


@pytest.mark.parametrize("folder", ["tracked", "new/deep", "ignored", "ignored/deep"])
def test_a_project_may_be_any_folder_of_a_repository(tmp_path, folder):
    repository(tmp_path, "tracked/a.py", "elsewhere", ignore="ignored/")
    make(tmp_path / folder, "a.py", "sub/b.py", "sub/c.o", "skip/d", "data/e", **{".gitignore": "*.o\nskip"})
    assert code(tmp_path / folder, leave_out=["data"]) == {"a.py", "sub/b.py"}


def test_a_home_folder_repository_that_ignores_everything_has_no_say(tmp_path):
    repository(tmp_path, ".bashrc", ignore="*")
    make(tmp_path / "work/p", "a.py")
    assert code(tmp_path / "work/p") == {"a.py"}


def test_without_a_working_git_the_gitignore_files_decide(tmp_path):
    make(tmp_path, "a.py", "a.o", **{".git": "gitdir: gone", ".gitignore": "*.o"})
    assert code(tmp_path) == {"a.py"}
    assert "git failed" in list_code(str(tmp_path), [Code()], set()).notes[0]
