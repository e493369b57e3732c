"""Tells who is using a GPU for work, apart from the programs that draw a desktop on it."""

from __future__ import annotations

import os
import pwd
import re
from typing import NamedTuple

_DESKTOP = re.compile(
    r"(x|xorg|xwayland|xvnc|gnome-.*|mutter.*|kwin.*|plasmashell|cinnamon|xfwm4|sway|hyprland|weston|compiz|picom"
    r"|xdg-desktop-portal.*|snapd-desktop-integration|nautilus|nxnode\.bin|sunshine|anydesk|rustdesk|dcvagent)$"
)
_LITTLE = 1024  # MiB


class Process(NamedTuple):
    pid: str
    kind: str  # as nvidia-smi has it: C computes, G draws, and C+G does both
    command: str
    memory: int  # MiB

    @property
    def program(self) -> str:
        return os.path.basename(self.command.split(" ")[0]) if not self.command.startswith("[") else ""

    @property
    def is_display(self) -> bool:
        """A browser or an editor takes little memory. So may a Python that renders a simulation, which is work."""
        if _DESKTOP.match(self.program.lower()):
            return True
        most = {"G": 2 * _LITTLE, "C+G": _LITTLE}.get(self.kind)
        return most is not None and self.memory <= most and not self.program.startswith("python")


def holder(processes: list[Process], used: int, total: int, *, drives_display: bool = False) -> str | None:
    """Who holds a GPU with these processes and MiB of memory, or None if it is free."""
    if working := sorted((each for each in processes if not each.is_display), key=lambda each: -each.memory):
        return _named(working[0]) + (f" and {len(working) - 1} more" if working[1:] else "")
    # From inside a container or WSL other processes are invisible, but their memory is not.
    unexplained = used - sum(each.memory for each in processes)
    if unexplained > max(_LITTLE, total // (3 if drives_display else 10)):
        return "a process that cannot be seen from there"
    return None


def in_report(text: str) -> dict[str, tuple[list[Process], bool]]:
    """Reads `nvidia-smi -q -x`. By UUID: each GPU's processes, and whether it drives a display."""
    from xml.etree import ElementTree

    try:
        gpus = ElementTree.fromstring(text).findall("gpu")
    except ElementTree.ParseError:
        return {}
    found = {}
    for gpu in gpus:
        processes = []
        for each in gpu.iter("process_info"):
            pid, kind, command = (each.findtext(key, "") for key in ("pid", "type", "process_name"))
            memory = each.findtext("used_memory", "").partition(" ")[0]
            processes.append(Process(pid, kind, command, int(memory) if memory.isdigit() else 0))
        found[gpu.findtext("uuid", "")] = processes, gpu.findtext("display_active") == "Enabled"
    return found


def _named(process: Process) -> str:
    try:
        # A process that nvidia-smi cannot name is in another container, and its number means another one here.
        uid = os.stat(f"/proc/{int(process.pid)}").st_uid if process.program else None
        user = "" if uid is None else f"{pwd.getpwuid(uid).pw_name}'s "
    except (OSError, KeyError, ValueError):
        user = ""
    name = "".join(filter(str.isprintable, process.program[:40])) or "process"
    return f"{user}{name} (pid {process.pid})"
