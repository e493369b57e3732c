"""Namespaces with rules of their own, on a real Kubernetes, as a user who has Monkey's Role and no more."""

import json
import shutil
from pathlib import Path

import pytest

from tests.e2e.clusters import kube_and_monkey
from tests.e2e.namespaces import Namespace
from tests.harness import until
from tests.lab import mirror

pytestmark = [pytest.mark.soak, pytest.mark.xdist_group("kubernetes-rules")]

WHO = "python3 -c 'import getpass, os; print(os.getuid(), getpass.getuser())'; touch ~/cached"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kube_and_monkey(tmp_path_factory.mktemp("kubernetes")) as both:
        yield both


@pytest.fixture
def space(cluster, tmp_path):
    made = Namespace(*cluster, tmp_path)
    yield made
    made.monkey.cancel_unfinished()
    made.kubectl("delete jobs --all")


@pytest.mark.parametrize("settings", [{}, {"volume": None}], ids=["volume", "solo"])
def test_a_limit_range_and_restricted_security(space, settings):
    space.limit()
    space.restrict()
    space.use(**settings)
    monkey = space.monkey
    monkey.write(".env", "KEY=value\n")
    monkey("answers", "env", "yes")
    job = monkey.run("--secret", "TOKEN", f"{WHO}; echo ${{#TOKEN}}; wc -l < .env", env={"TOKEN": "canary"})
    assert (monkey.log(job), len(monkey.info(job)["attempts"])) == ("1000 user1000\n6\n1\n", 1)
    monkey.run("--cpus", "0.05", "--memory", "64M", "true")
    for words, advice in {("--cpus", "1.5"): "change --cpus", ("--memory", "1G"): "give a --memory"}.items():
        reason = monkey.until_state(monkey.submit(*words, "true"), "failed")["reason"]
        assert "maximum" in reason and advice in reason
    greedy = monkey.submit("python3", "-c", "data = b'x' * 2**30")
    assert "ask for more with --memory" in monkey.until_state(greedy, "failed")["reason"]


def test_rules_that_come_later_and_a_quota_on_limits(space):
    space.use()
    monkey = space.monkey
    assert monkey.log(monkey.run(WHO)) == "0 root\n"
    space.kubectl("create quota limits --hard limits.cpu=4,limits.memory=4Gi")
    until(lambda: "used" in space.kubectl("get quota limits -o json").stdout, "the quota to be in force")
    monkey.run("--memory", "200M", "true")
    assert "give a --memory" in monkey.until_state(monkey.submit("true"), "failed")["reason"]


def test_restricted_security_over_a_folder_of_roots_asks_for_a_new_path(space):
    space.use(path="of-root")
    monkey = space.monkey
    monkey.run("true")
    space.restrict()
    assert "give the provider a new `path`" in monkey.until_state(monkey.submit("id"), "failed")["reason"]
    monkey("core", "stop")
    space.kubectl("delete jobs --all --cascade=foreground")
    reason = monkey.until_reason(job := monkey.submit("id -u"), "cannot write")["reason"]
    assert (reason.count("cannot write"), reason.count("a new `path`")) == (1, 1), reason
    monkey("cancel", job)
    space.use(path="of-a-user")
    assert monkey.log(monkey.run("id -u")) == "1000\n"


@pytest.mark.parametrize("project", ["requirements.txt", "uv"])
def test_an_arbitrary_user_id_builds_an_environment(space, project):
    index = {"PIP_INDEX_URL": mirror.INDEX, "PIP_TRUSTED_HOST": mirror.ADDRESS, "UV_DEFAULT_INDEX": mirror.INDEX}
    for name in ("libgcc_s.so.1", "librt.so.1", "libpthread.so.0", "libdl.so.2"):  # The image lacks what uv needs.
        shutil.copy(next(Path("/usr/lib").glob(f"*/{name}")), space.lab.volume)
    index["LD_LIBRARY_PATH"] = "/shared"
    container = {"name": "job", "env": [{"name": name, "value": value} for name, value in index.items()]}
    space.use(pod_template={"spec": {"securityContext": {"runAsUser": 1000650000}, "containers": [container]}})
    space.restrict()
    if project == "uv":
        space.monkey.write("pyproject.toml", '[project]\nname = "p"\nversion = "1"\ndependencies = ["six"]\n')
        space.monkey.write("job.yml", "run: {env_type: uv}")
    else:
        space.monkey.write(project, "six")
    assert space.monkey.log(space.monkey.run(f"python -c 'import six' && {WHO}")) == "1000650000 user1000650000\n"


def test_a_credential_plugin_that_hangs_then_fails_then_works(space):
    monkey, script = space.monkey, space.lab.kubeconfig.with_name("plugin")

    def plugin(line):
        script.with_name("draft").write_text(f"#!/bin/sh\n{line}\n")
        script.with_name("draft").chmod(0o755)
        script.with_name("draft").replace(script)

    plugin("echo Visit the sign-in page >&2; sleep 600")
    space.use({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin"}})
    said = monkey("provider", "check", space.name, status=1).stdout
    assert "gave no answer" in said and "Visit the sign-in page" in said
    plugin("echo Your session has expired >&2; exit 3")
    job = monkey.submit("true")
    monkey.until_reason(job, "Your session has expired")
    plugin(f"echo '{json.dumps({'status': {'token': space.token}})}'")
    monkey.until_state(job, "succeeded")
