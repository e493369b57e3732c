"""What is mounted under a path, and whether other machines may have it too."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from typing import NamedTuple

# Any FUSE file system may be one, but for those that containers are made of.
_NETWORK_TYPES = re.compile(
    r"nfs|cifs|smb|afs|afp|lustre|gpfs|beegfs|ceph|gluster|sshfs|panfs|weka|9p|^dvs$|^fuse(?!blk|.*overlay|.*grpc|.*osx)"
)


class Mount(NamedTuple):
    point: str
    type: str
    options: str = ""  # They are known only on Linux.


def mount_of(path: str) -> Mount:
    if os.path.exists("/proc/mounts"):
        with open("/proc/mounts", errors="surrogateescape") as file:
            mounts = [Mount(_unescaped(fields[1]), *fields[2:4]) for fields in map(str.split, file)]
    else:
        search = {"PATH": os.environ.get("PATH", os.defpath) + ":/sbin"}
        listed = subprocess.run(["mount"], capture_output=True, errors="replace", env=search).stdout
        mounts = [Mount(*each) for each in re.findall(r" on (.+?) (?:type |\()([\w.-]+)(?:,|\)| \()", listed)]
    above = [mount for mount in reversed(mounts) if f"{path}/".startswith(mount.point.rstrip("/") + "/")]
    return max(above, key=lambda mount: len(mount.point), default=Mount("", ""))  # Of two, the later hides the other.


def _unescaped(point: str) -> str:
    return re.sub(r"\\(\d{3})", lambda match: chr(int(match[1], 8)), point)


@functools.lru_cache(maxsize=None)
def is_on_network(path: str) -> bool:
    return bool(_NETWORK_TYPES.search(mount_of(path).type))
