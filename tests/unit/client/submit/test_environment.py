import pytest

from monkey.client.submit.environment import choose, notes
from monkey.common.errors import UsageError
from monkey.spec.job.config import Run
from monkey.spec.job.submission import Environment

ALL = ["uv.lock", "requirements.txt", "environment.yml", "pyproject.toml", "Dockerfile"]


@pytest.mark.parametrize(
    ("present", "run", "expected"),
    [
        ([], Run(), Environment()),
        (ALL, Run(), Environment("uv", "uv.lock", remote_only=True)),
        (ALL[1:], Run(), Environment("pip", "requirements.txt", remote_only=True)),
        (ALL[2:], Run(), Environment("conda", "environment.yml", remote_only=True)),
        (ALL[3:], Run(), Environment("uv", "pyproject.toml", remote_only=True)),
        (["Dockerfile"], Run(), Environment()),
        (ALL, Run("none"), Environment()),
        (ALL, Run("pip"), Environment("pip", "requirements.txt")),
        (ALL, Run("conda"), Environment("conda", "environment.yml")),
        (ALL, Run("docker"), Environment("docker", "Dockerfile")),
        (ALL, Run("docker", finds_env_file=False), Environment("docker")),
        (ALL, Run(image="x"), Environment("docker", image="x")),
        (["gpu.txt"], Run(env_file="gpu.txt"), Environment("pip", "gpu.txt")),
        (["gpu.Dockerfile"], Run(env_file="gpu.Dockerfile"), Environment("docker", "gpu.Dockerfile")),
    ],
)
def test_choice(tmp_path, present, run, expected):
    for name in present:
        (tmp_path / name).write_text("[project]")
    assert choose(str(tmp_path), run) == expected


def test_a_pyproject_of_tool_settings_is_no_environment(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.ruff]")
    assert choose(str(tmp_path), Run()) == Environment()


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(UsageError, match=r"gone\.txt"):
        choose(str(tmp_path), Run("pip", "gone.txt"))


def test_what_is_passed_over_is_mentioned():
    assert "`image`" in notes(Run("pip", image="x"))[0]
    assert "requirements.txt is not used" in notes(Run("docker", "requirements.txt", image="x"))[0]
    assert not notes(Run("docker", image="x"))
