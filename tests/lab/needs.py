"""Whether a kind of lab can run on this computer."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

from tests.lab.paths import CACHE
from tests.lab.process import ENV

# For each kind: the programs it runs, and what install.sh fetches for it.
_SSH = ["tini", "ip", "sshd", "ssh", "tcsh", "fish"], ["python38", "simple", "conda"]
_NEEDS = {
    "ssh": ([], []),
    "gcp": ([], []),
    "frameworks": ([], ["frameworks"]),
    "jupyter": (["slurmctld", "slurmd", "sbatch", "munged"], ["jupyter"]),
    "train": (["java", "/usr/share/zookeeper/bin/zkServer.sh", "prometheus", "promtool"], ["frameworks"]),
    "aws": (["curl"], ["minio"]),
    "containers": (["dockerd", "podman", "newuidmap", "slirp4netns"], ["images"]),
    "images": (["dockerd", "podman", "docker-registry", "openssl"], ["images", "apptainer"]),
    "slurm": (["slurmctld", "slurmd", "sbatch", "munged"], []),
    "sacct": (["slurmctld", "slurmd", "sbatch", "munged", "slurmdbd", "mariadbd"], []),
    "netfs": (["mfsmaster", "mfschunkserver", "mfsmount", "strace"], []),
    "web": (["chromium", "prometheus", "promtool"], []),
    "firefox": (["firefox-esr"], []),
    "kubernetes": (["containerd", "runc", "openssl", "/usr/lib/cni/bridge"], ["images", "kubernetes"]),
}


@functools.cache
def missing(kind: str) -> str | None:
    """Why this kind of lab can't run here, or None if it can."""
    programs, fetched = (common + own for common, own in zip(_SSH, _NEEDS[kind], strict=True))
    if sys.platform != "linux":
        return f"the {kind} lab needs Linux"
    if os.geteuid() != 0:
        return f"the {kind} lab needs root"
    absent = [name for name in programs if not shutil.which(name, path=ENV["PATH"])]
    absent += [str(CACHE / name) for name in fetched if not (CACHE / f"{name}.recipe").exists()]
    if absent:
        return f"the {kind} lab lacks {', '.join(absent)}: run `make lab`"
    if kind == "netfs" and not os.path.exists("/dev/fuse"):
        return "the netfs lab needs /dev/fuse"
    trial = subprocess.run(["unshare", "--net", "--mount", "true"], env=ENV, capture_output=True, text=True)
    if trial.returncode:
        return f"the {kind} lab can't make namespaces here ({trial.stderr.strip()})"
    return None


def require(kind: str) -> None:
    """Skip the test if this kind of lab can't run here. In CI, fail it."""
    __tracebackhide__ = True
    if reason := missing(kind):
        if os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason, allow_module_level=True)
