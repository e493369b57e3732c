"""One core to a home, on one host."""

import contextlib
import os
import re
import socket
import subprocess

from monkey import __version__
from monkey._build import Build
from monkey._errors import MonkeyError
from monkey._home import Home
from monkey.agent import files

BUILD = Build.on_disk()  # Taken before the rest is imported, so that an upgrade meanwhile shows as one.

_NETWORK_TYPES = re.compile(r"nfs|cifs|smb|afs|afp|lustre|gpfs|beegfs|ceph|gluster|sshfs|panfs|weka|9p")


def occupy(home: Home, held: contextlib.ExitStack) -> bool:
    """Become the home's core for as long as `held` lasts. Returns whether the home is on a network file system."""
    on_network, host = is_on_network(home.path), socket.gethostname()
    recorded = (files.read_json(home.core_record) or {}).get("host", host)
    # On a local disk another name is this machine renamed, as laptops and containers often are.
    if recorded != host and on_network:
        raise MonkeyError(
            f"The core of {home.path} lives on {recorded}, and this is {host}. Use Monkey there, or give this machine "
            f"a MONKEY_HOME of its own. If {recorded} is gone for good, remove {home.core_record}."
        )
    try:
        held.enter_context(files.locked(home.core_lock, patience=10))  # one that is stopping needs a moment
    except files.Busy:
        raise MonkeyError(f"Another core holds {home.path} and does not answer. `monkey core stop` ends it.") from None
    with contextlib.suppress(OSError):  # a full disk is a reason to start, not to stay away
        record = {"v": 1, "host": host, "pid": os.getpid(), "version": __version__, "build": BUILD._asdict()}
        files.write_json(home.core_record, record, durable=False)
    if not on_network:  # its absence tells a command, at no cost, to start a core early
        held.callback(files.remove, home.core_record)
    return on_network


def is_on_network(path: str) -> bool:
    if os.path.exists("/proc/mounts"):
        with open("/proc/mounts", errors="replace") as file:
            mounts = [(fields[1].replace("\\040", " "), fields[2]) for fields in map(str.split, file)]
    else:
        listed = subprocess.run(["/sbin/mount"], capture_output=True, errors="replace").stdout
        mounts = re.findall(r" on (.+) \((\w+)", listed)
    above = [
        (len(point), n, kind)
        for n, (point, kind) in enumerate(mounts)
        if f"{path}/".startswith(point.rstrip("/") + "/")
    ]
    return bool(above and _NETWORK_TYPES.search(max(above)[2]))
