"""A conda or virtual environment that is already on the machine, as --use-env names it."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import shlex
import shutil
import subprocess
from typing import Iterator

from .. import files
from ..site.order import Unfit
from ..storage.listing import is_environment
from . import login
from .builder import Builder

_ROOTS = ("~/.conda", "~/*conda*", "~/*forge*", "~/*mamba*", "~/.local/share/mamba", "/opt/*conda*")


def activate(builder: Builder, wanted: str) -> None:
    prefix = _at(wanted) if wanted.startswith(("/", "~")) else _named(wanted, builder.env)
    if os.path.isdir(f"{prefix}/conda-meta"):
        return enter_conda(builder, prefix, None if "/" in wanted else wanted)
    builder.env.pop("PYTHONHOME", None)
    builder.env["VIRTUAL_ENV"] = prefix
    builder.enter(prefix)


def enter_conda(builder: Builder, prefix: str, called: str | None = None) -> None:
    """Do what `conda activate` does, which needs no conda."""
    for name in ("PYTHONHOME", "VIRTUAL_ENV"):
        builder.env.pop(name, None)
    builder.enter(prefix)
    builder.env.update(CONDA_PREFIX=prefix, CONDA_DEFAULT_ENV=called or prefix)
    for name, value in _own_variables(prefix).items():
        if name not in builder.order.env and name not in builder.member.private.secrets:
            builder.env[name] = str(value)
    if scripts := sorted(glob.glob(f"{glob.escape(prefix)}/etc/conda/activate.d/*.sh")):
        builder.source(["set +e", *(f". {shlex.quote(script)}" for script in scripts)], "activating conda")


def _own_variables(prefix: str) -> dict[str, object]:
    """Those that its packages bring, and those of `conda env config vars set`."""
    found: dict[str, object] = {}
    for path in sorted(glob.glob(f"{glob.escape(prefix)}/etc/conda/env_vars.d/*")):
        found.update(files.read_json(path) or {})
    found.update((files.read_json(f"{prefix}/conda-meta/state") or {}).get("env_vars", {}))
    return {name: value for name, value in found.items() if value != "***unset***"}


def _at(path: str) -> str:
    prefix = os.path.normpath(os.path.expanduser(path))
    if not is_environment(prefix):
        why = "; give the folder that holds its bin/" if os.path.exists(prefix) else ""
        raise Unfit(f"has no conda or virtual environment at {prefix} (--use-env{why})")
    return prefix


def _named(wanted: str, env: dict[str, str]) -> str:
    seen: dict[str, None] = {}
    for prefix in _all(env):
        name = "base" if os.path.isdir(f"{prefix}/condabin") else os.path.basename(prefix)
        if is_environment(prefix):
            if name == wanted:
                return prefix
            seen[name] = None
    others = f"it has {', '.join(list(seen)[:12])}" if seen else "if conda comes from a module, load that in `before`"
    raise Unfit(f"has no environment called {wanted} (--use-env; {others}, or give its folder)")


def _all(env: dict[str, str]) -> Iterator[str]:
    """Folders that may be environments, with those that take long to find last."""
    yield from _on_disk(env)
    env = login.variables(env)
    yield from _on_disk(env)
    for tool in _tools(env):  # only it knows the `envs_dirs` of its settings
        with contextlib.suppress(OSError, ValueError, KeyError, subprocess.SubprocessError):
            argv = [tool, "env", "list", "--json"]
            listed = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
            yield from json.loads(listed.stdout)["envs"]


def _tools(env: dict[str, str]) -> list[str]:
    names = [env.get("CONDA_EXE"), env.get("MAMBA_EXE"), "conda", "micromamba"]
    return list(dict.fromkeys(filter(None, (name and shutil.which(name, path=env.get("PATH")) for name in names))))


def _on_disk(env: dict[str, str]) -> Iterator[str]:
    roots = [env.get("MAMBA_ROOT_PREFIX", "")]
    roots += [os.path.dirname(os.path.dirname(os.path.realpath(tool))) for tool in _tools(env)]
    roots += [root for pattern in _ROOTS for root in sorted(glob.glob(os.path.expanduser(pattern)))]
    folders = [each for name in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS") for each in env.get(name, "").split(os.pathsep)]
    folders += [*(f"{root}/envs" for root in roots if root), env.get("WORKON_HOME", "~/.virtualenvs")]
    for folder in filter(None, folders):
        yield from sorted(glob.glob(f"{glob.escape(os.path.expanduser(folder))}/*"))
    yield from filter(None, roots)
    with contextlib.suppress(OSError), open(os.path.expanduser("~/.conda/environments.txt"), errors="replace") as file:
        yield from reversed(file.read().splitlines())
