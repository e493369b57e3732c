import dataclasses
import json

import pytest

from monkey.common.errors import UsageError
from monkey.spec.job.cloud import Cluster, MachineRequest, Role, Terms
from monkey.spec.job.config import Resources
from monkey.spec.providers.cluster_file import load_cluster_file


def load(tmp_path, text):
    (path := tmp_path / "cluster.yml").write_text(text)
    return load_cluster_file(str(path))


def test_roles_take_what_is_at_the_top_and_survive_being_stored(tmp_path):
    cluster = load(
        tmp_path,
        """\ufeff---\r
idle_timeout: 2h
tags: {project: vision, year: 2026}
setup: [first]
spot: false
spot_price:
head: {machine_type: m5.xlarge}
workers:
  - {name: gpu, count: 2, gpus: "t4:1", install: [docker], setup: second, spot: true}
  - {name: unused, count: 0}
""",
    )
    head = Role("head", 1, MachineRequest("m5.xlarge", spot=False), setup=("first",))
    gpu = Role(
        "gpu", 2, MachineRequest(spot=True, install=("docker",)), Resources(gpus=1, gpu_type="t4"), ("first", "second")
    )
    assert cluster == Cluster("", None, (head, gpu), 7200, (("project", "vision"), ("year", "2026")))
    terms = Terms(cluster=cluster)
    assert hash(Terms.from_json(json.loads(json.dumps(dataclasses.asdict(terms))))) == hash(terms)


@pytest.mark.parametrize(("text", "size"), [("", 1), ("workers: 3", 4), ("head:\nworkers: {cpus: 8}", 2)])
def test_short_forms(tmp_path, text, size):
    assert load(tmp_path, text).size == size


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("head: [{cpus: 1}, {cpus: 2}]", ":1: a cluster has one head, and this has 2"),
        ("\nhead: {count: 2}", ":2: a cluster has one head, and this has 2"),
        ("workers: {name: head}", "a cluster has one head"),
        ("workers: [{cpus: 1}, {cpus: 2}]", "two groups of workers are called `worker`"),
        ("workers: {name: 'a; b'}", "not a role's name"),
        ("workers: 1000", "at most 200 machines"),
        ("worker: 2", "did you mean `workers`"),
        ("tags: {monkey-role: x}", "Monkey's or the cloud's to set"),
        (f"setup: {'x' * 2001}", "over 2000 bytes"),
    ],
    ids=range(9),
)
def test_mistakes_are_explained(tmp_path, text, words):
    with pytest.raises(UsageError, match=words):
        load(tmp_path, text)
