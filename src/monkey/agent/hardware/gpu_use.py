"""How much of its GPUs a job uses, as far as nvidia-smi tells. A figure that it does not give is None, never 0."""

from __future__ import annotations

import contextlib
import os
from typing import Collection, Mapping, NamedTuple

from .. import processes
from ..site.order import Order
from . import gpus

_SHARED_BY_SLURM = ("SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")


class Use(NamedTuple):
    busy: int | None  # in percent of the time
    memory: int | None  # in bytes


class Reading(NamedTuple):
    """Of one GPU."""

    own: Use
    whole: Use  # with what others do on it
    size: int | None  # of its memory


def may_have_any(order: Order) -> bool:
    """Slurm also gives GPUs for sbatch's own options, which the order does not count."""
    return any(order.gpus.values()) or bool(order.engine and (order.gpu_count or _named_by_slurm(order)))


def is_shared(order: Order) -> bool:
    return order.gpu_share < 1 or order.use_busy_gpus or any(name in os.environ for name in _SHARED_BY_SLURM)


def read(order: Order, pids: Collection[int]) -> dict[str, Reading]:
    """By index, for the job that has these processes. Raises OSError or ValueError if nvidia-smi does not answer."""
    rows = gpus.query("--query-gpu=index,uuid,utilization.gpu,memory.used,memory.total")
    listed = {uuid: (index, Use(_figure(busy), _bytes(used)), _bytes(size)) for index, uuid, busy, used, size in rows}
    granted = _granted(order, {uuid: index for uuid, (index, _, _) in listed.items()})
    shared = is_shared(order)
    holders = gpus.query("--query-compute-apps=pid,gpu_uuid,used_memory") if shared and granted else []
    found = {}
    for name, uuid in granted.items():
        index, whole, size = listed[uuid]
        memories = {int(pid): _bytes(memory) for pid, where, memory in holders if where == uuid}
        found[name] = Reading(_own_part(index, whole, memories, pids) if shared else whole, whole, size)
    return found


def _granted(order: Order, indices: Mapping[str, str]) -> dict[str, str]:
    """The UUID of each of the job's GPUs, by its index. `indices` has those that nvidia-smi shows, by UUID."""
    if not order.engine:
        return {index: uuid for index, uuid in order.gpus.items() if uuid in indices}
    named = _named_by_slurm(order)
    if len(indices) == (len(named) or order.gpu_count):  # The engine hides the others, and numbers these anew.
        return {index: uuid for uuid, index in indices.items()}
    named = named or os.environ.get("NVIDIA_VISIBLE_DEVICES", "").split(",")
    return {index: uuid for uuid, index in indices.items() if index in named or uuid in named}


def _named_by_slurm(order: Order) -> list[str]:
    """Without a GPU of Slurm's, the variable may only have come along from the login node."""
    is_given = order.engine == "slurm" and any(f"SLURM_{each}_GPUS" in os.environ for each in ("JOB", "STEP"))
    return [each for each in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if each] if is_given else []


def _own_part(index: str, whole: Use, memories: Mapping[int, int | None], pids: Collection[int]) -> Use:
    """`memories` is what each process on the GPU holds."""
    own = [memory for pid, memory in memories.items() if pid in pids]
    if not own:
        # Inside a container nvidia-smi gives the host's pids or none, so the job may be there under another number.
        is_absent = bool(memories) and all(map(_is_of_a_job, memories))
        return Use(0, 0) if is_absent else Use(0 if whole.busy == 0 else None, None)
    memory = None if None in own else sum(filter(None, own))
    return Use(whole.busy and _own_time(index, pids), memory)


def _is_of_a_job(pid: int) -> bool:
    return f"{processes.MARK}=".encode() in processes.read(f"/proc/{pid}/environ")


def _own_time(index: str, pids: Collection[int]) -> int | None:
    """pmon has a `-` for a process that did nothing, and for all where the driver does not measure processes."""
    with contextlib.suppress(OSError, ValueError, KeyError, IndexError):
        head, *lines = gpus.ask("pmon", "-c", "1", "-s", "u", "-i", index).strip().splitlines()
        # Its columns differ from one driver to the next.
        rows = [dict(zip(head.lstrip("#").split(), line.split())) for line in lines if not line.startswith("#")]
        if measured := {int(row["pid"]): int(row["sm"]) for row in rows if row["sm"].isdigit()}:
            return min(100, sum(busy for pid, busy in measured.items() if pid in pids))
    return None


def _figure(cell: str) -> int | None:
    return int(cell) if cell.isdigit() else None  # It may read [N/A] or [Not Supported].


def _bytes(cell: str) -> int | None:
    return int(cell) << 20 if cell.isdigit() else None
