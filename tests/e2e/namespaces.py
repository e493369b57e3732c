"""A namespace of a test's own in the lab's Kubernetes, with a volume, and a user who has Monkey's Role there."""

import json
import uuid
from pathlib import Path

from tests.e2e.clusters import kube_provider

ROLE = Path(__file__).parents[2] / "deploy/kubernetes-role.yml"


class Namespace:
    def __init__(self, lab, monkey, project):
        self.lab, self.monkey, self.name = lab, monkey, f"n{uuid.uuid4().hex[:6]}"
        monkey.project = project
        lab.kubectl(f"create namespace {self.name}")
        size = {"storageClassName": "", "accessModes": ["ReadWriteMany"]}
        volume = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/srv/shared"}}
        self.create("PersistentVolume", size | volume)
        self.create(
            "PersistentVolumeClaim", size | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": self.name}
        )
        self.kubectl("create -f -", input=ROLE.read_text())
        self.kubectl("create serviceaccount user")
        self.kubectl(f"create rolebinding user --role monkey --serviceaccount {self.name}:user")
        self.token = self.kubectl("create token user").stdout.strip()

    def kubectl(self, words, **how):
        return self.lab.kubectl(f"--namespace {self.name} {words}", **how)

    def create(self, kind, spec):
        thing = {"apiVersion": "v1", "kind": kind, "metadata": {"name": self.name}, "spec": spec}
        self.kubectl("create -f -", input=json.dumps(thing))

    def use(self, user=None, **settings):
        config = json.loads(self.lab.kubeconfig.read_text())
        config["users"][0]["user"] = user or {"token": self.token}
        (path := self.lab.kubeconfig.with_name(self.name)).write_text(json.dumps(config))
        own = {"name": self.name, "namespace": self.name, "volume": self.name, "path": self.name, "kubeconfig": path}
        self.monkey.set_providers(kube_provider(self.lab, **own | settings))

    def restrict(self):
        self.lab.kubectl(f"label namespace {self.name} pod-security.kubernetes.io/enforce=restricted")

    def limit(self):
        rules = {"default": {"cpu": "300m", "memory": "200Mi"}, "min": {"cpu": "100m", "memory": "100Mi"}}
        rules |= {"max": {"cpu": "1", "memory": "400Mi"}, "maxLimitRequestRatio": {"cpu": "1.2", "memory": "1.2"}}
        self.create("LimitRange", {"limits": [{"type": "Container", **rules}]})
