"""Data, checkpoints and results by way of the bucket, and jobs that outlive their machines."""

import os
import subprocess
from datetime import datetime

import pytest

from tests.e2e.clouds import SAVES_AT_THE_END, on_both
from tests.e2e.digits import copy_example, weights
from tests.e2e.hosts import WAIT, start_traveller
from tests.harness import files_in, until

pytestmark = pytest.mark.xdist_group("clouds")


def inputs(cloud):
    return {key: size for key, size in cloud.objects().items() if "/inputs/packs/" in key}


def story_of(info):
    return [(attempt["provider"], attempt["outcome"]) for attempt in info["attempts"]]


@on_both()
def test_data_reaches_the_bucket_once_and_packed_and_no_key_reaches_the_machine(cloud):
    monkey = cloud.monkey
    monkey("provider", "add", cloud.kind, "--yes")
    before = inputs(cloud)
    monkey.write("job.yml", "data: [data]")
    monkey.write("data/large", os.urandom(5 << 20))
    for number in range(300):
        monkey.write(f"data/small/{number}", os.urandom(1000))
    digest = "cat data/large data/small/* | sha256sum"
    job = monkey.run(digest)
    assert monkey.log(job).strip() == subprocess.getoutput(f"cd {monkey.project}; LC_ALL=C; {digest}")
    first = inputs(cloud)
    assert len(first.keys() - before.keys()) <= 3

    monkey.write("data/small/7", "changed")
    assert monkey.log(monkey.run("cat data/small/7")) == "changed"
    assert [size for key, size in inputs(cloud).items() if key not in first] == [len("changed")]

    with open(cloud.settings["credentials"]) as file:
        secret = max(file.read().replace("\\n", ",").replace("\n", ",").split(","), key=len).strip()
    search = f"grep -rlF -- '{secret}' /home/monkey /var/lib/monkey /var/lib/cloud /var/log"
    assert cloud.host(cloud.made()[0]).run(search, root=True, check=False).returncode == 1

    monkey("gc")
    assert inputs(cloud) == {}
    assert monkey.log(monkey.run("cat data/small/7")) == "changed"


@on_both(in_ci="gcp")
def test_a_job_finishes_and_its_machine_ends_while_the_core_is_off(cloud):
    monkey = cloud.monkey
    cloud.use(idle_timeout=0, fetch_limit="1M")
    small = monkey.submit(f"echo before; {WAIT}; echo loss: 0.25; echo 42 > o.txt")
    large = monkey.submit(f"{WAIT}; seq 500000 | tee large.txt; echo note > note.txt")
    (name,) = {monkey.until_state(job, "running")["instance"] for job in (small, large)}
    price = cloud.view()["price"]
    monkey.kill_core()
    cloud.release(name)
    until(lambda: not cloud.is_on(name), "the machine to end itself")

    info = monkey.until_state(small, "succeeded")
    assert (len(info["attempts"]), info["metrics"]) == (1, {"loss": 0.25})
    assert (monkey.log(small), files_in(monkey.output(small))) == ("before\nloss: 0.25\n", {"o.txt": "42\n"})
    assert monkey.until_state(large, "succeeded")["output_instance"] == name
    at_home = {blob.read_bytes()[:5] for blob in monkey.home.glob("site/store/blobs/*/*")}
    assert b"note\n" in at_home and b"1\n2\n3" not in at_home
    cloud.until_none_left()
    both = [monkey.info(job) for job in (small, large)]
    ended = max(datetime.fromisoformat(each["attempts"][0]["ended_at"]) for each in both)
    held = (ended - datetime.fromisoformat(both[0]["created_at"])).total_seconds()
    assert 0 < sum(each["cost"] for each in both) <= price * held / 3600  # nothing for the time after their end
    assert {key.split("/")[4] for key in cloud.published()} == {f"{large}.1"}
    numbers = "".join(f"{number}\n" for number in range(1, 500001))
    assert monkey.log(large) == numbers
    assert files_in(monkey.output(large, "--include", "note.txt")) == {"note.txt": "note\n"}
    assert files_in(monkey.output(large))["large.txt"] == numbers

    assert large in monkey("provider", "remove", cloud.kind, status=2).stderr
    monkey("rm", large)
    monkey("gc")
    assert cloud.published() == []


@on_both(in_ci="gcp")
def test_a_notice_stops_the_job_and_it_resumes_in_another_zone(cloud):
    monkey = cloud.monkey
    job = monkey.submit("--persist", "saved", SAVES_AT_THE_END)
    monkey.until_logged(job, "up 1")
    cloud.preempt(first := cloud.made()[0], notice=60)
    monkey.until_logged(job, "up 2")
    cloud.release(second := monkey.info(job)["instance"])
    info = monkey.until_state(job, "succeeded")
    assert (info["attempts"][0]["outcome"], info["attempts"][0]["reason"]) == (
        "interrupted",
        f"{first} was preempted",
    )
    assert files_in(monkey.output(job))["saved/steps"] == "1\nbye\n2\n"
    assert cloud.zone_of(first) != cloud.zone_of(second)
    until(lambda: cloud.alive() == [second], "the first machine to go")


@on_both()
def test_a_machine_that_dies_with_the_core_off_leaves_its_last_checkpoint_in_the_bucket(cloud):
    monkey = cloud.monkey
    save = "echo $step > saved/step; echo saving; python3 -c 'import monkey; monkey.checkpoint()'; sleep 1"
    job = monkey.submit(
        "--persist", "saved", f"cat saved/step 2>&- && exit; {WAIT}; for step in 1 2 3; do {save}; done; sleep 600"
    )
    name = monkey.until_state(job, "running")["instance"]
    monkey.kill_core()
    cloud.release(name)
    log = f"{job}.1/logs/1.0.log.0"
    saved = len("saving\n" * 3)
    until(lambda: any(key.endswith(log) and size == saved for key, size in cloud.objects().items()), "the log")
    cloud.preempt(name, notice=0)
    assert [outcome for _, outcome in story_of(monkey.until_state(job, "succeeded"))] == ["interrupted", "succeeded"]
    assert monkey.log(job).split()[-1] in ("2", "3")  # the third's status may have been on its way


@on_both()
def test_a_silent_machine_is_given_up_and_deleted_after_lost_after(cloud):
    monkey = cloud.monkey
    cloud.use(lost_after="10s")
    job, name = start_traveller(monkey)
    cloud.host(name).cut()
    assert monkey.until_reason(job, "unreachable")["state"] == "running"
    monkey.until_logged(job, "attempt 2")
    assert "was lost" in monkey.info(job)["attempts"][0]["reason"]
    assert name not in cloud.alive()


@pytest.mark.soak
@pytest.mark.timeout(900)
def test_mnist_is_preempted_on_aws_and_finishes_on_gcp_with_the_same_weights(sky):
    aws, gcp, monkey = sky["aws"], sky["gcp"], sky["aws"].monkey
    monkey.set_providers(aws.provider(), gcp.provider())
    copy_example(monkey, at_first="signal.signal(signal.SIGTERM, lambda *_: sys.exit())")
    job = monkey.submit("-p", "aws,gcp", "python", "held.py", "--epochs", "4")
    monkey.until_logged(job, "epoch: 2", timeout=300)
    aws.fail("create", "capacity", times=None)
    aws.preempt(aws.made()[0])
    info = monkey.until_state(job, "succeeded", timeout=300)
    assert story_of(info) == [("aws", "interrupted"), ("gcp", "succeeded")]
    assert "after epoch 2\nepoch: 3" in monkey.log(job)
    undisturbed = monkey.run("-p", "gcp", "python", "mnist.py", "--epochs", "4")
    assert weights(monkey.output(job)) == weights(monkey.output(undisturbed))
    assert (aws.alive(), len(gcp.made())) == ([], 1)


@pytest.mark.soak
def test_a_job_waits_quietly_while_the_bucket_is_missing_and_runs_once_it_is_repaired(sky):
    aws, monkey = sky["aws"], sky["aws"].monkey
    aws.use()
    monkey.run("true")
    (bucket,) = aws.buckets()
    for key in aws.objects():
        aws.s3("delete_object", Bucket=bucket, Key=key)
    aws.s3("delete_bucket", Bucket=bucket)
    monkey.write("new.txt", "new")
    job = monkey.submit("cat", "new.txt")
    assert monkey.until_reason(job, "which repairs it")["state"] == "queued"
    monkey("provider", "add", "aws", "--yes")
    monkey.until_state(job, "succeeded")
    # It is tried again each time that the refusal has cooled, and not in a loop.
    (logs,) = (monkey.home / "site/logs").glob(f"{job}.*")
    assert 2 <= int(logs.suffix[1:]) < 10
