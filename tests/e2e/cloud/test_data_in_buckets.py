"""gs:// sources, on a home that has no cloud provider unless a test adds one."""

import itertools
import threading

import pytest

from tests.e2e import clusters
from tests.harness import Monkey, until
from tests.lab import SshLab, require
from tests.lab.gcp import GcpLab

pytestmark = pytest.mark.xdist_group("buckets")
READ_ONLY = ["storage.objects.get", "storage.objects.list"]
_numbers = itertools.count()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    require("ssh")
    folder = tmp_path_factory.mktemp("buckets")
    with SshLab(hosts=1) as ssh, GcpLab(within=ssh) as lab, Monkey(folder, ssh) as monkey:
        monkey.env |= lab.env | {
            "STORAGE_EMULATOR_HOST": lab.settings["storage_endpoint"],
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_STS": lab.endpoint,
        }
        monkey.free = [{"name": "lab", "type": "ssh", "hosts": ["h1"], "ssh_config": ssh.ssh_config}, {"name": "local"}]
        monkey.reader = {"GOOGLE_APPLICATION_CREDENTIALS": str(lab.key_file(READ_ONLY))}
        yield lab, monkey


@pytest.fixture
def lab(world):
    yield world[0]
    world[0].reset()


@pytest.fixture
def monkey(world):
    world[1].set_providers(*world[1].free)
    return world[1]


@pytest.fixture
def bucket(lab):
    name = f"data-{next(_numbers)}"
    for key, data in {"set/a": b"A", "set/deep/b é?#.txt": b"B", "set/empty": b"", "set-2/c": b"C"}.items():
        lab.put(name, key, data)
    return name


def fetches(lab):
    return len(lab.google.faults.made("storage.xml.GET"))


def test_a_folder_is_fetched_once_a_site_and_again_when_it_changes(monkey, lab, bucket):
    def run(provider):
        job = monkey.run(
            "-p", provider, "--data", f"in=gs://{bucket}/set", "cat in/a in/deep/*; ls in", env=monkey.reader
        )
        return monkey.log(job)

    assert run("lab") == run("lab") == "ABa\ndeep\nempty\n"
    assert {call.params["peer"] for call in lab.google.faults.made("storage.xml.GET")} == {
        monkey.lab.hosts["h1"].address
    }
    assert fetches(lab) == 3
    lab.put(bucket, "set/a", b"Z")
    assert run("lab").startswith("ZB")
    assert not monkey.lab.hosts["h1"].run("grep -rl 'PRIVATE KEY' .", check=False).stdout
    stored = [*monkey.home.glob("monkey.*"), *(monkey.home / "private").iterdir()]
    assert not any(b"X-Goog-Signature" in path.read_bytes() for path in stored if path.is_file())


def test_one_public_object_needs_no_credentials_and_a_passing_fault_is_ridden_out(monkey, lab, bucket):
    lab.google.storage.public.add(bucket)
    lab.fail("storage.xml.GET", "error")
    assert monkey.log(monkey.run("-p", "local", "--data", f"w=gs://{bucket}/set/deep/b é?#.txt", "cat w")) == "B"
    assert fetches(lab) == 2


@pytest.mark.soak
def test_a_providers_login_serves_when_the_shell_has_none(monkey, lab, bucket):
    monkey.set_providers(*monkey.free, {"name": "gcp", **lab.settings, "credentials": lab.login_file(READ_ONLY)})
    both = ["--data", f"in=gs://{bucket}/set/", "--data", f"c=gs://{bucket}/set-2/c"]
    assert monkey.log(monkey.run(*both, "cat in/a c")) == "AC"


def test_what_cannot_be_read_is_refused_at_submit(monkey, lab, bucket):
    before = monkey.jobs()
    assert "Anonymous caller" in monkey("run", "--data", f"in=gs://{bucket}/set", "true", status=2).stderr
    refused = monkey("run", "--data", f"in=gs://{bucket}/se", "true", status=2, env=monkey.reader)
    assert f"There is nothing at gs://{bucket}/se" in refused.stderr
    assert monkey.jobs() == before


@pytest.mark.soak
def test_a_refused_download_fails_the_job_and_a_retry_mends_it(monkey, lab, bucket):
    lab.fail("storage.xml.GET", "denied")
    job = monkey.run("--data", f"in=gs://{bucket}/set-2", "cat in/c", env=monkey.reader, state="failed")
    reason = monkey.info(job)["reason"]
    assert f"could not download gs://{bucket}/set-2/c: HTTP Error 403" in reason
    assert "Signature" not in reason
    monkey("retry", job)
    monkey.until_state(job, "succeeded")


@pytest.mark.soak
def test_a_job_waits_for_a_bucket_that_does_not_answer(monkey, lab, bucket):
    lab.fail("storage.objects.list", "error", times=None)
    submitted = monkey("run", "--data", f"in=gs://{bucket}/set/", "cat in/a", env=monkey.reader)
    assert "will wait" in submitted.stderr
    job = submitted.stdout.strip()
    until(lambda: "Google is busy" in (monkey.info(job)["reason"] or ""), "the reason", explain=monkey.story)
    lab.google.faults.clear()
    monkey.until_state(job, "succeeded")


@pytest.mark.soak
def test_a_cloud_machine_fetches_for_itself(monkey, lab, bucket):
    flags = [f"--{key}={value}" for key, value in lab.settings.items()]
    monkey("provider", "add", "gcp", "--yes", "--idle-timeout=1s", *flags)
    assert monkey.log(monkey.run("-p", "gcp", "--data", f"in=gs://{bucket}/set", "cat in/a")) == "A"
    until(lambda: not lab.alive(), "the machine to go", explain=monkey.story)


@pytest.mark.soak
def test_a_cancel_ends_a_download_of_many_objects(monkey, lab, bucket):
    for number in range(40):
        lab.put(bucket, f"set/{number}", b"x")
    cancelled = threading.Event()
    lab.google.faults.before("storage.xml.GET", cancelled.wait, times=50)
    try:
        job = monkey.submit("--data", f"in=gs://{bucket}/set", "true", env=monkey.reader)
        until(lambda: fetches(lab), "the download to begin", explain=monkey.story)
        cancel = monkey.start("cancel", job)
        until(lambda: monkey.lab.hosts["h1"].run(f"find . -path '*/stopped/{job}*'").stdout, "the stop")
    finally:
        cancelled.set()
    cancel.wait()
    monkey.until_state(job, "cancelled")
    assert fetches(lab) < 40


@pytest.mark.soak
@pytest.mark.parametrize("kind", ["slurm", "kube", "solo"])
def test_a_cluster_fetches_for_itself(tmp_path, kind):
    start = clusters.slurm_and_monkey if kind == "slurm" else clusters.kube_and_monkey
    with start(tmp_path) as (cluster, monkey), GcpLab(machines=False, within=cluster) as lab:
        if kind == "solo":
            monkey.set_providers(clusters.solo_provider(cluster))
        lab.put("data", "set/a", b"A")
        monkey.env |= lab.env | {
            "STORAGE_EMULATOR_HOST": lab.settings["storage_endpoint"],
            "GOOGLE_APPLICATION_CREDENTIALS": str(lab.key_file(READ_ONLY)),
        }
        assert monkey.log(monkey.run("--data", "in=gs://data/set", "cat in/a")) == "A"
