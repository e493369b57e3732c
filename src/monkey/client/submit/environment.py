"""Which environment a job gets, where job.yml leaves it open."""

import os
import re
from collections.abc import Sequence

from monkey.common.errors import UsageError
from monkey.spec.job.config import EnvType, Run
from monkey.spec.job.submission import Environment

_CANDIDATES: dict[EnvType | None, tuple[str, ...]] = {
    None: ("uv.lock", "requirements.txt", "environment.yml", "environment.yaml", "pyproject.toml"),
    "pip": ("requirements.txt", "pyproject.toml"),
    "uv": ("uv.lock", "requirements.txt", "pyproject.toml"),
    "conda": ("environment.yml", "environment.yaml"),
    "docker": ("Dockerfile",),
}
# Without one of these, a command cannot bring its own environment.
_SIGNS = ("conda", "mamba", "activate", "workon", "/bin/", "source ", ".sh", "sh ", "./", "apptainer", "singularity")


def choose(root: str, run: Run, *, far: bool = False, command: Sequence[str] = (), workdir: str = ".") -> Environment:
    if run.env_type == "none":
        return Environment()
    if run.image and run.env_type in (None, "docker"):
        return Environment("docker", image=run.image)
    if run.env_file and not os.path.isfile(os.path.join(root, run.env_file)):
        raise UsageError(f"`env_file` in job.yml names {run.env_file}, which is not a file in {root}.")
    file = run.env_file
    if not file and run.finds_env_file:
        file = next((name for name in _CANDIDATES[run.env_type] if _lists_dependencies(os.path.join(root, name))), None)
    if run.env_type or not file:
        return Environment(run.env_type or "none", file)
    if not (run.env_file or run.setup) and _brings_its_own(command, os.path.join(root, workdir)):
        return Environment()
    return Environment(_type_for(file), file, remote_only=not (run.env_file or far), is_found=not run.env_file)


def _brings_its_own(command: Sequence[str], folder: str) -> bool:
    line = " ".join(command)
    if (len(command) > 1 and line.startswith("python")) or not any(sign in line for sign in _SIGNS):
        return False
    import shlex

    from monkey.client.submit import own_environment

    return own_environment.is_in(line if len(command) == 1 else shlex.join(command), folder)


def notes(run: Run) -> list[str]:
    """What job.yml asks for that `choose` passes over."""
    if run.image and run.env_type not in (None, "docker"):
        return [f"`image` in job.yml is not used, because `env_type` is {run.env_type} and not docker."]
    if run.image and run.env_file:
        return [f"{run.env_file} is not used, because job.yml names an `image`. Install into that with `setup`."]
    return []


def _lists_dependencies(path: str) -> bool:
    """A pyproject.toml may hold nothing but a linter's settings."""
    if not os.path.isfile(path) or not path.endswith(".toml"):
        return os.path.isfile(path)
    with open(path, "rb") as file:
        return bool(re.search(rb"\[(project|build-system)\]", file.read()))


def _type_for(file: str) -> EnvType:
    if "dockerfile" in file.lower():
        return "docker"
    return "conda" if file.endswith((".yml", ".yaml")) else "uv" if file.endswith((".lock", ".toml")) else "pip"
