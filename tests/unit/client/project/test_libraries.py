import json
import os

import pytest

from monkey.agent.storage.listing import list_folder, stamps
from monkey.client.project.libraries.listings import LibraryListings, search_of
from monkey.client.project.libraries.path_dependencies import path_dependencies
from monkey.common.home import Home
from monkey.spec.job.config import Run
from monkey.spec.job.libraries import Search
from monkey.spec.job.submission import Environment


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (tmp_path / "project").mkdir()

    def write(files):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text.replace("TMP", str(tmp_path)))
        return str(tmp_path / "project")

    return write


def listed(root, search, environment, code=None):
    """The files that go anywhere, and those for this machine only, from the project."""
    found = LibraryListings(Home(f"{root}/../home"), root, code or {}, [], search, environment, Run())
    return [
        {os.path.relpath(f"{folder}/{path}", root) for folder, listing in each.items() for path, _ in stamps(listing)}
        for each in (found.sent, found.local)
    ]


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("r.txt", "\ufeffnumpy\r\n-e ../a[gpu]\r\nb @ file:../b\r\n-e ../gone\r\n# ../c", ["a", "b"]),
        ("r.txt", "-e TMP/a\nTMP/b\n-f TMP/c", ["a"]),
        ("r.txt", "-r ../more.txt", ["more.txt", "c"]),
        ("environment.yml", "dependencies:\n- pip:\n  - '-e ../a'", ["a"]),
        ("pyproject.toml", "[tool.x]\npath = '../c'\n[tool.uv.sources]\na = {path = '../a'}", ["a", "b"]),
        ("uv.lock", 'source = { editable = "../b" }', ["b"]),
        ("pyproject.toml", "[tool.uv.sources]\nb = { workspace = true }", ["."]),
    ],
)
def test_what_an_environment_file_installs_from(write, tmp_path, file, text, expected):
    others = {"a/pyproject.toml": '[tool.uv.sources]\nb = {path = "../b"}', "b/x": "", "c/x": "", "more.txt": "../c"}
    root = write({**others, "pyproject.toml": "[tool.uv.workspace]", f"project/{file}": text})
    assert [os.path.relpath(path, tmp_path) for path in path_dependencies(root, file, [])] == expected


def test_what_setup_installs_from(write, tmp_path):
    root = write({"a/x": "", "b/x": ""})
    assert path_dependencies(root, None, ["cat ../b/x", "pip install -e '../a'"]) == [f"{tmp_path}/a"]


@pytest.mark.parametrize(
    ("line", "paths"),
    [
        ("PYTHONPATH=.:src python t.py", ()),
        ('PYTHONPATH="$PWD/../a:$PYTHONPATH:$OTHER" python t.py', ("../a",)),
        ("cd src && PYTHONPATH=..:/lib/x python t.py", ("/lib/x",)),
    ],
)
def test_the_commands_own_pythonpath(write, line, paths):
    assert search_of(write({}), ".", [line], Run(), [], far=False).paths == paths


@pytest.mark.parametrize("command", ["../envs/e/bin/python t.py", "conda run -n e python t.py", "python t.py"])
def test_the_environment_that_a_command_would_use(write, tmp_path, monkeypatch, command):
    sites = ["envs/e/lib/python3.12/site-packages", "pyenv/versions/3.12.1/lib/python3.12/site-packages"]
    known = {"user/.conda/environments.txt": "TMP/envs/e\n", "project/.python-version": "3.12\n", "a/m.py": ""}
    root = write({**known, "pyenv/shims/python": "", **{f"{site}/a.pth": "TMP/a\n" for site in sites}})
    (tmp_path / "pyenv/shims/python").chmod(0o755)
    monkeypatch.delenv("PYENV_VERSION", raising=False)
    if is_plain := command == "python t.py":
        monkeypatch.setenv("PATH", f"{tmp_path}/pyenv/shims")
    assert search_of(root, ".", [command], Run(), [], far=False).sites == (f"{tmp_path}/{sites[is_plain]}",)
    assert search_of(root, ".", [command], Run(), [], far=True) == Search(words=("t.py",))


def test_only_what_can_be_imported_is_frozen_and_only_what_is_named_is_sent(write, tmp_path):
    names = ["m.py", "pkg/__init__.py", "pkg/conf.yml", "pkg/made.py", "pkg/big/x", "space/m.py", "docs/a.md", "a.txt"]
    files = {f"a/{name}": "" for name in names} | {"a/.gitignore": "made.py\nbig/", "b/m.py": ""}
    root = write({**files, "target/m.py": "", "target/m-1.dist-info/RECORD": ""})
    sent, local = listed(root, Search(paths=("../a", f"{tmp_path}/b", f"{tmp_path}/target")), Environment())
    assert sent == {f"../a/{name}" for name in ("m.py", "pkg/__init__.py", "pkg/conf.yml", "space/m.py")}
    assert local == {*sent, "../a/pkg/made.py", "../b/m.py"}


@pytest.mark.parametrize(
    ("edit", "line"),
    [
        ("sys.path.append('../a')", "python s/t.py"),
        ("sys.path.append('../../a')", "cd s && python t.py"),
        ("sys.path.insert(0, 'TMP/a')", "python s/t.py"),
        ("HERE = os.path.dirname(__file__)\nsys.path += [f'{HERE}/../../a']", "python s/t.py"),
        ("sys.path[:0] = [str(Path(__file__).resolve().parents[2] / 'a'), os.remove('TMP/a/m.py')]", "python s/t.py"),
        ("", "cd s && PYTHONPATH=../../a python t.py"),
        ("", "PYTHONPATH=$(dirname $(pwd))/a:$PYTHONPATH python s/t.py"),
        ("", "sh s/run.sh"),
    ],
)
def test_what_is_imported_from_a_path_that_the_code_adds_is_sent(write, edit, line):
    script = 'TOP="$(cd "$(dirname "$0")/../.." && pwd)"\nexport PYTHONPATH="$TOP/a"'
    files = {"a/m.py": "from space import n", "a/space/n.py": "", "a/unused.py": "", "a/datasets/get.py": ""}
    root = write({**files, "project/s/run.sh": script, "project/s/t.py": f"import datasets\n{edit}\nfrom m import *"})
    for _ in ("read", "from the cache"):
        search = search_of(root, ".", [line], Run(), [], far=False)
        assert listed(root, search, Environment(), list_folder(root))[0] == {"../a/m.py", "../a/space/n.py"}


@pytest.mark.parametrize("folder", ["'../../a'", "os.path.abspath('../../a')", "'../a'"])
def test_a_notebook_that_is_run_adds_to_the_path_too(write, monkeypatch, folder):
    cells = [["%%bash\n", "ls -l ("], ["%matplotlib inline\n", f"sys.path.append({folder})"], ["import m"]]
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": lines} for lines in cells]})
    monkeypatch.chdir(root := write({"a/m.py": "", "project/s/my run.ipynb": notebook, "project/bad.ipynb": "["}))
    for line, sent in {"papermill 's/my run.ipynb' out.ipynb": {"../a/m.py"}, "python t.py": set()}.items():
        search = search_of(root, ".", [line], Run(), [], far=False)
        assert listed(root, search, Environment(), list_folder(root))[0] == sent


def test_a_dependency_goes_without_its_ignored_files_and_keys(write):
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + ("b3BlbnNzaC1rZXktdjEAAAAABG5vbmU" * 2 + "\n") * 4
    files = {"setup.py": "", "README": "", ".gitignore": "out/", "out/x": "", "deploy": key, ".env": "TOKEN=abc"}
    root = write({"project/r.txt": "-e ../a", **{f"a/{name}": text for name, text in files.items()}})
    assert listed(root, Search(), Environment("pip", "r.txt"))[0] == {"../a/setup.py", "../a/README", "../a/.gitignore"}


def test_of_a_folder_full_of_repositories_only_those_go_that_are_mentioned(write):
    texts = {"named": "import second", "second": "", "unrelated": ""}
    root = write({f"{name}/{file}": text for name, text in texts.items() for file in ("__init__.py", ".git/HEAD")})
    search = search_of(root, ".", ["PYTHONPATH=.. python -m named.train"], Run(), [], far=False)
    assert listed(root, search, Environment())[0] == {"../named/__init__.py", "../second/__init__.py"}
