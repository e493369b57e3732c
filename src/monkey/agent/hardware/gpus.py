"""The host's GPUs: what nvidia-smi says of them, and the locks that keep two jobs off one unless they share it."""

from __future__ import annotations

import contextlib
import os
import shutil

from .. import files
from ..messages import GpuState
from ..site.layout import Site
from . import gpu_holders, probes
from .gpu_holders import Process
from .gpu_shares import Sharers

_TIMEOUT = 20  # nvidia-smi hangs on a sick driver


class Taken(Exception):
    pass


def ask(*words: str) -> str:
    return probes.output_of("nvidia-smi", *words, timeout=_TIMEOUT)


def query(what: str) -> list[list[str]]:
    lines = ask(what, "--format=csv,noheader,nounits").splitlines()
    return [[cell.strip() for cell in line.split(",")] for line in lines if "," in line]


def _number(cell: str) -> int:
    return int(cell) if cell.isdigit() else 0  # a field may read [N/A]


def installed() -> list[GpuState]:
    """Each GPU, and who holds it."""
    if not shutil.which("nvidia-smi"):
        return []
    computing: dict[str, list[Process]] = {}
    for pid, uuid, *more in query("--query-compute-apps=pid,gpu_uuid,used_memory,process_name"):
        computing.setdefault(uuid, []).append(Process(pid, "C", ",".join(more[1:]), _number("".join(more[:1]))))
    found, report = [], None
    for index, uuid, total, used, *name in query("--query-gpu=index,uuid,memory.total,memory.used,name"):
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
        return gpu_holders.in_report(ask("-q", "-x"))
    except OSError:
        return {}


def survey(site: Site) -> list[GpuState]:
    """Each GPU, and for one that jobs of this site hold, a `launch` of theirs: the core counts those itself."""

    def ours() -> dict[str, str]:
        found = {}
        for uuid, kind in map(os.path.splitext, files.names_in(site.host_folder)):
            if kind == ".gpu" and _is_locked(path := f"{site.host_folder}/{uuid}.gpu"):
                found[uuid] = files.read_json(path)
            elif kind == ".shares" and (shares := Sharers(site, uuid).shares()):
                found[uuid] = min(shares)
        return found

    own = ours()
    found = installed()
    for gpu in found:
        if not gpu["busy"] and _is_locked(_host_lock(gpu["uuid"]), by_sharers=True):
            gpu.update({"busy": True, "holder": "another Monkey job"})
    own.update(ours())
    return [{**gpu, "launch": own.get(gpu["uuid"])} for gpu in found]


def take(
    site: Site,
    launch: str,
    granted: dict[str, str],
    held: contextlib.ExitStack,
    use_busy: bool = False,
    share: float = 1,
) -> None:
    """Lock the granted GPUs for as long as `held` lasts. Unless `use_busy`, make sure that no one else is on them."""
    real = {uuid: index for index, uuid in granted.items() if uuid}
    for uuid, index in real.items():
        descriptor = _open_lock(_host_lock(uuid))
        held.callback(os.close, descriptor)
        try:
            if share == 1:
                _lock(descriptor, index)
            else:
                _join(sharers := Sharers(site, uuid), launch, share, descriptor, index, uuid)
                held.callback(sharers.leave, launch)
        except Taken:
            if not use_busy:
                raise
    if share < 1:
        return
    if not use_busy:
        require_free(granted)
    for uuid in real:
        files.write_json(f"{site.host_folder}/{uuid}.gpu", launch, durable=False)
        held.enter_context(files.locked(f"{site.host_folder}/{uuid}.gpu"))


def _join(sharers: Sharers, launch: str, share: float, descriptor: int, index: str, uuid: str) -> None:
    """The first to come has the host's lock to itself while it checks the GPU, so no other site's jobs are on it."""
    with sharers.changing():
        if sum((others := sharers.shares()).values()) + share > 1 + 1e-9:
            raise Taken(f"GPU {index} is full with other Monkey jobs")
        if not others:
            _lock(descriptor, index)
        sharers.add(launch, share)  # A survey then knows whose the lock is, and more sharers may be sent.
        try:
            _lock(descriptor, index, shared=True)
            if not others:
                require_free({index: uuid})
        except BaseException:
            sharers.remove(launch)
            raise


def _lock(descriptor: int, index: str, *, shared: bool = False) -> None:
    try:
        files.take_lock(descriptor, shared=shared, timeout=1)  # a survey holds it for an instant
    except files.Busy:
        raise Taken(f"GPU {index} is held by another Monkey job") from None


def confirm(site: Site, launch: str, granted: dict[str, str]) -> None:
    """Make sure that no one else has come since `take`. Those who share a GPU with this launch may be on it."""

    def has_company() -> bool:
        return any(Sharers(site, uuid).shares().keys() - {launch} for uuid in granted.values() if uuid)

    try:
        if not has_company():
            require_free(granted)
    except Taken:
        if not has_company():
            raise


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


def _is_locked(path: str, *, by_sharers: bool = False) -> bool:
    """To notice sharers takes the lock for an instant, so this allows for another survey that does the same."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        files.take_lock(descriptor, shared=not by_sharers, timeout=0.02 if by_sharers else 0)
    except files.Busy:
        return True
    finally:
        os.close(descriptor)
    return False
