"""Finds the user's conda, mamba or micromamba, which is often known only to an interactive shell."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from typing import Iterator

from ..folder.libraries import read_text
from . import login

NAMES = ("micromamba", "mamba", "conda")
NOT_FOUND = (
    "has no conda, mamba or micromamba on its PATH, in ~/.bashrc or in a usual place (install one, or load it in "
    "`before`, as with `module load miniforge` or `source /path/to/conda/etc/profile.d/conda.sh`)"
)
_USUAL_PLACES = (
    "~/.local/bin/micromamba",
    "~/miniforge3/bin/conda",
    "~/mambaforge/bin/conda",
    "~/miniconda3/bin/conda",
    "~/anaconda3/bin/conda",
    "/opt/conda/bin/conda",
)
_START_UP_FILES = ("~/.bashrc", "~/.bash_profile", "~/.profile", "~/.zshrc")
# It is set up at its first call, since an earlier line may load a module. Its arguments are the name that was called,
# the program to take if the PATH has none, and the caller's own.
_CALL = """_monkey_conda() {
  _monkey_name=$1; unset -f "$1"; _monkey_exe=$(command -v "$1" || echo "$2"); shift 2
  [ -x "$_monkey_exe" ] || { echo "$_monkey_name: this machine "%s >&2; return 127; }
  case $1 in activate|deactivate) ;; *) "$_monkey_exe" "$@"; set -- $?; _monkey_define; return "$1";; esac
  case $_monkey_exe in */conda) _monkey_root=$("$_monkey_exe" info --base);; *) _monkey_root=${_monkey_exe%%/*/*};; esac
  if [ "${_monkey_exe##*/}" != micromamba ] && [ -r "$_monkey_root/etc/profile.d/conda.sh" ]; then
    . "$_monkey_root/etc/profile.d/conda.sh"; _monkey_define; conda "$@"
  else
    eval "$("$_monkey_exe" shell hook --shell posix)"; _monkey_define; "${_monkey_exe##*/}" "$@"
  fi
}"""


def find(env: dict[str, str], first: str = NAMES[0]) -> str | None:
    """The program. `env` gains the settings that tell it where the user's environments are."""
    for candidates, settings in _places(env, sorted(NAMES, key=lambda name: name != first)):
        for candidate in filter(None, candidates):
            if found := shutil.which(os.path.expanduser(candidate), path=settings.get("PATH", env.get("PATH"))):
                for name in {"MAMBA_ROOT_PREFIX", "CONDA_ENVS_PATH", "CONDA_PKGS_DIRS", "CONDARC"} & settings.keys():
                    env.setdefault(name, settings[name])
                return found
    return None


def _places(env: dict[str, str], names: list[str]) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Programs to try, with the variables that go with them. Those that take long to find come late."""

    def known_to(variables: dict[str, str]) -> list[str]:
        named = [variables.get(name, "") for name in ("MAMBA_EXE", "CONDA_EXE")]
        return [*(named[::-1] if names[0] == "conda" else named), *names]

    yield known_to(env), {}
    text = "\n".join(read_text(os.path.expanduser(path)) for path in _START_UP_FILES)
    text = re.sub(r"\$\{?HOME\}?", lambda _: os.path.expanduser("~"), re.sub(r"(?m)^\s*#.*|['\"]", "", text))
    text = text.replace("/etc/profile.d/conda.sh", "/bin/conda")
    written = [path for name in names for path in re.findall(rf"(?<![\w$}}])[~/][^\s=(:]*/{name}(?![\w/.-])", text)]
    settings = re.findall(r"\b((?:MAMBA|CONDA)\w+)=([~/][^\s;$]*)(?![^\s;])", text)
    yield written, {name: os.path.expanduser(value) for name, value in settings}
    logged_in = login.variables(env)
    yield known_to(logged_in), logged_in
    yield list(_USUAL_PLACES), {}


def definitions(script: str, env: dict[str, str]) -> str:
    """Shell lines after which `conda activate` works in `script` as in a terminal. Empty if it calls no conda."""
    called = re.findall(r"(?:^|[;&|(]|\b(?:then|do|else)\s)\s*(conda|mamba|micromamba)\s", script, re.MULTILINE)
    if not called:
        return ""
    fallbacks = {name: shlex.quote(find(env, name) or "") for name in dict.fromkeys(called)}
    lines = [
        f'[ "$(command -v {name})" = {name} ] || {name}() {{ _monkey_conda {name} {program} "$@"; }}'
        for name, program in fallbacks.items()
    ]
    return "\n".join([_CALL % shlex.quote(NOT_FOUND), "_monkey_define() {", *lines, "}", "_monkey_define", ""])
