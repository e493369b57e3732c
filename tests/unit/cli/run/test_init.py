import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner, _NamedTextIOWrapper

from monkey.cli.run.init import init
from monkey.common.errors import MonkeyError, UsageError
from monkey.spec.job.config import Data, JobFile, ProviderChoice, Run
from monkey.spec.job.job_file import load_job_file


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "vision").mkdir()
    monkeypatch.setenv("MONKEY_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "vision")


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True, raising=False)


@pytest.fixture
def two_providers(tmp_path):
    (tmp_path / "home/providers.yml").write_text("providers: [local, {name: lab, type: ssh, hosts: gpu01}]")


def create(*names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).mkdir() if name.endswith("/") else Path(name).write_text("[project]\n")


def run(*args, answers=()):
    return CliRunner().invoke(init, args, input="".join(f"{answer}\n" for answer in answers), catch_exceptions=False)


def written():
    return load_job_file("job.yml")


def test_an_empty_folder_gets_the_defaults():
    assert run("--yes").stdout == ""
    assert written() == JobFile(name="vision")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["uv.lock", "pyproject.toml", "requirements.txt"], Run("uv", "uv.lock")),
        (["requirements.txt", "Dockerfile"], Run("pip", "requirements.txt")),
        (["environment.yml"], Run("conda", "environment.yml")),
        (["pyproject.toml"], Run("pip", "pyproject.toml")),
        (["Dockerfile"], Run("docker", "Dockerfile")),
    ],
)
def test_finds_the_environment(files, expected):
    create(*files)
    run("--yes")
    assert written().run == expected


def test_tool_settings_are_no_environment():
    Path("pyproject.toml").write_text("[tool.ruff]\n")
    run("--yes")
    assert written().run == Run()


def test_finds_folders_but_leaves_code_alone():
    create("data/", "datasets/loader.py", "checkpoints/", "data_out/", "monkey-output/", "metadata/", "results.txt")
    run("--yes")
    assert written() == JobFile(name="vision", data=(Data("data"),))


@pytest.mark.parametrize("name", ["data: #1", "*data", '"data", \\raw', "[data]", "données data 👍", " data ", "!data"])
@pytest.mark.parametrize("args", [["--yes"], []])
def test_odd_folder_names_stay_text(name, args):
    create(f"{name}/")
    run(*args, answers=[""] * 4)
    assert written().data == (Data(name),)


@pytest.mark.parametrize("name", ["null", "1.10", "~", "a\x7fb\u2028c"])
def test_odd_job_names_stay_text(name):
    run(answers=[name, "", "", ""])
    assert written().name == name


def test_the_commented_examples_load():
    run("--yes")
    lines = Path("job.yml").read_text().splitlines()
    examples = [line.replace("# ", "", 1) for line in lines if not line[2:3].isupper()]
    Path("job.yml").write_text("\n".join(examples))
    job = written()
    assert (job.run.secrets, job.persist, job.resources.gpus) == (("HF_TOKEN",), ("output",), 1)


def test_old_files_are_kept():
    Path("job.yml").write_text("first")
    run("--yes")
    Path("job.yml").write_text("second")
    report = json.loads(run("--yes", "--json").stdout)
    assert Path("job.yml.old.1").read_text() == "first"
    assert Path(report["backup"]).read_text() == "second"
    assert load_job_file(report["path"]).name == "vision"


def test_a_failed_write_leaves_the_old_file(monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    Path("job.yml").write_text("mine")
    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(MonkeyError, match="No space left"):
        run("--yes")
    assert Path("job.yml").read_text() == "mine"


def test_answers_replace_guesses_and_prompts_stay_off_stdout(two_providers):
    create("requirements.txt", "data/")
    result = run("--json", answers=["tune", "uv", "", "none", "./out/, best", "lab, local"])
    assert json.loads(result.stdout)["providers"] == ["lab", "local"]
    assert written() == JobFile(
        name="tune",
        run=Run("uv", "requirements.txt"),
        persist=("out", "best"),
        providers=(ProviderChoice("lab"), ProviderChoice("local")),
    )


def test_only_the_first_provider_is_a_default(two_providers):
    run("--yes")
    assert written().providers == (ProviderChoice("local"),)


def test_a_bad_answer_is_asked_again(terminal, two_providers):
    result = run(answers=["", "pipp", "pip", "gone.txt", "", "../up", "data", "data/out", "out", "moon", "lab"])
    for complaint in ("'pipp' is not offered", "no file", "inside the project", "overlaps", "'moon' is not offered"):
        assert complaint in result.stderr
    assert (written().data, written().persist) == ((Data("data"),), ("out",))


def test_a_bad_piped_answer_ends_it():
    with pytest.raises(UsageError, match="not offered"):
        run(answers=["", "pipp", "pip", "", "", ""])


def test_no_terminal_needs_yes():
    with pytest.raises(UsageError, match="--yes"):
        run()
    assert not Path("job.yml").exists()


def test_help_needs_no_yaml_library():
    script = "import sys, monkey.cli.run.init; print('ruamel.yaml' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
