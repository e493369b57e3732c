"""Finding and ending the processes that a job started, and no others. Without /proc, as on macOS, `ps` tells."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import subprocess
import sys
import time
from typing import Container, Iterable, Iterator, NamedTuple

from . import files

HAS_PROC = os.path.exists("/proc/self/stat")
MARK = "MONKEY_MEMBER"  # in the environment of all that a member starts; survives `setsid` and the runner's death
CORE = "core"  # the mark of a core, and of its agents and runners
# Runs the line after it in bash if there is one, where only `sh` is sure to be.
BEST_SHELL = ("sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$1"', "sh")


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    started: str  # with the pid, tells it from a later process
    name: str
    is_stopped: bool = False


def ps(*arguments: str) -> list[str]:
    listed = subprocess.run(["ps", *arguments], capture_output=True, env={**os.environ, "LC_ALL": "C", "TZ": "UTC"})
    return os.fsdecode(listed.stdout).splitlines()


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _from_proc(pid: int) -> Process | None:
    head, _, tail = os.fsdecode(read(f"/proc/{pid}/stat")).rpartition(")")
    fields = tail.split()
    # A zombie with several threads is a live process whose first thread has ended.
    if not fields or (fields[0] in "ZX" and fields[17] in ("0", "1")):
        return None
    return Process(pid, int(fields[1]), int(fields[2]), fields[19], head.partition("(")[2], fields[0] == "T")


def _from_ps(*which: str) -> list[Process]:
    rows = [line.split(None, 9) for line in ps(*which, "-o", "pid=,ppid=,pgid=,stat=,lstart=,comm=")]
    return [
        Process(int(row[0]), int(row[1]), int(row[2]), " ".join(row[4:9]), os.path.basename(row[-1]), row[3][0] == "T")
        for row in rows
        if not row[3].startswith("Z")
    ]


def find(pid: int) -> Process | None:
    return _from_proc(pid) if HAS_PROC else next(iter(_from_ps("-p", str(pid))), None)


def identity(pid: int) -> tuple[int, object]:
    process = find(pid)
    return pid, process.started if process else None


def is_alive(known: tuple[int, object]) -> bool:
    pid, started = known
    return started is not None and identity(pid) == (pid, started)


@functools.lru_cache(maxsize=None)
def boot_id() -> str:
    """Changes when the machine, or the container that stands for one, restarts."""
    return f"{read('/proc/sys/kernel/random/boot_id').decode().strip()}+{identity(1)[1]}"


def table() -> list[Process]:
    if not HAS_PROC:
        return _from_ps("-A")
    found = (_from_proc(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in found if process]


def words_of(process: Process) -> list[str]:
    """Its argv. Without /proc, a word with a space in it comes as several."""
    if HAS_PROC:
        return read(f"/proc/{process.pid}/cmdline").decode(errors="replace").rstrip("\0").split("\0")
    return " ".join(ps("-ww", "-o", "command=", "-p", str(process.pid))).split()


def bearing(variable: str, value: str) -> list[Process]:
    """Those that were started with this in their environment."""
    pids = _marked(value, everyone := table(), variable)
    return [each for each in everyone if each.pid in pids]


def _marked(token: str, table: list[Process], variable: str = MARK) -> set[int]:
    mark = f"{variable}={token}"
    if HAS_PROC:
        return {each.pid for each in table if mark.encode() in read(f"/proc/{each.pid}/environ").split(b"\0")}
    with_environment = ["-A", "-E", "-ww"] if sys.platform == "darwin" else ["axeww"]
    return {int(line.split()[0]) for line in ps(*with_environment, "-o", "pid=,command=") if mark in line.split()}


def with_descendants(pids: set[int], among: list[Process]) -> set[int]:
    while more := {each.pid for each in among if each.parent in pids} - pids:
        pids = pids | more
    return pids


def family(token: str, leader: tuple[int, object] | None) -> list[Process]:
    """All that bear the mark, are in the command's process group, or descend from those or from this process."""
    everyone = table()
    mine = os.getpid()
    pids = _marked(token, everyone) | {mine}
    if leader and all(each.started == leader[1] for each in everyone if each.pid == leader[0]):
        pids.update(each.pid for each in everyone if each.group == leader[0])
    cores = _marked(CORE, everyone) - {mine}  # one that the job started serves other jobs too
    pids = with_descendants(pids, [each for each in everyone if each.pid not in cores])
    # `ps` lists itself, as a child of this process.
    return [
        each for each in everyone if each.pid in pids - {mine} and (HAS_PROC or each.parent != mine or find(each.pid))
    ]


def _parents_first(members: Iterable[Process]) -> Iterator[Process]:
    """Or a shell could see its child end and run its next command. Pids wrap around, so their order does not do."""
    waiting = {each.pid: each for each in members}
    while eldest := [each for each in waiting.values() if each.parent not in waiting]:
        yield from (waiting.pop(each.pid) for each in eldest)


def send(members: Iterable[Process], number: signal.Signals) -> None:
    for process in _parents_first(members):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)
            if number == signal.SIGTERM:
                os.kill(process.pid, signal.SIGCONT)  # a stopped process could not act on it


def freeze(members: Iterable[Process], watchful: Container[str] = ()) -> None:
    """A program with a `watchful` name has stopped before its children do, so it does not see them stop."""
    for process in _parents_first(members):
        send([process], signal.SIGSTOP)
        deadline = time.monotonic() + (1 if process.name in watchful else 0)
        while time.monotonic() < deadline and (now := find(process.pid)) and not now.is_stopped:
            time.sleep(0.001)


def thaw(members: Iterable[Process]) -> None:
    """Children first, or a shell would take them for suspended."""
    for process in reversed(list(_parents_first(members))):
        send([process], signal.SIGCONT)


def kill_family(token: str) -> None:
    """Returns once none is left, or after a while if one is another user's or stuck in the kernel."""
    deadline = time.monotonic() + 10
    while (members := family(token, None)) and time.monotonic() < deadline:
        send(members, signal.SIGKILL)
        time.sleep(0.01)


def adopt_orphans(on: bool = True) -> bool:
    """Become the parent of every orphaned descendant, where the system allows it."""
    set_child_subreaper = 36
    libc = files.linux_libc() if HAS_PROC else None
    return libc is not None and libc.prctl(set_child_subreaper, int(on), 0, 0, 0) == 0


def open_for_writing(members: list[Process]) -> dict[str, bool]:
    """The files that these processes have open for writing, and whether only for appending."""
    opened: dict[str, bool] = {}
    if members and not HAS_PROC:
        pids = ",".join(str(process.pid) for process in members)
        # Unless told not to, it looks up the name of each peer, port and user, and waits on the network for them.
        listed = subprocess.run(["lsof", "-nPl", "-w", "+fG", "-F", "aGn", "-p", pids], capture_output=True)
        writes = appends = False
        for line in os.fsdecode(listed.stdout).splitlines():
            if line.startswith("a"):
                writes, appends = line[1:] in ("w", "u"), False
            elif line.startswith("G"):
                appends = bool(int(line[1:].split(";")[0], 16) & os.O_APPEND)
            elif line.startswith("n") and writes:
                opened[line[1:]] = appends and opened.get(line[1:], True)
        return opened
    for process in members:
        with contextlib.suppress(OSError):
            for number in os.listdir(f"/proc/{process.pid}/fd"):
                with contextlib.suppress(OSError, IndexError):
                    flags = int(read(f"/proc/{process.pid}/fdinfo/{number}").split(b"flags:")[1].split()[0], 8)
                    if flags & (os.O_WRONLY | os.O_RDWR):
                        path = os.readlink(f"/proc/{process.pid}/fd/{number}")
                        opened[path] = bool(flags & os.O_APPEND) and opened.get(path, True)
    return opened
