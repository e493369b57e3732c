import pytest

from monkey.common.errors import UsageError
from monkey.spec.providers.provider import ProviderSpec
from monkey.spec.providers.providers_file import load_providers

LOCAL = ProviderSpec("local", "local")


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        (tmp_path / "providers.yml").write_text(text)
        return load_providers("providers.yml")

    return load


@pytest.mark.parametrize("text", ["", "providers:", "providers: []", "providers: [local]", "providers: {name: local}"])
def test_the_default_is_local(load, text):
    assert load(text) == [LOCAL]


def test_a_missing_file_is_local_but_a_broken_link_is_a_mistake(tmp_path):
    path = tmp_path / "providers.yml"
    assert load_providers(str(path)) == [LOCAL]
    path.symlink_to("nowhere")
    with pytest.raises(UsageError, match="cannot read it"):
        load_providers(str(path))


def test_every_type(load):
    cloud = {"credentials": "key", "region": "r", "zone": "z", "bucket": "b", "max_instances": 2, "budget": 100}
    slurm = {"host": "login1", "path": "/scratch", "partition": "gpu", "time": 14400, "sbatch": {"qos": "normal"}}
    hosts = [{"host": "gpu01"}, {"host": "me@gpu02"}, {"host": "gpu03", "gpus": [0, 1], "memory": 1024}]
    assert load("""
providers:
  - {name: local, cpus: 8, memory: 1G, gpus: 2, max_jobs: 3, max_gpus: 0, before: module load x}
  - name: lab
    type: ssh
    hosts: [gpu01, me@gpu02, {host: gpu03, gpus: [0, 1], memory: 1K}]
    ssh_config: ~/.ssh/config
    python:
    lost_after: 10m
  - {name: rack, type: ssh, inventory: hosts.ini, group: gpu}
  - {name: hpc, type: slurm, host: login1, path: /scratch, partition: gpu, time: 4h, sbatch: {qos: normal}}
  - {name: k8s, type: kubernetes, kubeconfig: k, namespace: ml, image: "python:3.12", volume: v}
  - &aws {name: aws, credentials: key, region: r, zone: z, bucket: b, max_instances: 2, budget: 100}
  - {<<: *aws, name: gcp}
  - {name: far, type: plugin, max_jobs: 1, anything: {goes: [1, true, 2h]}, empty: }
""") == [
        ProviderSpec("local", "local", 3, 0, ("module load x",), {"cpus": 8, "memory": 2**30, "gpus": 2}),
        ProviderSpec("lab", "ssh", options={"hosts": hosts, "ssh_config": "~/.ssh/config", "lost_after": 600}),
        ProviderSpec("rack", "ssh", options={"inventory": "hosts.ini", "group": "gpu"}),
        ProviderSpec("hpc", "slurm", options=slurm),
        ProviderSpec(
            "k8s", "kubernetes", options={"kubeconfig": "k", "namespace": "ml", "image": "python:3.12", "volume": "v"}
        ),
        ProviderSpec("aws", "aws", options=cloud),
        ProviderSpec("gcp", "gcp", options=cloud),
        ProviderSpec("far", "plugin", max_jobs=1, options={"anything": {"goes": [1, True, "2h"]}}),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{name: first, type: local}", "two providers are named 'first'"),
        ("{type: local}", "no `name`"),
        ("{nmae: a, type: local}", "did you mean `name`?"),
        ("{name: lab}", "no `type`"),
        ("{name: lab, type: ssh.}", "did you mean `ssh`?"),
        ("{name: a/b, type: local}", "cannot name a provider"),
        ("{name: local, cpu: 2}", "did you mean `cpus`?"),
        ("{name: local, gpus: [0, 0]}", "a GPU twice"),
        ("{name: local, max_jobs: many}", "whole number"),
        ("{name: ssh, hosts: []}", "add `hosts` or `inventory`"),
        ("{name: ssh, hosts: [-v]}", "not a host"),
        ("{name: ssh, hosts: a b}", "not a host"),
        ("{name: ssh, hosts: [a, {host: a}]}", "listed twice"),
        ("{name: ssh, hosts: [{gpus: 1}]}", "add `host: NAME`"),
        ("{name: slurm, host: -v}", "not a host"),
    ],
)
def test_mistakes(load, entry, message):
    with pytest.raises(UsageError) as caught:
        load(f"providers:\n  - {{name: first, type: local}}\n  - {entry}\n")
    assert str(caught.value).startswith("providers.yml:3: ")
    assert message in str(caught.value)
