"""Asking a program that may never answer, as nvidia-smi does not on a sick driver."""

from __future__ import annotations

import os
import subprocess

from .. import processes

_running: set[subprocess.Popen[bytes]] = set()
_stuck: dict[str, subprocess.Popen[bytes]] = {}  # by program; it was killed, and may still be in the kernel


def output_of(program: str, *words: str, timeout: float) -> str:
    """Raises OSError if it fails or is late. One that cannot even be killed is not waited for, and gets no company."""
    late = OSError(f"{os.path.basename(program)} did not answer in {timeout:g} seconds")
    if program in _stuck and _stuck[program].poll() is None:
        raise late
    # With this mark a runner does not take it for one of the job's processes.
    env = {**os.environ, processes.MARK: processes.CORE}
    pipe = subprocess.PIPE
    child = subprocess.Popen([program, *words], stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env)
    _running.add(child)
    try:
        said, complaint = child.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        _stuck[program] = child
        raise late from None
    finally:
        _running.discard(child)
        child.kill()
        for each in filter(None, (child.stdout, child.stderr)):
            each.close()
    if child.returncode:
        raise OSError(f"{program} failed: {(said + complaint).decode(errors='replace').strip()[:300]}")
    return said.decode(errors="replace")


def abandon() -> None:
    """Kill those that other threads are waiting for, so that none outlives this process."""
    for child in list(_running):
        child.kill()
