"""The host's GPUs: what nvidia-smi says of them, and the locks that keep two jobs off one."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess

from .. import files
from ..messages import GpuState
from ..site.layout import Site
from . import gpu_holders
from .gpu_holders import Process

_TIMEOUT = 20  # nvidia-smi hangs on a sick driver


class Taken(Exception):
    pass


def _ask(*words: str) -> str:
    try:
        answer = subprocess.run(["nvidia-smi", *words], capture_output=True, stdin=subprocess.DEVNULL, timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise OSError(f"nvidia-smi did not answer in {_TIMEOUT} seconds") from None
    if answer.returncode:
        raise OSError(f"nvidia-smi failed: {(answer.stdout + answer.stderr).decode(errors='replace').strip()[:300]}")
    return answer.stdout.decode(errors="replace")


def _query(what: str) -> list[list[str]]:
    lines = _ask(what, "--format=csv,noheader,nounits").splitlines()
    return [[cell.strip() for cell in line.split(",")] for line in lines if "," in line]


def _number(cell: str) -> int:
    return int(cell) if cell.isdigit() else 0  # a field may read [N/A]


def installed() -> list[GpuState]:
    """Each GPU, and who holds it."""
    if not shutil.which("nvidia-smi"):
        return []
    computing: dict[str, list[Process]] = {}
    for pid, uuid, *more in _query("--query-compute-apps=pid,gpu_uuid,used_memory,process_name"):
        computing.setdefault(uuid, []).append(Process(pid, "C", ",".join(more[1:]), _number("".join(more[:1]))))
    found, report = [], None
    for index, uuid, total, used, *name in _query("--query-gpu=index,uuid,memory.total,memory.used,name"):
        holder = gpu_holders.holder(computing.get(uuid, []), _number(used), _number(total))
        if holder and not any(each.program.startswith("python") for each in computing.get(uuid, [])):
            report = _full_report() if report is None else report
            if uuid in report:
                processes, drives_display = report[uuid]
                holder = gpu_holders.holder(processes, _number(used), _number(total), drives_display=drives_display)
        model, memory = ", ".join(name), _number(total) << 20
        found.append(
            GpuState(
                index=int(index),
                uuid=uuid,
                name=model,
                memory=memory,
                busy=bool(holder),
                holder=holder or "",
                launch=None,
            )
        )
    return found


def _full_report() -> dict[str, tuple[list[Process], bool]]:
    """Only this tells the processes that draw. It is slow, so it is asked for only if a desktop may be the holder."""
    try:
        return gpu_holders.in_report(_ask("-q", "-x"))
    except OSError:
        return {}


def use_of(granted: dict[str, str]) -> dict[str, list[int]]:
    """For each of these GPUs that answers, how busy it is in percent, and the bytes in use."""
    try:
        rows = _query("--query-gpu=uuid,utilization.gpu,memory.used") if any(granted.values()) else []
        use = {uuid: [_number(busy), _number(used) << 20] for uuid, busy, used in rows}
    except (OSError, ValueError):
        return {}
    return {index: use[uuid] for index, uuid in granted.items() if uuid in use}


def survey(site: Site) -> list[GpuState]:
    """Each GPU, and for one that a job of this site holds, its `launch`: the core counts those itself."""

    def ours() -> dict[str, str]:
        locks = [f"{site.host_folder}/{name}" for name in files.names_in(site.host_folder) if name.endswith(".gpu")]
        return {os.path.basename(path)[:-4]: files.read_json(path) for path in locks if _is_locked(path)}

    own = ours()
    found = installed()
    for gpu in found:
        if not gpu["busy"] and _is_locked(_host_lock(gpu["uuid"])):
            gpu.update({"busy": True, "holder": "another Monkey job"})
    own.update(ours())
    return [{**gpu, "launch": own.get(gpu["uuid"])} for gpu in found]


def take(site: Site, launch: str, granted: dict[str, str], held: contextlib.ExitStack, use_busy: bool = False) -> None:
    """Lock the granted GPUs for as long as `held` lasts. Unless `use_busy`, make sure that no one else is on them."""
    real = {uuid: index for index, uuid in granted.items() if uuid}
    for uuid, index in real.items():
        descriptor = _open_lock(_host_lock(uuid))
        held.callback(os.close, descriptor)
        try:
            files.take_lock(descriptor, timeout=1)  # a survey holds it for an instant
        except files.Busy:
            if not use_busy:
                raise Taken(f"GPU {index} is held by another Monkey job") from None
    if not use_busy:
        require_free(granted)
    for uuid in real:
        files.write_json(f"{site.host_folder}/{uuid}.gpu", launch, durable=False)
        held.enter_context(files.locked(f"{site.host_folder}/{uuid}.gpu"))


def require_free(granted: dict[str, str]) -> None:
    try:
        holders = {gpu["uuid"]: gpu["holder"] for gpu in installed()} if any(granted.values()) else {}
    except (OSError, ValueError) as error:
        raise Taken(str(error)) from None
    for index, uuid in granted.items():
        if uuid and uuid not in holders:
            raise Taken(f"GPU {index} is gone")
        if uuid and holders[uuid]:
            raise Taken(f"GPU {index} is held by another process: {holders[uuid]}")


def _host_lock(uuid: str) -> str:
    return f"/tmp/monkey-{os.path.basename(uuid)}.lock"  # one place for every user and core


def _open_lock(path: str) -> int:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o444)
        return descriptor
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)


def _is_locked(path: str) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        files.take_lock(descriptor, shared=True, timeout=0)
    except files.Busy:
        return True
    finally:
        os.close(descriptor)
    return False
