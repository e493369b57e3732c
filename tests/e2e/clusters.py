"""Monkey on the lab's laptop, with a real Slurm or Kubernetes to send jobs to."""

import contextlib
import subprocess

from tests.harness import Monkey
from tests.lab import KubeLab, SlurmLab, require


def slurm_provider(lab, **settings):
    return {"name": "hpc", "type": "slurm", "host": "login", "ssh_config": lab.ssh_config, "poll": "1s", **settings}


@contextlib.contextmanager
def slurm_and_monkey(folder, **how):
    require("sacct" if how.get("accounting") else "slurm")
    with SlurmLab(**how) as lab, Monkey(folder, lab) as monkey:
        monkey.set_providers(slurm_provider(lab))
        yield lab, monkey


def kube_provider(lab, **settings):
    usual = {"kubeconfig": lab.kubeconfig, "image": "localhost/python:lab", "volume": lab.claim}
    return {"name": "k8s", "type": "kubernetes", **usual, **settings}


def solo_provider(lab, **settings):
    """With no site on the volume, though jobs still see it."""
    mount = {"name": "job", "volumeMounts": [{"name": "signals", "mountPath": "/shared"}]}
    volume = {"name": "signals", "persistentVolumeClaim": {"claimName": lab.claim}}
    template = {"spec": {"containers": [mount], "volumes": [volume]}}
    return kube_provider(lab, name="solo", volume=None, pod_template=template, **settings)


def in_volume(lab, line):
    return subprocess.getoutput(line.replace("/shared", str(lab.volume)))


@contextlib.contextmanager
def kube_and_monkey(folder):
    require("kubernetes")
    with KubeLab() as lab, Monkey(folder, lab) as monkey:
        monkey.set_providers(kube_provider(lab))
        yield lab, monkey
