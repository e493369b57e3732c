"""Datasets, downloads and mounts."""

import json
import subprocess

import pytest

from tests.harness import Monkey, files_in
from tests.lab import SshLab, require

pytestmark = pytest.mark.xdist_group("data")


def configure(monkey, *data):
    monkey.write("job.yml", json.dumps({"data": data}))


def make_large(monkey, folder):
    """Too large to be copied for each job."""
    for number in range(500):
        monkey.write(f"{folder}/many/{number}")


def test_a_dataset_is_laid_out_once_and_a_change_costs_one_file(monkey):
    def inodes():
        job = monkey.run("python", "-c", "import os; print(os.stat('d/same').st_ino, os.stat('d/sub/edited').st_ino)")
        return monkey.log(job).split(), "laying out" in monkey("logs", job).stderr

    monkey.write("d/same", "same")
    monkey.write("d/sub/edited", "old")
    make_large(monkey, "d")
    configure(monkey, "d")
    first, laid_out = inodes()
    assert laid_out
    assert inodes() == (first, False)
    monkey.write("d/sub/edited", "new")
    third, _ = inodes()
    assert third[0] == first[0]
    assert third[1] != first[1]


@pytest.mark.parametrize("is_large", [False, True])
def test_what_a_job_writes_into_its_data_is_its_output_and_no_other_job_sees_it(warm, is_large):
    if is_large and subprocess.run(["sh", "-c", "unshare --mount true"], capture_output=True).returncode:
        pytest.skip("a large dataset is writable only for root, where it may mount")
    gate = warm.gate()
    for name in ("changed", "opened", "removed"):
        warm.write(f"d/{name}", "right")
    if is_large:
        make_large(warm, "d")
    warm.write("job.yml", json.dumps({"data": ["d"], "run": {"before": ["test -e d/opened"]}}))
    write = "echo wrong > d/changed; : >> d/opened; rm d/removed; mkdir d/new; echo made > d/new/file"
    job = warm.submit(f"[ -e d/new/file ] && exec cat d/changed d/opened; {write}; echo wrote; {gate.wait}")
    warm.until_logged(job, "wrote")
    assert warm.log(warm.run("cat d/changed d/removed; ! test -e d/new")) == "rightright"
    written = {"d/changed": "wrong\n", "d/new/file": "made\n"}
    assert files_in(warm.output(job)) == written
    warm.act(job, "preempt")
    warm.until_state(job, "succeeded")
    assert warm.log(job) == "wrote\nwrong\nright"
    assert files_in(warm.output(job, "--to", "last")) == written


def test_a_large_file_that_is_shared_is_read_only_even_for_root(warm):
    warm.write("weights", bytes(33 << 20))
    job = warm.run("--data", "weights", "echo wrong > weights", state="failed")
    assert "`weights` is read-only" in warm.info(job)["reason"]


def test_a_source_may_be_one_file_or_lie_outside_the_project(monkey, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/file").write_text("x")
    sources = ["--data", f"in/folder={tmp_path}/elsewhere", "--data", f"weights.pt={tmp_path}/elsewhere/file"]
    assert monkey.log(monkey.run(*sources, "cat in/folder/file weights.pt")) == "xx"


def test_a_mount_is_linked_and_is_no_output(monkey, tmp_path):
    (tmp_path / "big").mkdir()
    configure(monkey, {"path": "big", "type": "mount", "source": str(tmp_path / "big")})
    job = monkey.run("touch big/made own")
    assert [path.name for path in monkey.output(job).iterdir()] == ["own"]
    monkey("rm", job)
    monkey("gc")
    assert (tmp_path / "big/made").exists()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    require("ssh")
    with SshLab(hosts=2) as lab, Monkey(tmp_path_factory.mktemp("data"), lab) as monkey:
        ssh = {"name": "lab", "type": "ssh", "hosts": ["h1", "h2"], "ssh_config": lab.ssh_config}
        monkey.set_providers(ssh, {"name": "local"})
        yield monkey


@pytest.fixture
def remote(shared, tmp_path):
    """One lab and core for all, and a project for each."""
    shared.project = tmp_path / "project"
    shared.project.mkdir()
    return shared


def test_a_user_cannot_write_to_a_large_dataset_and_spoils_it_for_no_later_job_by_force(remote):
    remote.write("d/file", "data")
    make_large(remote, "d")
    configure(remote, "d")
    assert remote.log(remote.run("! touch d/new && ! rm -f d/file && ! echo >> d/file")).count("denied") == 3
    job = remote.run("-i", "h1", "chmod -R u+w d/ && echo wrong > d/file")
    assert "`d` is read-only data but was changed" in remote("logs", job).stderr
    assert remote.log(remote.run("-i", "h1", "cat d/file")) == "data"


def test_a_url_is_fetched_once_a_site_until_its_file_changes(remote):
    configure(remote, {"path": "weights.pt", "source": remote.lab.publish("w.pt", b"weights")})
    for job in (jobs := [remote.submit("-i", host, "cat weights.pt") for host in ("h1", "h1", "h2", "h1")]):
        remote.until_state(job, "succeeded")
        assert remote.log(job) == "weights"
    assert sum("downloading" in remote("logs", job).stderr for job in jobs) == 2
    assert remote.lab.requests("w.pt") <= len(jobs)
    remote.lab.publish("w.pt", b"better weights")
    assert remote.log(remote.run("-i", "h1", "cat weights.pt")) == "better weights"


def test_a_failed_download_fails_the_job_and_is_tried_again(remote):
    url = remote.lab.publish("other", b"").replace("other", "late é.pt")
    configure(remote, {"path": "weights.pt", "source": f"{url}?signature=canary"})
    job = remote.run("cat weights.pt", state="failed")
    reason = remote.info(job)["reason"]
    assert f"could not download {url}: HTTP Error 404" in reason
    assert "canary" not in reason
    remote.lab.publish("late é.pt", b"there")
    remote("retry", job)
    remote.until_state(job, "succeeded")
    assert remote.log(job) == "there"


@pytest.mark.parametrize("host", ["h1", "h2"])
def test_a_job_goes_to_the_host_that_has_its_mount(remote, host):
    remote.lab.hosts[host].run(f"mkdir only-{host}")
    configure(remote, {"path": "big", "type": "mount", "source": f"~/only-{host}"})
    assert [attempt["instance"] for attempt in remote.info(remote.run("ls big/"))["attempts"]] == [host]


def test_a_mount_that_no_host_has_fails_the_job(remote):
    configure(remote, {"path": "big", "type": "mount", "source": "/no/such/folder"})
    reason = remote.info(remote.run("true", state="failed"))["reason"]
    assert "h1 has no /no/such/folder" in reason
    assert "h2 has no /no/such/folder" in reason


def test_each_provider_may_have_its_own_source(remote, tmp_path):
    (tmp_path / "name").write_text("laptop")
    configure(
        remote, {"path": "name", "type": "mount", "source": {"lab": "/etc/hostname", "local": f"{tmp_path}/name"}}
    )
    assert remote.log(remote.run("-i", "h2", "cat name")) == "h2\n"
    assert remote.log(remote.run("-p", "local", "cat name")) == "laptop"

    configure(remote, {"path": "name", "type": "mount", "source": {"local": f"{tmp_path}/name"}})
    assert remote.info(remote.run("-p", "lab,local", "true"))["provider"] == "local"
    assert "only on local" in remote("run", "-p", "lab", "true", status=2).stderr
