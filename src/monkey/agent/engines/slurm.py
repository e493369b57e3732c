"""Slurm's own commands."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from typing import Sequence

from ..wire import Refused

_TIMEOUT = 60.0
# These would change what a command prints or picks, or tie a new job to the allocation that the agent runs in.
_UNWANTED = re.compile(r"SQUEUE_|SACCT_|SCANCEL_|SRUN_|SBATCH_(ARRAY|WAIT|NO_REQUEUE|CLUSTERS)|SLURM_(?!CONF)")


class Failed(Refused):
    """The message is the command's own."""


class NoAnswer(Failed):
    pass


def plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _UNWANTED.match(name)}


def on_the_path(argv: Sequence[str]) -> list[str]:
    """Many sites put Slurm on the PATH of login shells only."""
    return [*([] if shutil.which(argv[0]) else [shutil.which("bash") or "sh", "-lc", 'exec "$@"', "sh"]), *argv]


def run(argv: Sequence[str], script: str = "", timeout: float = _TIMEOUT) -> str:
    try:
        done = subprocess.run(
            on_the_path(argv), input=os.fsencode(script), env=plain_environment(), capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{argv[0]} gave no answer in {timeout:g} seconds") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        words = [re.sub(rf"^{argv[0]}: (error: )?(Batch job submission failed: )?", "", line).strip() for line in lines]
        said = "; ".join(dict.fromkeys(filter(None, words[-4:])))[-500:] or f"{argv[0]} ended with {done.returncode}"
        raise (NoAnswer if done.returncode < 0 else Failed)(said)
    return done.stdout.decode(errors="replace")


def version() -> tuple[int, ...]:
    """Its year and month. Empty if srun does not say."""
    with contextlib.suppress(Failed):
        if found := re.search(r"^slurm\S* (\d+)\.(\d+)", run(["srun", "--version"]), re.MULTILINE):
            return tuple(map(int, found.groups()))
    return ()


def submit(options: Sequence[str], script: str) -> str:
    """The new job's id."""
    ids = re.findall(r"^(\d+)(?:;.*)?$", run(["sbatch", "--parsable", *options], script), re.MULTILINE)
    if not ids:
        raise NoAnswer("sbatch printed no job id")
    return str(ids[-1])


def option(options: Sequence[str], name: str) -> str | None:
    """The value that sbatch's options give to that one."""
    return next((each.partition("=")[2] for each in reversed(options) if each.startswith(f"--{name}=")), None)


def _on(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def queue(cluster: str | None = None, *options: str) -> list[list[str]]:
    """This user's jobs and array tasks: id, array index, state, nodes, reason and name."""
    everything = ["--noheader", "--all", "--array", "--states=all", f"--user={os.getuid()}", *_on(cluster)]
    listed = run(["squeue", *everything, "--format=%F|%K|%T|%N|%r|%j", *options])
    return [row for row in (line.split("|", 5) for line in listed.splitlines()) if len(row) == 6]


def completing(array: str) -> list[int]:
    """The array's tasks that Slurm has ended, and whose processes may still run."""
    listed = run(["squeue", "--noheader", "--array", "--states=COMPLETING", "--format=%K", f"--jobs={array}"])
    return [int(index) for index in listed.split() if index.isdigit()]


def has_jobs(account: str | None, cluster: str | None) -> bool:
    """Whether this user has a job that has yet to end."""
    whose = [f"--user={os.getuid()}", *([f"--account={account}"] if account else []), *_on(cluster)]
    return bool(re.search(r"^\d", run(["squeue", "--noheader", "--all", "--format=%A", *whose]), re.MULTILINE))


def find(name: str, cluster: str | None = None) -> str | None:
    return next((row[0] for row in queue(cluster, f"--name={name}")), None)


def history(ids: Sequence[str], cluster: str | None = None) -> dict[str, str]:
    """The last state of jobs that the controller has forgotten. Nothing where there is no accounting."""
    with contextlib.suppress(Failed):
        listed = run(["sacct", "-X", "-P", "-n", "--format=JobID,State", f"--jobs={','.join(ids)}", *_on(cluster)])
        return dict(re.findall(r"^(\S+)\|([A-Z_]+)", listed, re.MULTILINE))
    return {}


def cancel(ids: Sequence[str], cluster: str | None = None) -> None:
    try:
        run(["scancel", "--quiet", *_on(cluster), *ids])
    except Failed as error:
        if not re.search("Invalid job id|already complet", str(error)):
            raise


def show(job: str, timeout: float) -> dict[str, str]:
    """Empty if the controller does not say."""
    with contextlib.suppress(Failed):
        pairs = re.findall(r"(?:^|\s)(\w+)=(\S*)", run(["scontrol", "show", "job", job], timeout=timeout))
        return dict(reversed(pairs))
    return {}


def seconds(clock: str | None) -> float | None:
    """Of [D-]HH:MM:SS. None for UNLIMITED and the like."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", clock or "")):
        return None
    days, hours, minutes, rest = map(int, found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest
