"""Keeps the environment that Monkey has activated in force, until the job itself asks for another."""

from __future__ import annotations

import os
import re
import shlex

from .. import files
from ..folder.libraries import read_text
from ..storage.layout import make_parents
from .builder import Builder

_OF_AN_ACTIVATION = re.compile(r"CONDA_(PREFIX(_\d+)?|STACKED_\d+|SHLVL|DEFAULT_ENV|PROMPT_MODIFIER)")
_OTHER_LOGIN_SHELL = re.compile(r"\b((?:da|z|k|t?c)?sh) (?:-[a-z]*l[a-z]*|--login)\b")
_MAKES_ONE = re.compile(r"-m\s+venv\b|\bvirtualenv\s|\buv\s+(?:venv|sync)\b|(?:conda|mamba)\s+(?:env\s+)?create\b")
# Bash reads it after a login shell's start-up files, which may have replaced the PATH, as Debian's do.
_AFTER_LOGIN = """\
{earlier}
if shopt -q login_shell; then
  if [ "${{CONDA_PREFIX-}}:${{VIRTUAL_ENV-}}" = {active} ]; then export PATH={folders}:"$PATH"
  else echo "monkey: this login shell has ${{CONDA_PREFIX:-${{VIRTUAL_ENV:-no environment}}}} in place of "{prefix} >&2
  fi
fi
"""


def keep(builder: Builder, prefix: str) -> None:
    env = builder.env
    if env.get("CONDA_PREFIX") != prefix:  # `conda activate` would take that one's place on the PATH, behind this one
        for name in set(filter(_OF_AN_ACTIVATION.fullmatch, env)) - set(builder.order.env):
            del env[name]
    if "CONDA_AUTO_ACTIVATE" not in env:  # Conda refuses to be given both names of this setting.
        env.setdefault("CONDA_AUTO_ACTIVATE_BASE", "false")  # or its hook would put base in front
    _outlast_login(builder, prefix)
    _stand_in_for_the_projects(builder, prefix)


def _outlast_login(builder: Builder, prefix: str) -> None:
    env, member = builder.env, builder.member
    ours = [each for each in env["PATH"].split(os.pathsep) if each.startswith(f"{member.site.path}/envs/")]
    earlier = shlex.quote(env.get("BASH_ENV", ""))
    text = _AFTER_LOGIN.format(
        earlier=f"if [ -r {earlier} ]; then . {earlier}; fi",
        active=shlex.quote(f"{env.get('CONDA_PREFIX', '')}:{env.get('VIRTUAL_ENV', '')}"),
        folders=shlex.quote(os.pathsep.join(dict.fromkeys([f"{prefix}/bin", *ours]))),
        prefix=shlex.quote(prefix),
    )
    files.write_atomically(path := f"{member.control}/bash_env", os.fsencode(text), durable=False)
    env["BASH_ENV"] = re.sub(r"([$`\\])", r"\\\1", path)  # bash expands it
    if found := _OTHER_LOGIN_SHELL.search(" ".join(builder.order.command)):
        builder.note_once(f"`{found[0]}` may take {prefix} off the PATH; use `bash -l`, or {found[1]} with no -l")


def _stand_in_for_the_projects(builder: Builder, prefix: str) -> None:
    """The project's own environment was not sent, and the job may call `.venv/bin/python` or activate it."""
    order, member = builder.order, builder.member
    paths = order.local_environments
    if len(paths) > 1:  # the others hold other packages
        paths = [path for path in paths if path in (".venv", "venv")][:1]
    if not paths or _MAKES_ONE.search(shell_code(builder)):
        return
    link = make_parents(member.project, paths[0])
    if paths[0] in order.mounts or (os.path.exists(link) and not os.path.islink(link)):
        return
    member.record.add(added=[*member.record.facts.get("added", ()), paths[0]])
    files.remove(link)
    has_script = os.path.exists(f"{prefix}/pyvenv.cfg")
    os.symlink(prefix if has_script else _with_activate_script(prefix, f"{member.control}/env"), link)
    builder.env.setdefault("UV_NO_SYNC", "1")  # `uv run` would change it through the link


def shell_code(builder: Builder) -> str:
    """The command, and the shell scripts that it names."""
    order = builder.order
    line = " ".join(order.command)
    named = [*re.findall(r"[\w./-]+\.(?:ba)?sh\b", line)[:10], *filter(None, [order.batch_script.get("path")])]
    return "\n".join([line, *(read_text(os.path.join(builder.member.project, order.workdir, each)) for each in named)])


def _with_activate_script(prefix: str, folder: str) -> str:
    """Links to a conda environment, which has no bin/activate. It is active already, so an empty one will do."""
    files.remove(folder)
    os.makedirs(f"{folder}/bin")
    for name in [*os.listdir(prefix), *(f"bin/{each}" for each in files.names_in(f"{prefix}/bin"))]:
        if name not in ("bin", "bin/activate"):
            os.symlink(f"{prefix}/{name}", f"{folder}/{name}")
    files.write_atomically(f"{folder}/bin/activate", b"", durable=False)
    return folder
