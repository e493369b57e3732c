import asyncio

import pytest

from monkey.agent.site.order import Order
from monkey.agent.storage.manifest import EMPTY
from monkey.providers.contract import Unreachable
from monkey.providers.kubernetes.jobs import Jobs
from monkey.providers.kubernetes.manifests import Manifests
from monkey.providers.kubernetes.policy import remedy

# As Kubernetes 1.34 words it.
REFUSAL = (
    'Error creating: Pod "x" is invalid: spec.containers[0].resources.requests: Invalid value: "1": '
    "must be less than or equal to cpu limit of 300m"
)


class Cluster:
    """It holds one Job, and refuses its pod unless that has a CPU limit."""

    job, is_up = None, True

    async def create(self, kind, manifest):
        if not self.is_up:
            raise Unreachable("away")
        self.job = {**manifest, "metadata": {**manifest["metadata"], "uid": "u"}, "status": {}}
        return self.job

    async def delete(self, kind, name):
        self.job = None

    async def list(self, kind, **_):
        refused = {"reason": "FailedCreate", "involvedObject": {"uid": "u"}, "message": REFUSAL}
        return {"jobs": [self.job], "events": [refused] * (not limits(self.job)), "pods": []}[kind] if self.job else []


def limits(job):
    return job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]


def test_a_job_that_a_core_had_deleted_to_replace_it_is_made_by_the_next(tmp_path):
    cluster, order = Cluster(), Order(launch="j.1", job="j", attempt=1, command=["true"], code=EMPTY)
    manifest = Manifests({}, "core", "/site").job(order, has_secrets=False, uid=None, gpu_terms=[])
    names = [manifest["metadata"]["name"]]
    asyncio.run((first := Jobs(cluster, str(tmp_path))).create(manifest))
    cluster.is_up = False
    with pytest.raises(Unreachable):
        asyncio.run(first.survey("", names))
    assert cluster.job is None
    cluster.is_up = True
    (found,) = asyncio.run(Jobs(cluster, str(tmp_path)).survey("", names)).values()
    assert (found.status.ending, limits(cluster.job), list(tmp_path.iterdir())) == (None, {"cpu": "1000m"}, [])


def test_the_gateways_limits_and_requests_follow_each_other():
    own = {"name": "job", "resources": {"requests": {"cpu": "2"}}}
    manifests = Manifests({"volume": "v", "gateway_template": {"spec": {"containers": [own]}}}, "core", "/site")
    resources = manifests.gateway("g", 1)["spec"]["template"]["spec"]["containers"][0]["resources"]
    assert resources["requests"] == resources["limits"] == {"cpu": "2", "memory": "512Mi"}


def test_a_forbidden_root_is_mended_by_a_new_path():
    assert "a new `path`" in remedy('violates PodSecurity "restricted:latest": runAsUser=0 (pod must not set it)')
