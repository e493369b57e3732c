"""Whether other machines may have a folder too."""

from __future__ import annotations

import functools
import os
import re
import subprocess

# Any FUSE file system may be one, but for those that containers are made of.
_NETWORK_TYPES = re.compile(
    r"nfs|cifs|smb|afs|afp|lustre|gpfs|beegfs|ceph|gluster|sshfs|panfs|weka|9p|^dvs$|^fuse(?!blk|.*overlay|.*grpc|.*osx)"
)


@functools.lru_cache(maxsize=None)
def is_on_network(path: str) -> bool:
    if os.path.exists("/proc/mounts"):
        with open("/proc/mounts", errors="replace") as file:
            mounts = [(fields[1].replace("\\040", " "), fields[2]) for fields in map(str.split, file)]
    else:
        search = {"PATH": os.environ.get("PATH", os.defpath) + ":/sbin"}
        listed = subprocess.run(["mount"], capture_output=True, errors="replace", env=search).stdout
        mounts = re.findall(r" on (.+?) (?:type |\()([\w.-]+)(?:,|\)| \()", listed)
    above = [
        (len(point), n, kind)
        for n, (point, kind) in enumerate(mounts)
        if f"{path}/".startswith(point.rstrip("/") + "/")
    ]
    return bool(above and _NETWORK_TYPES.search(max(above)[2]))
