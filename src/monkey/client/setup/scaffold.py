"""Drafts a job.yml from what a project holds."""

import contextlib
import itertools
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from monkey.common.errors import MonkeyError

# In order of preference.
ENV_FILES = {
    "uv.lock": "uv",
    "requirements.txt": "pip",
    "environment.yml": "conda",
    "environment.yaml": "conda",
    "pyproject.toml": "pip",
    "Dockerfile": "docker",
}
_DATA_WORDS = {"data", "dataset", "datasets"}
_OUTPUT_WORDS = {"out", "output", "outputs", "checkpoint", "checkpoints", "ckpt", "ckpts", "results", "runs", "logs"}


@dataclass(frozen=True)
class Draft:
    name: str
    env_type: str | None = None  # None leaves the choice to `monkey run`
    env_file: str | None = None
    data: tuple[str, ...] = ()
    persist: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()
    machine_types: dict[str, str] = field(default_factory=dict)  # by provider


def survey(root: Path) -> Draft:
    """The best guess for each answer."""
    env_file = next(iter(env_files(root)), None)
    folders = _plain_folders(root)
    data = tuple(name for name in folders if _words(name) & _DATA_WORDS and not _words(name) & _OUTPUT_WORDS)
    name = root.name if root.name and root.name.isprintable() else "job"
    return Draft(name, ENV_FILES[env_file] if env_file else None, env_file, data)


def env_files(root: Path) -> list[str]:
    return [name for name in ENV_FILES if _describes_environment(root / name)]


def _describes_environment(file: Path) -> bool:
    if file.name != "pyproject.toml":
        return os.path.isfile(file)
    try:  # many hold only a linter's settings
        return bool(re.search(rb"\[(project|build-system|tool\.poetry)\b", file.read_bytes()))
    except OSError:
        return False


def _plain_folders(root: Path) -> list[str]:
    """Top-level folders that hold no code: `datasets/` is as often a Python package as a dataset."""
    names = []
    for name in sorted(os.listdir(root)):
        if name.isprintable() and not name.startswith((".", "~")) and name != "monkey-output":
            with contextlib.suppress(OSError), os.scandir(root / name) as entries:
                sample = itertools.islice(entries, 1000)  # a dataset may hold millions
                if not any(entry.name.endswith(".py") or entry.name == "pyvenv.cfg" for entry in sample):
                    names.append(name)
    return names


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", name.lower()))


def render(draft: Draft) -> str:
    if draft.env_type:
        run = f"run:\n  env_type: {draft.env_type}\n  env_file: {_scalar(draft.env_file) if draft.env_file else 'None'}"
    else:
        run = "run:\n  # env_type: pip\n  # env_file: requirements.txt"
    return f"""\
# How `monkey run` runs commands in this project. Paths are relative to this file.
name: {_scalar(draft.name)}

# The environment: none, pip, uv, conda or docker. If not given, a local job uses your shell's.
{run}
  # env: {{WANDB_MODE: offline}}
  # secrets: [HF_TOKEN]  # names; the values come from your shell

# Inputs kept apart from the code: sent once, and read-only in the job.
{_entries("data", draft.data, "path: ", example="data")}

# All that the job writes is restored after an interruption. Name folders here to restore only those.
{_entries("persist", draft.persist, "", example="output")}

# Where the job may run, the preferred one first. With none, the first in providers.yml.
{_providers(draft)}

# Every other file that git does not ignore is sent as code.
# code: {{ignore: [notebooks, "*.log"]}}

# resources: {{cpus: 4, memory: 16G, gpus: 1}}
# timeout: 12h
# retries: 0
"""


def _providers(draft: Draft) -> str:
    lines = _entries("providers", draft.providers, "name: ", example="local").split("\n")
    for number, name in enumerate(draft.providers, start=1):
        if name in draft.machine_types:
            lines[number] += f"\n    machine_type: {_scalar(draft.machine_types[name])}"
    return "\n".join(lines)


def _entries(key: str, values: tuple[str, ...], prefix: str, example: str) -> str:
    lines = [f"  - {prefix}{_scalar(value)}" for value in values] or [f"  # - {prefix}{example}"]
    return "\n".join([f"{key}:", *lines])


def _scalar(text: str) -> str:
    """Quoted unless every YAML reader would take it as text."""
    special = ("null", "none", "true", "false", "yes", "no", "on", "off", "y", "n")
    if re.fullmatch(r"[A-Za-z][\w./-]*", text, re.ASCII) and text.lower() not in special:
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def save(draft: Draft, path: Path) -> Path | None:
    """Write the file. Returns where the one it replaced is kept."""
    aside = path.with_name(f".{path.name}.{os.getpid()}")
    kept = None
    try:
        aside.write_text(render(draft), encoding="utf-8")  # first, so that a full disk leaves the old one in place
        if os.path.lexists(path):
            backups = (path.with_name(f"{path.name}.old.{number}") for number in itertools.count(1))
            kept = path.rename(next(backup for backup in backups if not os.path.lexists(backup)))
        aside.rename(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            aside.unlink()
        raise MonkeyError(f"cannot write {path} ({error.strerror}); check the folder's permissions and space") from None
    return kept
