import os

import pytest

import monkeycli
from monkey.client.project.root import Project, find_project
from monkey.client.reporter import Reporter
from monkey.client.submit.inputs import Inputs
from monkey.client.submit.options import apply
from monkey.client.submit.submitter import as_command, default_name
from monkey.common.errors import UsageError
from monkey.common.home import Home
from monkey.spec.job.config import Resources
from monkey.spec.job.options import RunOptions


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "job.yml").write_text("resources: {cpus: 2, gpus: 1}\nretries: 2\npersist: [out]\nrun: {env: {A: a}}")
    monkeypatch.chdir(tmp_path / "sub")
    return tmp_path


def test_options_override_only_what_they_name(root):
    settings = apply(RunOptions(gpus="a100:2", retries=0, timeout="15m", env={"B": 1}, secrets="A"), find_project())
    assert settings.resources == Resources(cpus=2, gpus=2, gpu_type="a100")
    assert (settings.retries, settings.timeout, settings.run.env, settings.run.secrets) == (0, 900, {"B": "1"}, ("A",))


def test_paths_on_the_command_line_start_where_the_user_stands(root):
    options = RunOptions(persist=["./ckpt/", "../out", root / "abs"], data=["d", "../e=far", "f=job:abc/x=1"])
    settings = apply(options, find_project())
    assert settings.persist == ("out", "sub/ckpt", "abs")
    sources = {each.path: each.source for each in settings.data}
    assert sources == {"sub/d": None, "e": f"{root}/sub/far", "sub/f": "job:abc/x=1"}


@pytest.mark.parametrize(
    "wrong",
    [
        *({"cpus": each} for each in (0, float("nan"), float("inf"))),
        *({"timeout": each} for each in ("soon", "0s", -1, float("inf"))),
        *({"persist": each} for each in ("..", "../..", "/etc", "~/x")),
        *({"gpus": each} for each in (-1, "a100:x")),
        {"memory": "lots"},
        {"nodes": 0},
        {"retries": -1},
        {"priority": 10**30},
        {"env": {"A B": "1"}},
        {"env": {"A": "\0"}},
        {"secrets": "TOKEN=canary"},
        {"data": "../out/inside"},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(root, wrong):
    with pytest.raises(UsageError, match=f"^--{next(iter(wrong)).removesuffix('s')}") as caught:
        apply(RunOptions(**wrong), find_project())
    assert "canary" not in str(caught.value)


def test_the_project_is_job_ymls_folder_else_the_work_tree_else_here(root):
    assert find_project() == Project(str(root), f"{root}/job.yml", "sub")
    assert find_project("../other/j.yml") == Project(f"{root}/other", f"{root}/other/j.yml", ".")
    (root / "job.yml").unlink()
    assert find_project() == Project(f"{root}/sub", None, ".")
    (root / ".git").mkdir()
    assert find_project() == Project(str(root), None, "sub")
    os.rmdir(root / "sub")
    with pytest.raises(UsageError, match="removed"):
        find_project()


def test_large_code_is_taken_once_agreed_to(root, monkeypatch):
    class Willing(Reporter):
        def agree(self, question):
            return True

    monkeypatch.setattr("monkey.client.project.project_code.LARGE_CODE", 1)
    home = Home(f"{root}/home")
    with pytest.raises(UsageError, match="--yes"):
        Inputs(RunOptions(), home).freeze(Reporter())
    # The home is inside the project, and the second snapshot must not hold the first.
    assert (
        Inputs(RunOptions(), home).freeze(Willing()).code == Inputs(RunOptions(yes=True), home).freeze(Reporter()).code
    )


@pytest.mark.parametrize("command", ["", " ", [], ["a", "b\0"]])
def test_an_impossible_command_is_refused(command):
    with pytest.raises(UsageError):
        as_command(command)


def test_a_job_is_named_after_its_script_or_program():
    commands = [["python", "-u", "src/train.py"], ["A=1 bash go.sh | tee x"], ["/bin/echo", "hi"]]
    assert list(map(default_name, commands)) == ["train", "go", "echo"]


@pytest.fixture
def submitted(monkeypatch):
    calls = []
    monkeypatch.setattr(monkeycli, "submit", lambda *given: calls.append(given[:2]) or {"id": "monkey-26-12-25-1-abc"})
    return calls


@pytest.mark.parametrize(
    ("options", "line", "expected"),
    [
        ("", "python a.py -p x  'it\"s' $HOME # note", {}),
        ("  -p a,b --gpus=2 ", "echo it's", {"provider": ("a,b",), "gpus": "2"}),
        ("--priority -1 --name 'a b'\n", "x --name y", {"priority": -1, "name": "a b"}),
        ("-jf j.yml --fresh -- ", "-odd", {"job_file": "j.yml", "fresh": True}),
        ("-yp a ", "true", {"yes": True, "provider": ("a",)}),
    ],
)
def test_monkeycli_passes_the_shell_line_on_untouched(submitted, options, line, expected):
    monkeycli.MonkeyCLI().run(options + line)
    assert submitted == [(line, RunOptions(**expected))]


@pytest.mark.parametrize("line", ["--nonsense true", "--name 'open true", "--cpus x true", "--dry-run true", "--help"])
def test_monkeycli_refuses_wrong_options(submitted, line):
    with pytest.raises(UsageError):
        monkeycli.MonkeyCLI().run(line)
