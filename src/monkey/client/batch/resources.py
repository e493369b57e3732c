"""What sbatch's options amount to on one machine. The readers raise ValueError with the form to use."""

import math
import re

from monkey.client.batch.expanded import Array
from monkey.common.frozen import frozen
from monkey.spec.job import slurm
from monkey.spec.sweeps import space


@frozen()
class Share:
    """What each node is asked for. None stands for what the options leave open."""

    nodes: int
    tasks: int | None
    cpus: int | None
    memory: int | None
    gpus: str | None  # as --gpus takes them


def share_of(options: slurm.Sbatch) -> Share:
    per_node, total = _count(options, "ntasks-per-node"), _count(options, "ntasks")
    nodes = _count(options, "nodes") or (math.ceil(total / per_node) if total and per_node else 1)
    tasks = math.ceil(total / nodes) if total else per_node or 1
    kind, gpus = _gpus(options, nodes, tasks)
    per_task, per_gpu = _count(options, "cpus-per-task"), _count(options, "cpus-per-gpu")
    cpus = per_task * tasks if per_task else per_gpu * gpus if per_gpu and gpus else tasks if tasks > 1 else None
    times = {"mem": 1, "mem-per-cpu": cpus or 1, "mem-per-gpu": gpus or 0}
    memory = next((_size(options, name) * factor for name, factor in times.items() if options.get(name)), None)
    return Share(nodes, tasks if total or per_node else None, cpus, memory, None if gpus is None else f"{kind}:{gpus}")


def _count(options: slurm.Sbatch, name: str) -> int | None:
    if not options.get(name):
        return None
    if not (found := re.fullmatch(r"(\d{1,6})(-\d+)?", str(options[name]))) or not int(found[1]):
        raise ValueError(f"--{name} cannot be {options[name]!r}; write a whole number from 1")
    return int(found[1])


def _size(options: slurm.Sbatch, name: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,12})(?:([KMGT])B?)?", str(options[name]).upper())):
        raise ValueError(f"--{name} cannot be {options[name]!r}; write it like 4000M or 16G")
    return int(found[1]) << 10 * " KMGT".index(found[2] or "M")


def _gpus(options: slurm.Sbatch, nodes: int, tasks: int) -> tuple[str, int | None]:
    asked = [(part.partition("gpu")[2].lstrip(":"), 1, 1) for part in slurm.split_gres(options)[0]]
    shares = {"gpus-per-node": (1, 1), "gpus-per-task": (tasks, 1), "gpus": (1, nodes), "gpus-per-socket": (1, 1)}
    asked += [(str(options[name]), *share) for name, share in shares.items() if options.get(name)]
    if not asked:
        return "", None
    text, times, between = asked[0]
    kind, _, count = text.partition(",")[0].rpartition(":")
    if not count.isdecimal():  # `gpu` and `gpu:a100` are one each
        kind, count = count, "1"
    return kind, math.ceil(int(count) * times / between)


def array_of(text: str) -> Array:
    """Reads `0-15:4,20%2`."""
    listed, _, limit = text.partition("%")
    spans = [
        re.fullmatch(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", each) for each in listed.strip("[]").split(",")
    ]
    ranges = [range(int(each[1]), int(each[2] or each[1]) + 1, int(each[3] or 1)) for each in spans if each]
    if len(ranges) < len(spans) or not all(ranges) or not re.fullmatch(r"\d{0,9}", limit):
        raise ValueError(f"--array cannot be {text!r}; write it like 0-9, 1,3,5 or 0-99%10")
    space.refuse_too_many(sum(map(len, ranges)))
    return Array(tuple(sorted({index for each in ranges for index in each})), int(limit or 0) or None)
