"""Sizes the thread pools of a job's libraries to its share of the machine.

Each library starts a thread for every core. Their threads spin while they wait, so two such jobs on one machine do
almost no work. A job that names no `cpus` starts with its share of the moment, and `injob/monkey_threads.py` follows it
as other jobs come and go.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
from typing import Mapping

from .. import files, processes
from ..injob.monkey_threads import NEWS, USERS_CHOICE, share
from ..site.member import Member
from ..site.order import Order

# MKL, OpenBLAS, BLIS and NumExpr follow OpenMP's. Their own variables would outrank a command's OMP_NUM_THREADS=4.
_POOLS = (
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


def folder(member: Member) -> str:
    """Holds a locked file for each job on this host, whose name starts with the CPUs that it reserved."""
    path = f"{member.site.host_folder}/cpus"
    os.makedirs(path, exist_ok=True)
    return path


def variables(member: Member, given: Mapping[str, str], held: contextlib.ExitStack) -> dict[str, str]:
    """What to add to the variables that the job is `given`. It counts as one of the host's while `held` lasts."""
    order = member.order
    if order.sharing:
        with contextlib.suppress(OSError):  # a full disk is no reason to fail
            _register(member, held)
    if any(given.get(name) for name in USERS_CHOICE):
        return {}
    if order.engine or order.cpus_given or order.batch_script.get("tasks") or not order.sharing:
        return _sized(_reserved(order), given)
    offered, cores = order.sharing["cpus"], _cores()
    usable = min(cores, _quota())
    count = share(order.cpus, offered, order.sharing["jobs"], order.sharing["reserved"], usable)
    most = share(order.cpus, offered, 1, order.cpus, usable)
    # A size that may grow must be told from the same one set by the user. From 08 on, a shell would misread it.
    found = _sized(f"0{count}" if count < min(most, 8) else count, given) if count < cores else {}
    if most > 1:
        found["MONKEY_CPU_SHARE"] = f"{count} {order.cpus} {offered} {usable} {folder(member)}"
    return found


def without_ours(env: Mapping[str, str]) -> dict[str, str]:
    """For a job that is submitted from inside another, which would take that one's sizes for the user's choice."""
    return {name: value for name, value in env.items() if name not in _POOLS or value != env.get("MONKEY_THREADS")}


def _sized(count: int | str, given: Mapping[str, str]) -> dict[str, str]:
    return {name: str(count) for name in (*_POOLS, "MONKEY_THREADS") if not given.get(name)}


def _reserved(order: Order) -> int:
    """Slurm may give more than was asked for, such as the site's CPUs for each GPU."""
    if order.engine == "slurm":
        on_node, per_task, tasks, nodes = (
            int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0
            for name in ("CPUS_ON_NODE", "CPUS_PER_TASK", "NTASKS", "JOB_NUM_NODES")
        )
        if count := per_task or on_node // math.ceil((tasks or 1) / (nodes or 1)):
            return count
    return max(1, int(order.cpus / (order.batch_script.get("tasks") or 1)))


def _register(member: Member, held: contextlib.ExitStack) -> None:
    draft, path = (f"{folder(member)}/{dot}{member.order.cpus}_{member.token}" for dot in (".", ""))
    held.enter_context(files.locked(draft))  # before it has its name, since one that is not locked is removed
    os.rename(draft, path)
    held.callback(_announce, os.path.dirname(path))
    held.callback(files.remove, path)
    _announce(os.path.dirname(path))


def _announce(folder: str) -> None:
    """Jobs keep this file open, and look at the others only when it changes."""
    with contextlib.suppress(OSError), open(os.open(f"{folder}/{NEWS}", os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
        file.write(os.urandom(8))


@functools.lru_cache(None)
def _cores() -> int:
    """The physical ones that this process may use. Two threads on one core are no faster than one."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cpus = os.sched_getaffinity(0)
    siblings = _read(f"/sys/devices/system/cpu/cpu{min(cpus)}/topology/thread_siblings_list")
    if not set(siblings) & set(",-"):
        return len(cpus)
    return len({_read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu for cpu in cpus})


@functools.lru_cache(None)
def _quota() -> float:
    """The CPUs that a container is held to, which libraries do not see."""
    limit, _, period = _read("/sys/fs/cgroup/cpu.max").partition(" ")
    return max(1, int(limit) / int(period)) if limit.isdigit() else math.inf


def _read(path: str) -> str:
    return processes.read(path).decode().strip()
