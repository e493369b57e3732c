"""Tells whether shell code brings its own environment, so that it has no use for one that Monkey would build."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Literal

Use = Literal["activates", "runs in its own", "runs Python"]

_LEAD = re.compile(r"""(?:(?:if|then|else|elif|do|exec|time|env|nohup|\{|!|\w+=(?:"[^"]*"|'[^']*'|\S*))\s+)*""")
_LAUNCHER = re.compile(r"(?:srun|mpirun|mpiexec)\s+(?:(?:-\S+|\d\S*)\s+)*")
_CONDA = r"(?:\S*/)?(?:conda|mamba|micromamba)"
_ACTIVATES = re.compile(rf"(?:{_CONDA}|source|\.)\s+activate\b(?!\s+\.)|workon\b")
_RUNS_IN = re.compile(
    rf"{_CONDA}\s+run\s(?:.*\s)?(?:-[np]|--name|--prefix)[\s=]+[^.\s]|(?:srun\b.*)?(?:singularity|apptainer)\s+(?:exec|run)\b"
)
_PYTHON = re.compile(r"(?:python|pip)[\d.]*|torchrun|accelerate|deepspeed|pytest|uv|.*\.py")
_HERE = re.compile(r"^\$\{?(?:SLURM_SUBMIT_DIR|PWD)\}?/")
_OF_THE_JOB = re.compile(r"\$\{?(?:VIRTUAL_ENV|CONDA_PREFIX|MONKEY_PROJECT)\b")
_DEEPEST = 3  # scripts within scripts


def is_in(text: str, folder: str) -> bool:
    """Not if it runs some Python that it has not chosen. `folder` is where it starts."""
    is_own = False
    for use in _uses(text, folder, _DEEPEST):
        if use != "runs in its own":
            return use == "activates"
        is_own = True
    return is_own


def _uses(text: str, folder: str, depth: int) -> Iterator[Use]:
    for command in _commands(text):
        program, *rest = command.split()
        is_sourced = program in ("source", ".")
        is_shell = os.path.basename(program) in ("bash", "sh", "zsh")
        path = next((word for word in rest if word[0] != "-"), "") if is_sourced or is_shell else program
        if _ACTIVATES.match(command) or (is_sourced and path.endswith("/activate") and _is_elsewhere(path, folder)):
            yield "activates"
        elif _RUNS_IN.match(command):
            yield "runs in its own"
        elif _PYTHON.fullmatch(os.path.basename(program)):
            if rest not in (["-V"], ["--version"]):
                yield "runs in its own" if "/bin/" in program and _is_elsewhere(program, folder) else "runs Python"
        elif depth and (is_sourced or is_shell or "/" in path) and not path.startswith(("/", "~")):
            yield from _uses(_script(f"{folder}/{path}"), folder, depth - 1)


def _commands(text: str) -> Iterator[str]:
    """Each from its program on, without quotes."""
    text = re.sub(r"(?m)(?:^|\s)#.*", "", text).replace("\\\n", " ")
    text = re.sub(r"""\$\((?:pwd|dirname [^)]*)\)(?=["']?/)""", "$PWD", text)
    for part in re.split(r"""[\n;&|()]|(?<=sh )-[a-z]*c\s+["']""", text):
        command = _LAUNCHER.sub("", _LEAD.sub("", part.strip(), 1), 1)
        if words := re.sub("[\"']", "", command).split():
            yield " ".join(_HERE.sub("./", word) for word in words)


def _is_elsewhere(path: str, folder: str) -> bool:
    """`$ROOT/.venv/bin/python` is taken for the project's, if that has such a file."""
    if path.startswith("$"):
        return not (_OF_THE_JOB.match(path) or os.path.lexists(f"{folder}/{path.partition('/')[2]}"))
    return path.startswith(("/", "~"))


def _script(path: str) -> str:
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and not path.endswith("/bin/activate"):
            with open(path, "rb") as file:
                head = file.read(1 << 16).decode("utf-8-sig", "replace").replace("\r\n", "\n")
            return "python" if re.match(r"#!.*env python", head) else "" if "\0" in head else head
    return ""
