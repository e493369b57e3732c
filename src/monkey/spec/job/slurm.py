"""What a job asks of Slurm, in sbatch's own words. The checks raise ValueError with the next step."""

import math
import re
from collections.abc import Iterable

from monkey.common import units
from monkey.common.frozen import frozen

# Options by their long names. True switches on one that takes no value, and False keeps one from being sent.
Sbatch = dict[str, str | bool]

# Each set holds the ways to ask for one thing, of which Slurm takes only one.
CPUS = {"cpus-per-task", "cpus-per-gpu"}
MEMORY = {"mem", "mem-per-cpu", "mem-per-gpu"}
GPUS = {"gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"}

# The options that Monkey sets itself, and what to use in place of each.
OWN = {
    "array": "`monkey sweep`",
    "chdir": None,
    "clusters": "the key `slurm_cluster`",
    "dependency": "--after",
    "error": None,
    "job-name": "--name",
    "output": None,
    "test-only": "--dry-run",
    "wait": "-f",
    "wrap": None,
}


@frozen()
class BatchScript:
    """What Monkey does for a batch script in Slurm's stead. The script's other options go to sbatch."""

    path: str  # as the command names it
    name: str  # for SLURM_JOB_NAME
    text: str | None = None  # run in place of the file, if the snapshot has none that a shell can read
    chdir: str | None = None
    logs: tuple[str, ...] = ()  # the patterns of --output and --error
    appends: bool = False  # to what those files hold already
    signal: str | None = None  # as in `B:10@90`
    nodes: int = 1
    tasks: int = 0  # on each node; 0 if it does not say
    needs_slurm: bool = False  # the user typed `sbatch`, or one of Slurm's own settings
    has_environment: bool = False  # it activates one, or runs its programs in one


@frozen()
class Batch:
    """A batch script, with all that it and the command line ask of sbatch."""

    script: BatchScript
    sbatch: Sbatch


def parse_limit(text: str) -> float:
    """Seconds in a duration with its unit, or in Slurm's own HH:MM:SS or D-HH[:MM[:SS]]."""
    written = text.strip()
    if re.fullmatch(r"\d{1,4}:\d\d:\d\d|\d{1,4}-\d\d?(:\d\d){0,2}", written):
        return slurm_seconds(written) or 0
    if re.fullmatch(r"[\d.]*\d", written):  # minutes to Slurm, seconds to us
        raise ValueError(f"{written} needs a unit; write it like {written}m or {written}h")
    return units.parse_duration(written)


def slurm_seconds(text: str) -> int | None:
    """Seconds in a time as sbatch reads it, where a bare number is minutes. None for UNLIMITED and the like."""
    if not (found := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?", text)):
        return None
    days, first, second, third = map(int, found.groups("0"))
    if found[1] is None and found[4] is None:
        return first * 60 + second
    return ((days * 24 + first) * 60 + second) * 60 + third


def minutes(seconds: float) -> str:
    return str(math.ceil(seconds / 60))


def checked_options(given: Iterable[tuple[str, str | bool]]) -> Sbatch:
    options = {name.lstrip("-").replace("_", "-"): value for name, value in given}
    for name, value in options.items():
        if not re.fullmatch(r"[a-z][a-z\d-]+", name):
            raise ValueError(f"give the long names of sbatch's options, such as qos or account, and not {name!r}")
        if own := next((each for each in OWN if each.startswith(name)), None):  # sbatch takes the start of a name too.
            raise ValueError(f"Monkey sets sbatch's --{own} itself; " + (f"use {OWN[own]}" if OWN[own] else "drop it"))
        if not str(value).isprintable():
            raise ValueError(f"sbatch's --{name} has a line break or control character; write it on one line")
    return options


def checked_cluster(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text) or text == "all":
        raise ValueError(f"{text!r} is not one Slurm cluster; give a name that `sacctmgr show clusters` lists")
    return text


def split_gres(options: Sbatch) -> tuple[list[str], list[str]]:
    """The parts of --gres that ask for GPUs, and the others."""
    parts = [part for part in str(options.get("gres") or "").split(",") if part]
    gpus = [part for part in parts if re.match(r"(gres[:/])?gpu(:|$)", part)]
    return gpus, [part for part in parts if part not in gpus]


def without(options: Sbatch, *, cpus: bool = False, memory: bool = False, gpus: bool = False) -> Sbatch:
    """The options that are left when those resources are asked for in another way."""
    dropped = {*(CPUS if cpus else ()), *(MEMORY if memory else ()), *({*GPUS, "gres"} if gpus else ())}
    kept = {name: value for name, value in options.items() if name not in dropped}
    others = ",".join(split_gres(options)[1])
    return {**kept, "gres": others} if gpus and others else kept


def merged(*layers: Sbatch) -> Sbatch:
    """An option of a later layer replaces the same one of an earlier layer, and its rivals."""
    options: Sbatch = {}
    for layer in layers:
        named = {name for name, value in layer.items() if value}
        has_gpus = bool(named & GPUS or split_gres(layer)[0])
        options = without(options, cpus=bool(named & CPUS), memory=bool(named & MEMORY), gpus=has_gpus)
        gpus = split_gres(options)[0]
        if named & {"requeue", "no-requeue"}:
            options = {name: value for name, value in options.items() if name not in ("requeue", "no-requeue")}
        options |= layer
        if gpus and "gres" in named:
            options["gres"] = ",".join([*gpus, str(layer["gres"])])
    return options
