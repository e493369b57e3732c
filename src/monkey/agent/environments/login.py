"""The variables that a user has after logging in, which a command sent over ssh lacks."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile

_TIMEOUT = 30.0
_DUMP = "import json,os,sys;json.dump(dict(os.environ),open(sys.argv[1],'w'))"
_OF_THE_JOB = re.compile(r"SLURM\w*|MONKEY_\w+|CUDA_VISIBLE_DEVICES|_|PWD|OLDPWD|SHLVL|PS1")


def variables(env: dict[str, str]) -> dict[str, str]:
    """`env`, with what the user's start-up files export, such as the `module` function and conda's PATH."""
    # Most ~/.bashrc files do nothing unless the shell is interactive, and a few start another shell if it is.
    found = _exported(env, "-lic") or _exported(env, "-lc")
    path = [*found.get("PATH", "").split(os.pathsep), *env.get("PATH", os.defpath).split(os.pathsep)]
    found["PATH"] = os.pathsep.join(dict.fromkeys(filter(None, path)))
    return {**env, **{name: value for name, value in found.items() if not _OF_THE_JOB.fullmatch(name)}}


def _exported(env: dict[str, str], how: str) -> dict[str, str]:
    if not (bash := shutil.which("bash", path=env.get("PATH"))):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        line = shlex.join(["exec", sys.executable, "-I", "-S", "-c", _DUMP, f"{folder}/env"])
        quiet = subprocess.DEVNULL
        shell = subprocess.Popen(
            [bash, how, line], env=env, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(_TIMEOUT)
        with contextlib.suppress(OSError):  # with whatever the start-up files left running
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
        with contextlib.suppress(OSError, ValueError), open(f"{folder}/env") as file:
            return dict(json.load(file))
    return {}
