"""Kubernetes runs pods, in one box with the other labs."""

import json

import pytest

from tests.lab import IMAGE, KubeLab, SlurmLab, SshLab, require

pytestmark = pytest.mark.soak  # no provider uses this lab yet


def test_a_pod_runs_beside_ssh_hosts_and_slurm():
    require("kubernetes")
    require("slurm")
    with SshLab(hosts=1) as ssh, SlurmLab(within=ssh), KubeLab(within=ssh) as kube:
        container = {
            "name": "main",
            "image": IMAGE,
            "command": ["sh", "-c", f"wget -qO /shared/word {ssh.publish('word', b'hello')} && python -c 'print(6*7)'"],
            "resources": {"limits": {"nvidia.com/gpu": 1}},
            "volumeMounts": [{"name": "shared", "mountPath": "/shared"}],
        }
        volume = {"name": "shared", "persistentVolumeClaim": {"claimName": kube.claim}}
        spec = {"restartPolicy": "Never", "containers": [container], "volumes": [volume]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "smoke"}, "spec": spec}
        kube.kubectl("create -f -", input=json.dumps(pod))
        kube.kubectl("wait pod/smoke --for=jsonpath={.status.phase}=Succeeded --timeout=60s")
        assert kube.kubectl("logs smoke").stdout == "42\n"
        assert (kube.volume / "word").read_text() == "hello"
        assert kube.run(f"ssh -F {kube.ssh_config} h1 hostname").stdout == "h1\n"
        assert kube.run(f"ssh -F {kube.ssh_config} login srun --nodelist=n1 hostname").stdout == "n1\n"
