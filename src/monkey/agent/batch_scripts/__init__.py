"""Runs a user's Slurm batch script in the job's own folder, with the variables and files that sbatch would give it."""

from __future__ import annotations

import contextlib
import getpass
import os
import re
import shlex
import shutil
from dataclasses import replace

from .. import files
from ..folder import scripts
from ..folder.libraries import is_within
from ..runner.command import Command
from ..site.member import Member
from ..site.order import Order
from ..storage import trees
from . import stand_ins

_NO_ARRAY_TASK = "4294967294"  # what Slurm puts for %a


def adapt(member: Member, command: Command, held: contextlib.ExitStack) -> Order:
    """The member's order, with the command and variables that run its script here."""
    order, script = member.order, member.order.batch_script
    here = os.path.normpath(f"{member.project}/{order.workdir}")
    start = os.path.normpath(f"{here}/{script['chdir'] or ''}")
    variables = {"SLURM_SUBMIT_DIR": here, "SLURM_JOB_NAME": script["name"]}
    words, lines = list(order.command), []
    if script["path"] in words and (script["text"] is not None or script["chdir"]):
        words[words.index(script["path"])] = _place_of_script(member, here)
    shell = "bash" if os.path.basename(words[0]) == "bash" else "sh"  # dash would drop the `module` function
    if order.engine != "slurm":
        variables.update(stand_ins.variables(member))
        lines += stand_ins.install(f"{member.control}/slurm", shell)
    if script["chdir"]:
        lines.append(f"cd {shlex.quote(start)} || exit")
    if lines and not order.shell:
        words = [shell, "-c", "\n".join([*lines, 'exec "$@"']), shell, *words]
    order = replace(order, command=words, env={**variables, **order.env})
    known = {**os.environ, **order.env}
    if logs := [os.path.normpath(os.path.join(start, _file_name(pattern, known))) for pattern in script["logs"]]:
        member.record.add(log_copies=[os.path.relpath(path, member.project) for path in logs])
    for path in dict.fromkeys(logs):
        _copy_log(member, command, path, held)
    return order


def _place_of_script(member: Member, here: str) -> str:
    script = member.order.batch_script
    path = os.path.normpath(os.path.join(here, script["path"]))
    if script["text"] is None:
        return path
    folder, name = os.path.split(path)
    if is_within(path, member.project) and os.path.isdir(folder):  # so that `dirname "$0"` leads to its neighbours
        path = f"{folder}/.{name}.batch"
        member.record.add(added=[*member.record.facts.get("added", ()), os.path.relpath(path, member.project)])
    else:
        path = f"{member.control}/{name}.batch"
    files.write_atomically(
        path, scripts.adapted(member, script["text"]).encode(errors="surrogateescape"), durable=False
    )
    return path


def _file_name(pattern: str, env: dict[str, str]) -> str:
    job, is_array = env["SLURM_JOB_ID"], "SLURM_ARRAY_TASK_COUNT" in env
    values = {"%": "%", "j": job, "J": job, "x": env["SLURM_JOB_NAME"], "n": "0", "t": "0", "s": "batch"}
    values["N"] = env.get("SLURMD_NODENAME", "localhost")
    values["A"] = env.get("SLURM_ARRAY_JOB_ID", job) if is_array else job
    values["a"] = env.get("SLURM_ARRAY_TASK_ID", "0") if is_array else _NO_ARRAY_TASK
    with contextlib.suppress(KeyError, OSError):  # a pod's user may have no name
        values["u"] = getpass.getuser()

    def fill(found: re.Match[str]) -> str:
        value = values.get(found[2], found[0])
        return value.zfill(int(found[1] or 0)) if value.isdigit() else value

    return re.sub(r"%(\d?)(.)", fill, pattern)


def _earlier_logs(member: Member) -> list[str]:
    """Of the attempts that this one goes on from: those of earlier launches, and then of its own."""
    order, store = member.order, member.site.store
    script = order.batch_script
    sent = [trees.find(store, script["earlier"], name) for name in script.get("earlier_logs", ())]
    own = [member.launch.stream_path(attempt, 0, "log") for attempt in range(order.attempt, member.attempt)]
    return [*(store.blob_path(entry.ref) for entry in sent if entry), *own]


def _copy_log(member: Member, command: Command, path: str, held: contextlib.ExitStack) -> None:
    """Have the command's output go to that file as well."""
    if path.startswith("/dev/"):
        return
    try:
        if is_own := path.startswith(f"{member.scratch}/"):
            os.makedirs(os.path.dirname(path), exist_ok=True)
        file = held.enter_context(open(path, "ab", buffering=0))  # noqa: SIM115
        earlier, appends = _earlier_logs(member), member.order.batch_script.get("appends")
        # A file outside the job's folder still holds what the earlier attempts wrote.
        if not appends and (is_own or not earlier) and os.path.isfile(path):
            file.truncate(0)
        for log in earlier if is_own and not (appends and member.order.start_is_own) else ():
            with contextlib.suppress(FileNotFoundError), open(log, "rb") as source:
                shutil.copyfileobj(source, file)
    except OSError as error:
        member.note(f"the log is not copied to {path}: {error.strerror}")
        return
    others = command.on_output

    def hear(output: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # the log itself must go on
            file.write(output)
        if others:
            others(output)

    command.on_output = hear
