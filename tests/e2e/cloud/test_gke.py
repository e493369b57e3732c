"""GKE through the real command. The stand-in hands out the lab's Kubernetes."""

import psutil
import pytest

from monkey.spec.providers.providers_file import load_providers
from tests.e2e import clusters
from tests.harness import Monkey, until
from tests.lab import IMAGE, require
from tests.lab.gcp import OWNER, PROJECT, GcpLab

pytestmark = pytest.mark.soak
CREATE = "container.projects.locations.clusters.create"


def providers(monkey):
    return {each.name: each.options for each in load_providers(str(monkey.home / "providers.yml"))}


def test_nothing_is_made_unasked_and_an_interrupted_or_failed_create_leaves_nothing_unlisted(tmp_path):
    require("gcp")
    with GcpLab(machines=False) as lab, Monkey(tmp_path, lab) as monkey:
        monkey.set_providers({"name": "local"}, {"name": "gcp", **lab.settings, "credentials": lab.key_file(OWNER)})
        create, made = ["create", "cluster", "team", "--type", "gke"], lab.google.gke.clusters
        assert "It costs $0.1680 an hour until it is deleted" in monkey(*create, "--dry-run").stderr
        assert "--yes" in monkey(*create, status=2).stderr
        lab.google.gke.failures.append("Insufficient quota")
        assert "Nothing of the cluster is left" in monkey(*create, "--yes", status=1).stderr
        assert (made, list(providers(monkey))) == ({}, ["local", "gcp"])

        with lab.hold(CREATE, "after") as held:
            command = monkey.start(*create, "--yes")
            until(held.reached, "the request")
            for child in psutil.Process(command.pid).children():
                child.kill()
        assert [(each["name"], each["type"]) for each in monkey.json("list", "clusters")] == [("team", "gke")]
        until(lambda: "running" in monkey("list", "clusters").stdout, "the cluster")
        monkey("delete", "cluster", "team")
        assert (made, list(providers(monkey))) == ({}, ["local", "gcp"])
        lab.reset()


def test_a_job_runs_on_a_cluster_that_was_made_or_joined_with_no_kubeconfig(tmp_path):
    with clusters.kube_and_monkey(tmp_path) as (kube, monkey), GcpLab(machines=False, within=kube) as lab:
        monkey.env = {**monkey.env, **lab.env, "KUBECONFIG": "/nonexistent"}
        monkey.set_providers({"name": "local"})
        lab.google.gke.lead_to(kube, lab.google.accounts)
        account = ["--credentials", lab.key_file(OWNER), "--endpoint", lab.endpoint, "--image", IMAGE, "--yes"]
        monkey("create", "cluster", "team", "--type=gke", "--gpus", "t4:1", "--registry", "example.org/ml", *account)
        assert providers(monkey)["team"]["gke"] == f"{PROJECT}/us-east1-b/team"
        assert monkey.log(monkey.run("-p", "team", "--gpus", "t4:1", "echo made")) == "made\n"

        # Every token so far stops working, at Google and in the cluster.
        lab.google.accounts.expire_tokens()
        kube.kubectl("delete serviceaccount google")
        kube.kubectl("create serviceaccount google")
        monkey("provider", "add", "kubernetes", "--name", "joined", "--gke", "team", "--volume", kube.claim, *account)
        assert monkey.log(monkey.run("-p", "joined", "echo joined")) == "joined\n"
        assert "still billed" in monkey("provider", "remove", "joined").stderr

        job = monkey.until_state(monkey.submit("-p", "team", "sleep 600"), "running")["id"]
        monkey("create", "cluster", "other", "--type=gke", "--nfs", "10.79.0.254:/share", *account)
        claim = providers(monkey)["other"]["volume"]
        assert "10.79.0.254" in kube.kubectl(f"get pv default-{claim} -o yaml").stdout
        assert "--force" in monkey("delete", "cluster", "team", status=1).stderr
        monkey("delete", "cluster", "team", "--force")
        assert monkey.info(job)["state"] == "cancelled"
        assert [each["name"] for each in lab.google.gke.clusters.values()] == ["other"]
        lab.reset()
