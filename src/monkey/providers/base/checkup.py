"""Tries on a machine what a job will need there."""

import asyncio
import shlex
from collections import Counter

from monkey.agent import files
from monkey.common.units import format_size
from monkey.providers.base import file_system
from monkey.providers.contract import Finding, Machine, Trouble
from monkey.providers.transport import bundle
from monkey.providers.transport.connection import Transport, ask_shell, in_thread
from monkey.providers.transport.link import Link

LOGINS_AT_ONCE = 8  # a jump host starts to drop them at ten
_LITTLE_DISK = 1 << 30
_MARKER = "monkey-probe"

# Detaches as a runner does, and leaves a file if it is still alive a moment after its login has ended.
_LEAVE = """
import os, sys, time
login = os.getpid()
child = os.fork()
if child:
    sys.exit(print("\\n" + sys.argv[1], child))
os.setsid()
for standard in (0, 1, 2):
    os.dup2(os.open(os.devnull, os.O_RDWR), standard)
while os.getppid() == login:
    time.sleep(0.05)
time.sleep(1.5)
open(sys.argv[2], "w").close()
"""
_RETURN = """
import os, sys, time
marker, path, pid = sys.argv[1:]
try:
    for _ in range(200):
        os.kill(int(pid), 0)
        if os.path.exists(path):
            break
        time.sleep(0.05)
except OSError:
    pass
survived = os.path.exists(path)
if survived:
    os.unlink(path)
print("\\n" + marker, survived)
"""


def basics(link: Link) -> list[Finding]:
    """Why there is no contact, or else the machine's Python and disk."""
    if link.trouble:
        if fault := link.fault:
            reached = [Finding("login", True, "accepted")] if fault.check != "login" else []
            return [*reached, Finding(fault.check, False, fault.said, fault.remedy)]
        return [Finding("login", False, "no answer yet", "check again in a minute")]
    disk = _disk(link.facts["disk_free"], link.facts["site"])
    return [Finding("python", True, link.facts["python"]), disk, *file_system.findings(link)]


async def examine(link: Link, machine: Machine, logins: asyncio.Semaphore) -> list[Finding]:
    if link.trouble:
        return basics(link)
    facts, findings = link.facts, [*basics(link), _gpus(machine), *await _docker(link)]
    if link.is_home:
        return findings
    try:
        async with logins:
            return [Finding("login", True, "accepted"), *findings, await _logout(link.transport, facts["site"])]
    except Trouble as error:
        remedy = link.transport.refusal(str(error)) or "check again; if it stays so, try `ssh -v` to it"
        return [Finding("login", False, f"a new login failed: {str(error).splitlines()[-1]}", remedy), *findings]


def _disk(free: int, site: str) -> Finding:
    detail = f"{format_size(free)} free in {site}"
    if free >= _LITTLE_DISK:
        return Finding("disk", True, detail)
    return Finding("disk", False, detail, "free some (`monkey gc` may), or set `path` to a larger disk")


def _gpus(machine: Machine) -> Finding:
    if trouble := machine.facts.get("gpu_trouble"):
        return Finding("gpus", False, trouble, "have its NVIDIA driver mended; after an update a reboot often does it")
    if not machine.gpus:
        return Finding("gpus", True, "none" if machine.facts.get("has_gpus") else "none (no nvidia-smi on its PATH)")
    if machine.facts.get("has_gpus") and (absent := [str(gpu.index) for gpu in machine.gpus if not gpu.uuid]):
        return Finding("gpus", False, f"nvidia-smi shows no GPU {', '.join(absent)}", "correct `gpus` in providers.yml")
    kinds = Counter(gpu.name or "declared" for gpu in machine.gpus)
    held = [f"GPU {gpu.index} by {gpu.holder}" for gpu in machine.gpus if gpu.busy]
    detail = ", ".join(f"{count} x {name}" for name, count in kinds.items())
    return Finding("gpus", True, detail + (f"; {len(held)} held by other processes: {', '.join(held)}" if held else ""))


async def _docker(link: Link) -> list[Finding]:
    """Its daemon runs as root, who may not be let into the site."""
    try:
        refusal = await link.probe_docker()
    except Trouble:  # the other findings say why it does not answer
        refusal = None
    if refusal is None:
        return []
    site = link.facts["site"]
    if not refusal:
        return [Finding("docker", True, f"it can mount {site}")]
    detail = f"its daemon cannot enter {site}, as on a home with root squash, so jobs with an `image` fail ({refusal})"
    place = "MONKEY_HOME" if link.is_home else "`path` in providers.yml"
    return [Finding("docker", False, detail, f"set {place} to a folder on a local disk, such as one in /var/tmp")]


async def _logout(transport: Transport, site: str) -> Finding:
    path = f"{site}/probe-{files.unique_name()}"
    pid = await _ask(transport, _LEAVE, path)
    if await _ask(transport, _RETURN, path, pid) == "True":
        return Finding("logout", True, "a detached process survives")
    return Finding(
        "logout",
        False,
        "a detached process is killed at logout, so jobs would end with the connection",
        "ask its administrator for KillUserProcesses=no, or your name in KillExcludeUsers, in logind.conf",
    )


async def _ask(transport: Transport, program: str, *arguments: str) -> str:
    """Run Python in a login of its own, and return the word that it prints after the marker."""
    line = f"exec {bundle.interpreter(transport.python)} -I -S -c {shlex.join([program, _MARKER, *arguments])}\n"
    return await in_thread(lambda: ask_shell(transport, line, _MARKER, 60))
