"""The stand-in refuses what Google would, and its instances are real machines."""

import json
from email.message import Message

import pytest
import requests

from tests.lab import require, wait_for
from tests.lab.gcp import OWNER, PROJECT, GcpLab
from tests.lab.gcp.accounts import Account
from tests.lab.gcp.discovery import Violation, document
from tests.lab.gcp.web import Request

pytestmark = pytest.mark.xdist_group("gcp-lab")
INSTANCES = f"/compute/v1/projects/{PROJECT}/zones/us-east1-b/instances"


def request(verb, target, body=None):
    headers = Message()
    headers["Content-Type"] = "application/json"
    return Request(verb, target, headers, json.dumps(body).encode() if body else b"", "")


@pytest.mark.parametrize(
    ("target", "body", "complaint"),
    [
        (f"{INSTANCES}s", {"name": "a"}, "No method"),
        (INSTANCES.replace("us-east1-b", "US"), {"name": "a"}, "zone must match"),
        (f"{INSTANCES}?request_id=1", {"name": "a"}, "no query parameter"),
        (INSTANCES, {"labels": {}}, "name is required"),
        (INSTANCES, {"name": "a_b"}, "name must match"),
        (INSTANCES, {"name": "a", "machine_type": "x"}, "no field 'machine_type'"),
        (INSTANCES, {"name": "a", "status": "RUNNING"}, "output only"),
        (INSTANCES, {"name": "a", "labels": {"n": 1}}, "labels.n must be of type string"),
        (INSTANCES, {"name": "a", "scheduling": {"provisioningModel": "CHEAP"}}, "must be one of"),
        (INSTANCES, {"name": "a", "disks": [{"initializeParams": {"diskSizeGb": "ten"}}]}, r"disks\[0\]"),
    ],
)
def test_the_discovery_check_refuses(target, body, complaint):
    with pytest.raises(Violation, match=complaint):
        document("compute.v1").check_request(request("POST", target, body))


def test_the_discovery_check_suits_other_apis():
    path = "/v1/projects/p/locations/us-east1/clusters/c"
    assert document("container.v1").check_request(request("GET", path))[:2] == (
        "container.projects.locations.clusters.get",
        {"name": path.removeprefix("/v1/")},
    )


@pytest.fixture(scope="module")
def lab():
    require("ssh")
    with GcpLab() as lab:
        yield lab


@pytest.fixture
def owner(lab):
    with lab.inside(), requests.Session() as session:
        session.trust_env = False
        token = lab.google.accounts.token(lab.google.accounts.add(Account("owner@example.org", OWNER)))
        session.headers["Authorization"] = f"Bearer {token['access_token']}"
        yield session
    lab.reset()


def test_generations_are_enforced(lab, owner):
    lab.google.storage.add_bucket("generations")
    url = f"{lab.settings['storage_endpoint']}/upload/storage/v1/b/generations/o?uploadType=media&name=a"
    first = owner.post(f"{url}&ifGenerationMatch=0", b"1").json()["generation"]
    statuses = [owner.post(f"{url}&ifGenerationMatch={each}", b"22").status_code for each in (0, first, first)]
    assert (statuses, lab.objects("generations")) == ([412, 200, 412], {"a": 2})


def test_an_instance_runs_its_script_hears_of_preemption_and_can_only_stop_itself(lab, owner):
    ask = f"urllib.request.Request('{lab.settings['metadata_url']}/computeMetadata/v1/instance/preempted'"
    script = f"""#!/usr/bin/python3
import time, urllib.request
while urllib.request.urlopen({ask}, headers={{'Metadata-Flavor': 'Google'}})).read() == b'FALSE':
    print('healthy', flush=True)
    time.sleep(0.1)
print('preempted')
"""
    for name, text in (("watcher", script), ("quitter", "#!/bin/sh\npoweroff\n")):
        image = "projects/debian-cloud/global/images/family/debian-12"
        instance = {
            "name": name,
            "machineType": "zones/us-east1-b/machineTypes/e2-medium",
            "disks": [{"boot": True, "initializeParams": {"sourceImage": image}}],
            "networkInterfaces": [{}],
            "scheduling": {"provisioningModel": "SPOT", "instanceTerminationAction": "DELETE"},
            "metadata": {"items": [{"key": "startup-script", "value": text}]},
        }
        assert owner.post(lab.endpoint + INSTANCES, json=instance).json()["status"] == "RUNNING"
    watcher = lab.host("watcher")
    wait_for(lambda: "healthy" in watcher.boot_log, "the script")
    lab.preempt("watcher")
    wait_for(lambda: "preempted" in watcher.boot_log, "the notice")
    wait_for(lambda: lab.vm("quitter").resource["status"] == "TERMINATED", "the stop")
    lab.let_time_pass(121)
    assert (lab.alive(), watcher.is_on) == (["quitter"], False)
    assert [disk["name"] for disk in lab.google.project.within("zones/*/disks")] == ["watcher"]  # it had no autoDelete
