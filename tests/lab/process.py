"""Running, awaiting and listing the lab's processes."""

import contextlib
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

# Servers get none of the test's environment.
ENV = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

Argv = Sequence[str | Path]
Result = subprocess.CompletedProcess[str]


class LabError(Exception):
    """The lab, or a command run in it, failed."""


class Process(NamedTuple):
    pid: int  # as the test sees it
    command: str


def run(argv: Argv, *, check: bool = True, input: str = "", env: dict[str, str] = ENV) -> Result:
    result = subprocess.run(argv, input=input, env=env, cwd="/", capture_output=True, text=True, errors="replace")
    if check and result.returncode:
        raise LabError(f"`{' '.join(map(str, argv))}` exited {result.returncode}\n{result.stdout}{result.stderr}")
    return result


def wait_for(condition: Callable[[], object], what: str, timeout: float = 60, logs: Sequence[Path] = ()) -> None:
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not condition():
        if time.monotonic() > deadline:
            tails = "".join(f"\n--- {log.name}\n{log.read_text()[-2000:]}" for log in logs if log.exists())
            raise LabError(f"Waited {timeout} s for {what}{tails}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)


class Namespaces:
    """A PID 1 and the namespaces that it holds. `argv` starts it as its grandchild, and it prints "ready"."""

    def __init__(self, argv: Argv) -> None:
        pipe = subprocess.PIPE
        self._parent = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=ENV, cwd="/", start_new_session=True
        )
        said = b""
        while (line := self._parent.stdout.readline()) not in (b"ready\n", b""):
            said += line
        if not line:
            self._parent.communicate()
            raise LabError(f"`{' '.join(map(str, argv))}` failed\n{said.decode()}")
        self._init = psutil.Process(self._parent.pid).children()[0].children()[0]
        self.pid = self._init.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--pid", "--uts", "--ipc"]

    def processes(self, uid: int) -> list[Process]:
        found = []
        for process in self._init.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.uids().real == uid and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(Process(process.pid, " ".join(process.cmdline())))
        return found

    def end(self) -> None:
        """Kill everything inside, and wait until it has gone."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._init.kill()
        if self._parent.returncode is None:
            self._parent.communicate()
