"""Whether Docker can mount the site. Its daemon runs as root, whom a network file system may treat as a stranger."""

from __future__ import annotations

import os
import shutil
import subprocess

from .. import files
from ..site.layout import Site

_TIMEOUT = 20
_EMPTY_ARCHIVE = "\0" * 10240


def probe(site: Site) -> str | None:
    """The daemon's refusal, or "" if it can. It is None where this does not matter, or cannot be told."""
    is_local_disk = os.major(os.stat(site.path).st_dev) != 0
    if is_local_disk or not shutil.which("docker"):
        return None
    try:
        return _try_mounting(f"{site.path}/work")
    except (OSError, subprocess.TimeoutExpired):
        return None


def _try_mounting(path: str) -> str | None:
    """Docker looks at a mount as it creates a container, so nothing has to be pulled or run."""
    name = f"monkey-probe-{files.unique_name()}".lower()
    if _docker("import", "-", name, given=_EMPTY_ARCHIVE).returncode:
        return None  # this user has no Docker to use
    try:
        source = '"' + f"source={path}".replace('"', '""') + '"'
        made = _docker("create", "--name", name, "--mount", f"type=bind,{source},target=/site", name, "none")
    finally:
        _docker("rm", name)
        _docker("rmi", name)
    if not made.returncode:
        return ""
    return made.stderr.strip().splitlines()[0][:300] if "mount" in made.stderr else None


def _docker(*words: str, given: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(["docker", *words], input=given, capture_output=True, errors="replace", timeout=_TIMEOUT)
