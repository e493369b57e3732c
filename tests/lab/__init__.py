"""Real servers for tests, in private namespaces with no route out. See README.md."""

from tests.lab.base import Lab
from tests.lab.containers import IMAGE
from tests.lab.gpus import FakeGpus
from tests.lab.host import Host
from tests.lab.kube import KubeLab
from tests.lab.needs import missing, require
from tests.lab.paths import LOCAL_PYTHON38
from tests.lab.process import LabError, Process, wait_for
from tests.lab.slurm import SlurmLab
from tests.lab.ssh import SshLab

__all__ = [
    "IMAGE",
    "LOCAL_PYTHON38",
    "FakeGpus",
    "Host",
    "KubeLab",
    "Lab",
    "LabError",
    "Process",
    "SlurmLab",
    "SshLab",
    "missing",
    "require",
    "wait_for",
]
