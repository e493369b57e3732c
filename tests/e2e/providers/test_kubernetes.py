"""Jobs on a real Kubernetes, as a user who has Monkey's Role and no more. See also test_contract.py."""

import json
import uuid

import psutil
import pytest
from ruamel.yaml import YAML

from tests.e2e.clusters import kube_and_monkey, kube_provider, outcomes, slurm_provider, solo_provider, stepper
from tests.e2e.hosts import provider
from tests.e2e.namespaces import ROLE, Namespace
from tests.harness import files_in, kill, until
from tests.lab import SlurmLab, SshLab, mirror, require

pytestmark = pytest.mark.xdist_group("kubernetes")


def kubeconfig_for(lab, account):
    lab.kubectl(f"create serviceaccount {account}")
    config = json.loads(lab.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = lab.kubectl(f"create token {account} --duration 2h").stdout.strip()
    path = lab.kubeconfig.with_name(account)
    path.write_text(json.dumps(config))
    return path


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kube_and_monkey(tmp_path_factory.mktemp("kubernetes")) as (lab, monkey):
        lab.kubectl("create -f -", input=ROLE.read_text())
        lab.kubectl("create rolebinding user --role monkey --serviceaccount default:user")
        lab.as_user = kubeconfig_for(lab, "user")
        yield lab, monkey


@pytest.fixture
def lab(cluster):
    return cluster[0]


@pytest.fixture
def monkey(cluster, tmp_path):
    lab, monkey = cluster
    monkey.project = tmp_path
    monkey.set_providers(k8s(lab))
    yield monkey
    monkey.cancel_unfinished()


def k8s(lab, **settings):
    return kube_provider(lab, **{"kubeconfig": lab.as_user, **settings})


class Gate:
    def __init__(self, lab):
        self.path = lab.volume / uuid.uuid4().hex
        self.stepper = stepper(f"/shared/{self.path.name}")

    def until_started(self, attempt):
        until(self.path.with_suffix(f".{attempt}").exists, f"attempt {attempt}")


def ours(lab, kinds="jobs,pods,secrets", selector="app.kubernetes.io/managed-by=monkey"):
    return json.loads(lab.kubectl(f"get {kinds} --selector {selector} -o json").stdout)["items"]


def of_job(lab, job, kinds="jobs,pods,secrets"):
    return [each for each in ours(lab, kinds) if each["metadata"]["name"].startswith(job)]


def running_pod(lab, job):
    """The kubelet reports a pod some time after its command has begun."""
    (pod,) = until(lambda: [each for each in of_job(lab, job, "pods") if each["status"]["phase"] == "Running"], "a pod")
    return pod["metadata"]["name"]


def test_the_pod_has_what_was_asked_for_and_goes_with_its_secret(monkey, lab):
    sidecar = {"name": "helper", "image": "localhost/python:lab", "command": ["sleep", "600"]}
    template = {
        "metadata": {"labels": {"kueue.x-k8s.io/queue-name": "team", "version": 1}},
        "spec": {
            "tolerations": [{"key": "spot", "operator": "Exists"}],
            "containers": [sidecar, {"name": "job", "env": [{"name": "FROM", "value": "template"}]}],
            "terminationGracePeriodSeconds": 1,
        },
    }
    monkey.write("job.yml", json.dumps({"providers": [{"name": "k8s", "pod_template": template}]}))
    options, secret, gate = ["--gpus", "t4:1", "--memory", "200M", "--secret", "TOKEN"], {"TOKEN": "canary"}, Gate(lab)
    plan = json.loads(monkey("run", "--dry-run", "--json", *options, "true", env=secret).stdout)["plan"]
    manifest = YAML().load(plan.partition("\n\n")[2])
    lab.kubectl("create --dry-run=server -f -", input=json.dumps(manifest))
    assert "canary" not in plan

    line = f"echo $FROM ${{#TOKEN}}; df -k /dev/shm | awk 'END {{print $2}}'; mkdir saved; {gate.stepper}"
    job = monkey.submit(*options, line, env=secret)
    gate.until_started(1)
    made = {each["kind"]: each for each in of_job(lab, job)}
    assert made["Job"]["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team"
    assert made["Pod"]["spec"]["containers"][0]["resources"]["limits"] == {"memory": "209715200", "nvidia.com/gpu": "1"}
    assert made["Pod"]["spec"]["initContainers"][0]["restartPolicy"] == "Always"
    assert made["Secret"]["metadata"]["ownerReferences"][0]["uid"] == made["Job"]["metadata"]["uid"]
    assert "canary" not in json.dumps([made["Job"], made["Pod"]])
    assert not any(b"canary" in path.read_bytes() for path in lab.volume.rglob("*.json") if path.exists())
    gate.path.touch()
    monkey.until_state(job, "succeeded")
    variable, token, shm_kilobytes = monkey.log(job).split()[:3]
    assert (variable, token) == ("template", "6")
    assert int(shm_kilobytes) > 64 * 1024
    until(lambda: not of_job(lab, job), "all of it to be removed")


def test_eviction_resumes_with_no_core_and_nothing_is_left_running(monkey, lab):
    monkey.set_providers(k8s(lab, idle_timeout="2s"))
    monkey("list", "providers")
    lab.kubectl("delete jobs --selector monkey/gateway")  # one from the earlier settings would stay for a minute
    gate = Gate(lab)
    job = monkey.submit("--persist", "saved", gate.stepper)
    gate.until_started(1)
    monkey("core", "stop")
    lab.evict(running_pod(lab, job))
    gate.until_started(2)
    gate.path.touch()
    until(lambda: all(pod["status"]["phase"] != "Running" for pod in of_job(lab, job, "pods")), "the job to end")
    assert monkey.core_pid() is None

    info = monkey.until_state(job, "succeeded")
    assert [(each["outcome"], each["reason"]) for each in info["attempts"]] == [
        ("interrupted", "its pod was evicted or deleted"),
        ("succeeded", None),
    ]
    assert monkey.log(job) == "attempt 1\nattempt 2\n"
    assert files_in(monkey.output(job))["saved/steps"].split() == ["1", "warned", "2"]
    until(lambda: not ours(lab), "every object of Monkey's to go", timeout=150)


def test_failures_and_waits_give_their_reasons(monkey, lab):
    greedy = monkey.submit("--memory", "64M", "python3", "-c", "data = b'x' * 2**30")
    crowded, mistyped = monkey.submit("--gpus", "9", "true"), monkey.submit("--gpus", "h100:1", "true")
    never = {"spec": {"containers": [{"name": "job", "imagePullPolicy": "Never"}]}}
    monkey.write(
        "job.yml", json.dumps({"providers": [{"name": "k8s", "image": "localhost/no:such", "pod_template": never}]})
    )
    no_image = monkey.submit("true")
    monkey.write("job.yml", "run: {env_type: docker, image: 'localhost/pause:lab'}")
    no_python = monkey.submit("true")
    monkey.write("job.yml", "providers: [{name: k8s, pod_template: {spec: {toleration: []}}}]")
    misspelt = monkey.submit("true")

    assert "ran out of memory (it had 64M)" in monkey.until_state(greedy, "failed")["reason"]
    assert "localhost/no:such cannot be pulled" in monkey.until_state(no_image, "failed")["reason"]
    assert "needs Python 3.8" in monkey.until_state(no_python, "failed")["reason"]
    assert 'unknown field "spec.template.spec.toleration"' in monkey.until_state(misspelt, "failed")["reason"]
    assert monkey.until_reason(crowded, "Insufficient nvidia.com/gpu")["state"] == "queued"
    assert monkey.until_reason(mistyped, "node affinity")["state"] == "queued"
    monkey("cancel", crowded)
    lab.kubectl(f"delete job {of_job(lab, mistyped, 'jobs')[0]['metadata']['name']}")
    assert monkey.until_state(mistyped, "cancelled")["reason"] == "its Job was deleted"
    until(lambda: not any(of_job(lab, job) for job in (greedy, crowded, no_image)), "their pods to be removed")


def test_a_quota_holds_a_job_until_it_is_lifted(monkey, lab):
    lab.kubectl("create quota gpus --hard requests.nvidia.com/gpu=0")
    until(lambda: "used" in lab.kubectl("get quota gpus -o json").stdout, "the quota to be in force")
    job = monkey.submit("--gpus", "1", "true")
    assert monkey.until_reason(job, "exceeded quota")["state"] == "queued"
    lab.kubectl("delete quota gpus")
    monkey.until_state(job, "succeeded")


def test_a_job_runs_under_a_limit_range_and_restricted_security_with_its_private_files(monkey, lab):
    space = Namespace(lab, monkey, monkey.project)
    space.limit()
    space.restrict()
    space.use()
    monkey.write(".env", "KEY=value\n")
    monkey("answers", "env", "yes")
    assert monkey.log(monkey.run("echo $USER; touch ~/cached && wc -l < .env")) == "user1000\n1\n"
    space.kubectl("delete jobs --all")


def test_missing_rights_are_named_and_the_job_runs_once_they_are_given(monkey, lab):
    monkey.set_providers(k8s(lab, name="new", kubeconfig=kubeconfig_for(lab, "newcomer"), path="newcomer"))
    assert "you may not create jobs" in monkey("provider", "check", "new", status=1).stdout
    job = monkey.submit("true")
    assert monkey.until_reason(job, "Monkey's Role")["state"] == "queued"
    lab.kubectl("create rolebinding newcomer --role monkey --serviceaccount default:newcomer")
    monkey.until_state(job, "succeeded")
    assert "FAULT" not in monkey("provider", "check", "new").stdout
    assert (lab.volume / "newcomer").is_dir()


def test_with_no_volume_the_pod_is_its_own_site_and_the_core_resumes_it(monkey, lab):
    monkey.set_providers(solo_provider(lab, kubeconfig=lab.as_user))
    gate = Gate(lab)
    job = monkey.submit("--persist", "saved", gate.stepper)
    gate.until_started(1)
    lab.evict(running_pod(lab, job))
    gate.until_started(2)
    gate.path.touch()
    assert outcomes(monkey.until_state(job, "succeeded")) == ["interrupted", "succeeded"]
    assert monkey.log(job) == "attempt 1\nattempt 2\n"
    assert files_in(monkey.output(job))["saved/steps"].split() == ["1", "warned", "2"]
    until(lambda: not of_job(lab, job), "its pods to be removed")


def test_provider_add_makes_a_volume_and_claim_for_an_nfs_export_and_mends_them(monkey, lab):
    """Bound by the real controller. It is never mounted, as the lab has no NFS."""

    def bound():
        claim = json.loads(lab.kubectl(f"get pvc {settings['volume']} -o json").stdout)
        return claim["status"]["phase"] == "Bound" and claim["spec"]["volumeName"]

    monkey.write("pod.yml", "\ufeffspec:\r\n  volumes: [{name: tmp, emptyDir: {}}]\r\n  priority: 0\r\n")
    add = ["provider", "add", "kubernetes", "--yes", "--name", "nfs"]
    export = ["--nfs", "10.79.0.250:/exports/ml"]
    assert "--volume monkey-nfs-" in monkey(*add, *export, "--kubeconfig", lab.as_user, status=1).stderr
    settings = monkey.json(*add, *export, "--pod-template", "pod.yml")["settings"]
    assert (settings["context"], settings["namespace"]) == ("lab", "default")
    assert settings["pod_template"] == {"spec": {"volumes": [{"name": "tmp", "emptyDir": {}}], "priority": 0}}
    volume = json.loads(lab.kubectl(f"get pv {until(bound, 'the claim')} -o json").stdout)
    assert volume["spec"]["nfs"] == {"server": "10.79.0.250", "path": "/exports/ml"}
    lab.kubectl(f"delete pvc {settings['volume']}")
    until(lambda: "Released" in lab.kubectl("get pv").stdout, "the volume's release")
    assert monkey.json(*add)["settings"] == settings
    until(bound, "the new claim")


# A chaotic sum, so that a step that is lost or done twice shows.
TRAINER = """
import json, os, random, signal, sys, time
warned = []
signal.signal(signal.SIGTERM, lambda *_: warned.append(1))
step, weight = json.load(open("saved/state")) if os.path.exists("saved/state") else (0, 0.5)
for step in range(step + 1, 401):
    weight = 3.9 * weight * (1 - weight) * random.Random(step).uniform(0.9, 1)
    if step % 100 == 0 and step < 400 and sys.argv[1:]:
        print("reached", step)
        while not warned:
            time.sleep(0.05)
        json.dump([step, weight], open("saved/state", "w"))
        sys.exit(0)
open("result", "w").write(repr(weight))
"""


def test_a_job_moved_from_here_to_ssh_to_slurm_to_kubernetes_ends_as_if_undisturbed(monkey, lab):
    require("slurm")
    with SshLab(1, within=lab) as hosts, SlurmLab(within=lab) as slurm:
        monkey.set_providers({"name": "local"}, provider(hosts), slurm_provider(slurm), k8s(lab))
        monkey.write("train.py", TRAINER)
        undisturbed = monkey.run("--persist", "saved", "python3", "train.py")
        job = monkey.submit("--persist", "saved", "python3", "train.py", "--wait-to-be-moved")
        for step, place in ((100, "lab"), (200, "hpc"), (300, "k8s")):
            monkey.until_logged(job, f"reached {step}")
            monkey("move", job, "-p", place)
        info = monkey.until_state(job, "succeeded")
        assert [attempt["provider"] for attempt in info["attempts"]] == ["local", "lab", "hpc", "k8s"]
        assert files_in(monkey.output(job))["result"] == files_in(monkey.output(undisturbed))["result"]


@pytest.mark.soak
def test_a_drain_and_a_pod_killed_outright_each_resume(monkey, lab):
    gate = Gate(lab)
    job = monkey.submit("--persist", "saved", gate.stepper)
    gate.until_started(1)
    lab.kubectl("drain kube --delete-emptydir-data --timeout 120s")
    lab.kubectl("uncordon kube")
    gate.until_started(2)
    (runner,) = [each for each in psutil.process_iter(["cmdline"]) if f"{job}.1" in (each.info["cmdline"] or ())]
    kill(runner.pid)
    gate.until_started(3)
    gate.path.touch()
    assert outcomes(monkey.until_state(job, "succeeded")) == ["interrupted", "interrupted", "succeeded"]
    assert files_in(monkey.output(job))["saved/steps"].split() == ["1", "warned", "2", "3"]


@pytest.mark.soak
@pytest.mark.parametrize("settings", [k8s, solo_provider], ids=["shared", "solo"])
def test_a_providers_image_that_cannot_be_pulled_fails_the_job_and_leaves_nothing(monkey, lab, settings):
    monkey.set_providers({**settings(lab), "name": f"bad-{settings.__name__}", "image": "localhost/no:such"})
    assert (
        "localhost/no:such cannot be pulled"
        in monkey.until_state(monkey.submit("true"), "failed", timeout=150)["reason"]
    )
    until(lambda: "no:such" not in json.dumps(ours(lab)), "its pods to be removed")


@pytest.mark.soak
def test_a_user_who_is_not_root_gets_a_pip_environment(monkey, lab):
    pip = [{"name": "PIP_INDEX_URL", "value": mirror.INDEX}, {"name": "PIP_TRUSTED_HOST", "value": mirror.ADDRESS}]
    spec = {"securityContext": {"runAsUser": 1234, "runAsNonRoot": True}, "containers": [{"name": "job", "env": pip}]}
    monkey.set_providers(k8s(lab, name="plain", path="plain", pod_template={"spec": spec}))
    monkey.write("requirements.txt", "six")
    assert monkey.log(monkey.run("python -c 'import os, six; print(os.getuid())'")) == "1234\n"


@pytest.mark.soak
def test_a_job_whose_pod_leaves_the_gateway_no_room_can_be_cancelled(monkey, lab):
    gate = Gate(lab)
    job = monkey.submit("--persist", "saved", gate.stepper)
    gate.until_started(1)
    monkey("core", "stop")
    lab.kubectl("delete jobs --selector monkey/gateway --cascade=foreground")
    lab.kubectl("create quota one --hard pods=1")
    until(lambda: "used" in lab.kubectl("get quota one -o json").stdout, "the quota to be in force")
    monkey.until_reason(job, "exceeded quota")
    monkey("cancel", job)
    monkey.until_state(job, "cancelled", timeout=200)
    lab.kubectl("delete quota one")
    assert files_in(monkey.output(job))["saved/steps"].split() == ["1", "warned"]
    until(lambda: not of_job(lab, job), "its pod to be removed")


@pytest.mark.soak
def test_a_pod_that_its_node_turns_away_is_an_interruption(monkey, lab):
    pinned = {"name": "k8s", "pod_template": {"spec": {"nodeName": "kube"}}}
    monkey.write("job.yml", json.dumps({"max_interruptions": 1, "providers": [pinned]}))
    reason = monkey.until_state(monkey.submit("--cpus", "500", "true"), "failed")["reason"]
    assert "interrupted 2 times" in reason and "turned the pod away" in reason
