"""Monkey on the lab's laptop, with a real Slurm or Kubernetes to send jobs to."""

import contextlib
import subprocess
import uuid

from tests.harness import Monkey
from tests.lab import KubeLab, SlurmLab, require


def slurm_provider(lab, **settings):
    return {"name": "hpc", "type": "slurm", "host": "login", "ssh_config": lab.ssh_config, "poll": "1s", **settings}


@contextlib.contextmanager
def slurm_and_monkey(folder, **how):
    require("sacct" if how.get("accounting") else "slurm")
    if how.get("netfs"):
        require("netfs")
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
def kube_and_monkey(folder, netfs=0):
    require("kubernetes")
    if netfs:
        require("netfs")
    with KubeLab(netfs=netfs) as lab, Monkey(folder, lab) as monkey:
        monkey.set_providers(kube_provider(lab))
        yield lab, monkey


def outcomes(info):
    return [attempt["outcome"] for attempt in info["attempts"]]


def stepper(gate):
    """Saves its attempt's number, makes the file GATE.NUMBER and waits for GATE. When warned, it saves and exits 0."""
    save = "echo $MONKEY_ATTEMPT >> saved/steps; python3 -c 'import monkey; monkey.checkpoint()'"
    wait = f"touch {gate}.$MONKEY_ATTEMPT; until [ -e {gate} ]; do sleep 0.1; done"
    trap = "exec 2> /dev/null; trap 'echo warned >> saved/steps; exit 0' TERM"
    return f"{trap}; {save}; echo attempt $MONKEY_ATTEMPT; {wait}"


class Spy:
    """Stands before one of Slurm's commands on the login node. `line` may call the `$real` one."""

    def __init__(self, lab, command, line):
        self._log = lab.shared / f"{uuid.uuid4().hex}.calls"
        script = f"#!/bin/sh\nreal=/usr/bin/{command}; echo >> {self._log}\n{line}\n"
        path = f"/usr/local/bin/{command}"
        lab.login.run(f"cat > {path}.new && chmod +x {path}.new && mv {path}.new {path}", root=True, input=script)

    @property
    def calls(self):
        return len(self._log.read_text()) if self._log.exists() else 0
