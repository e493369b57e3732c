"""Sites that fill up or are purged, and results that have one copy."""

import functools
import http.server
import os
import shutil
import threading
import time

import pytest

from tests.e2e.clusters import slurm_and_monkey
from tests.e2e.hosts import WAIT, lab_and_monkey, provider, until_connected
from tests.harness import files_in, until

SITE = ".monkey-site/*"
CHECKPOINT = "python3 -c 'import monkey; monkey.checkpoint()'"
LARGE = "head -c 3000000 /dev/urandom > model.bin; echo 0.93 > result.txt"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """`strict` is h2, with a `fetch_limit`."""
    with lab_and_monkey(tmp_path_factory.mktemp("storage")) as (lab, monkey):
        strict = provider(lab, name="strict", hosts=["h2"], fetch_limit="1M", cache_limit="2500K")
        monkey.set_providers(provider(lab, hosts=["h1"]), strict)
        until_connected(monkey, "h1", "h2")
        yield lab, monkey


def sized(folder, size):
    """Files come and go as it looks."""
    while True:
        try:
            return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size == size]
        except FileNotFoundError:
            continue


def small_disk(host, size):
    mount = f"mount -t tmpfs -o size={size},uid=2000 tmpfs .monkey-site"
    host.run(f"cd /home/labuser; mkdir .monkey-site; {mount}", root=True)


def purge(folder, pattern):
    """As sites do it: the files go, and the folders stay."""
    doomed = [path for top in folder.glob(pattern) for path in [top, *top.rglob("*")] if path.is_file()]
    assert doomed
    for path in doomed:
        path.unlink()


def test_a_site_keeps_only_copies_and_bounded_caches_and_frees_the_rest(hosts):
    lab, monkey = hosts
    home = lab.hosts["h2"].home
    monkey.write("../old/part", b"o" * 1_000_001)
    monkey.write("../new/part", b"n" * 1_000_002)
    large = monkey.run("-p", "strict", "--data", "d=../old", LARGE)
    delivered = monkey.run("-p", "strict", "--data", "d=../new", "head -c 500000 /dev/urandom > small.bin")
    until(lambda: not sized(home, 500_000) and not sized(home, 1_000_001), "the site to be tidied")
    assert (len(sized(home, 3_000_000)), len(sized(home, 1_000_002))) == (1, 3)  # a blob, and two names of a copy
    assert (monkey.output(delivered) / "small.bin").stat().st_size == 500_000

    assert "only one copy, on h2" in monkey("list", "jobs").stdout and not sized(monkey.home, 3_000_000)
    shown = monkey.json("list", "storage")
    assert next(site for site in shown["sites"] if site["site"] == "h2")["used"]["store"] > 4_000_000
    assert (shown["jobs"][0]["id"], shown["jobs"][0]["outputs"]) == (large, 3_000_005)
    assert large in monkey("list", "storage").stdout

    assert (monkey.output(large) / "model.bin").stat().st_size == 3_000_000
    until(lambda: not sized(home, 3_000_000), "the site's copy to be freed")
    assert monkey.info(large)["output_warning"] is None


def test_small_files_outlive_a_purge_and_a_lost_one_is_named(hosts):
    lab, monkey = hosts
    job = monkey.run("-p", "strict", LARGE)
    monkey("gc")
    purge(lab.hosts["h2"].home, f"{SITE}/store")
    assert files_in(monkey.output(job, "--include", "result.txt", "--to", "../small")) == {"result.txt": "0.93\n"}
    said = monkey("output", job, "--to", "../all", status=1).stderr
    assert "are lost: `model.bin`" in said and "h2" in said and f"monkey rerun {job}" in said
    assert files_in(monkey.project / "../all") == {"result.txt": "0.93\n"}
    assert "outputs are lost" in monkey("list", "jobs").stdout


def test_what_a_purge_takes_is_sent_and_built_again(hosts):
    lab, monkey = hosts
    home = lab.hosts["h1"].home
    monkey.write("purged/job.yml", "data: [d]\nrun: {setup: ['mkdir -p ../tools/bin; echo tool > ../tools/bin/t']}\n")
    monkey.write("purged/d/deep/file", "data\n")
    monkey.write("purged/code", "code\n")
    line = f"python3 -c 'import monkey' && cat code d/deep/file ~/{SITE}/envs/*/tools/bin/t"

    def runs_at_the_first_attempt():
        job = monkey.run(line, cwd="purged")
        assert (monkey.log(job), len(monkey.info(job)["attempts"])) == ("code\ndata\ntool\n", 1)

    runs_at_the_first_attempt()
    assert all(path.stat().st_mtime > time.time() - 86400 for path in home.glob(f"{SITE}/**/*") if path.is_file())
    for what in ("store/blobs", "datasets/*/*/d", "envs/*/tools", "agents"):
        purge(home, f"{SITE}/{what}")
    runs_at_the_first_attempt()
    monkey("core", "stop")
    purge(home, SITE)
    purge(monkey.home, "site/store/blobs")
    runs_at_the_first_attempt()


def test_a_job_outlasts_a_purge_of_its_code_and_ends_though_its_outputs_are_purged(hosts):
    lab, monkey = hosts
    host = lab.hosts["h1"]
    monkey.write("code/to_purge")
    job = monkey.submit(f"echo begun; {WAIT}; echo kept > a; head -c 4321 /dev/urandom > b")
    monkey.until_logged(job, "begun")
    monkey("core", "stop")
    purge(host.home, f"{SITE}/store/trees")
    host.run("touch go")
    until(lambda: any(b'"done": true' in path.read_bytes() for path in host.home.glob(f"{SITE}/launches/*/*.record")))
    for path in sized(host.home, 4321):
        path.unlink(missing_ok=True)
    assert "lost" in monkey.until_state(job, "succeeded")["output_warning"]
    assert "`b`" in monkey("output", job, "--to", "../rest", status=1).stderr
    assert files_in(monkey.project / "../rest") == {"a": "kept\n"}
    host.run("rm go")


def test_a_retry_from_purged_outputs_records_the_loss_and_a_kept_checkpoint_is_named(hosts):
    lab, monkey = hosts
    failed = monkey.submit("-p", "strict", "for i in 1 2 3; do head -c 1000003 /dev/urandom > $i.csv; done; false")
    saves = "head -c 3000000 /dev/urandom > o/last.pt"
    trained = monkey.submit("-p", "strict", "--persist", "o", f"{saves}; {CHECKPOINT}; {WAIT}; rm ~/go; {saves}")
    monkey.until(trained, lambda info: info["checkpoint"], "a checkpoint")
    lab.hosts["h2"].run("touch go")
    monkey.until_state(trained, "succeeded")
    monkey.until_state(failed, "failed")
    until(lambda: not list(lab.hosts["h2"].home.glob(f"{SITE}/launches/*")), "the launches to be released")
    purge(lab.hosts["h2"].home, f"{SITE}/store/blobs")
    monkey("retry", failed)
    info = monkey.until_state(failed, "failed")
    assert "The only copy was on h2" in info["reason"] and "are lost" in info["output_warning"]
    assert f"`monkey output {trained} --checkpoint" in monkey("output", trained, "--to", "../gone", status=1).stderr
    assert "--checkpoint" in monkey.info(trained)["output_warning"]


def test_a_gang_whose_outputs_are_purged_before_they_are_collected_says_so(hosts):
    lab, monkey = hosts
    host = lab.hosts["h1"]
    monkey.write("gang/job.yml", "roles: {worker: {count: 2, resources: {cpus: 0.1}}}\n")
    line = f"echo begun; {WAIT}; echo kept > a; head -c 432$RANK /dev/urandom > b"
    job = monkey.submit("-i", "h1", line, cwd="gang")
    monkey.until_logged(job, "begun")
    monkey("core", "stop")
    host.run("touch go")
    records = f"{SITE}/launches/{job}.*/*.record"
    until(lambda: sum(b'"done": true' in path.read_bytes() for path in host.home.glob(records)) == 2)
    for path in [*sized(host.home, 4320), *sized(host.home, 4321)]:
        path.unlink(missing_ok=True)
    assert "lost" in monkey.until_state(job, "succeeded")["output_warning"]
    assert "`b`, `rank-1/b`" in monkey("output", job, "--to", "../left", status=1).stderr
    assert files_in(monkey.project / "../left") == {"a": "kept\n", "rank-1/a": "kept\n"}
    host.run("rm go")


def test_a_download_that_has_changed_for_a_later_attempt_is_pointed_out(monkey, tmp_path):
    (tmp_path / "d.txt").write_text("first\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/d.txt"
        job = monkey.submit("--data", f"d.txt={url}", "cat d.txt; [ $MONKEY_ATTEMPT != 1 ]")
        monkey.until_state(job, "failed")
        (tmp_path / "d.txt").write_text("second\n")
        until(lambda: monkey("gc", "--caches") and not list(monkey.home.glob("site/downloads/*.json")))
        monkey("retry", job)
        monkey.until_state(job, "succeeded")
        server.shutdown()
    said = monkey("logs", job)
    assert "`d.txt` has changed at its source" in said.stdout + said.stderr


def test_idle_caches_make_way_and_outputs_come_once_the_limit_is_lifted(tmp_path):
    with lab_and_monkey(tmp_path, hosts=1, fetch_limit="1M") as (lab, monkey):
        small_disk(lab.hosts["h1"], "150m")
        for name in "ab":
            os.truncate(monkey.write(f"../{name}/x", name), 45 << 20)
            assert len(monkey.info(monkey.run("--data", f"d=../{name}", "test -s d/x"))["attempts"]) == 1

        monkey.write("job.yml", "run: {setup: ['head -c 60000000 /dev/zero > ../one']}\n")
        monkey.run("true")
        monkey.write("job.yml", "run: {setup: ['head -c 110000000 /dev/zero > ../another']}\n")
        job = monkey.run(LARGE)
        assert monkey.info(job)["output_warning"]
        monkey.set_providers(provider(lab))
        monkey.until(job, lambda info: not info["output_warning"], "a second copy")


@pytest.mark.soak
def test_data_that_can_never_fit_fails_its_job_and_leaves_the_disk_to_the_next(tmp_path):
    with lab_and_monkey(tmp_path, hosts=1) as (lab, monkey):
        small_disk(lab.hosts["h1"], "40m")
        os.truncate(monkey.write("../large/x", "x"), 50 << 20)
        job = monkey.submit("--data", "d=../large", "true")
        assert "h1 has too little disk for it" in monkey.until_state(job, "failed")["reason"]
        monkey.run("head -c 20000000 /dev/zero > model.pt")


@pytest.mark.soak
def test_a_gigabyte_follows_in_the_background_and_then_leaves_the_site(hosts):
    lab, monkey = hosts
    size = 1100 << 20
    job = monkey.run(f"head -c {size} /dev/zero > model.bin; echo 0.93 > result.txt")
    monkey.until(job, lambda info: not info["output_warning"], "a second copy", timeout=300)
    until(lambda: not sized(lab.hosts["h1"].home, size), "the site's copy to be freed")
    assert sized(monkey.home, size)
    shutil.rmtree(monkey.output(job))


@pytest.mark.soak
def test_a_small_disk_takes_job_after_job(tmp_path):
    with lab_and_monkey(tmp_path, hosts=1) as (lab, monkey):
        small_disk(lab.hosts["h1"], "40m")
        for number in range(12):
            monkey.write("d/part", bytes([number]) * 3_000_000)
            monkey.run("--data", "d", "head -c 5000000 /dev/urandom > model.pt")


@pytest.mark.soak
def test_with_node_local_locks_builders_take_turns_and_gc_spares_running_jobs(tmp_path):
    with lab_and_monkey(tmp_path, netfs=3) as (lab, monkey):
        checks = monkey.json("provider", "check", "lab")[0]["checks"]
        assert "flock is local to each node" in next(c["detail"] for c in checks if c["check"] == "file system")
        monkey.write("job.yml", "data: [d]\nrun: {setup: ['hostname >> ~/builders; sleep 3; echo tool > ../tool']}\n")
        monkey.write("d/file", b"d" * (40 << 20))
        line = f"echo begun; {WAIT}; wc -c < d/file; cat ~/{SITE}/envs/*/tool"
        jobs = [monkey.submit("-i", name, line) for name in lab.hosts]
        for job in jobs:
            monkey.until_logged(job, "begun")
        monkey("cancel", jobs[0])
        monkey.until_state(jobs[0], "cancelled")
        assert not any(site["reason"] for site in monkey.json("gc", "--caches")["sites"])
        lab.hosts["h2"].run("touch go")
        monkey.until_state(jobs[1], "succeeded")
        assert monkey.log(jobs[1]).split() == ["begun", str(40 << 20), "tool"]
        assert len((lab.hosts["h1"].home / "builders").read_text().split()) == 1


@pytest.mark.soak
def test_on_a_cluster_a_purge_during_the_wait_in_the_queue_costs_only_a_second_launch(tmp_path):
    with slurm_and_monkey(tmp_path, netfs=3) as (lab, monkey):
        monkey.write("code", "code\n")
        job = monkey.submit("--sbatch", "begin=now+10", "cat code; echo same > out")
        until(lambda: list(lab.home.glob(f"{SITE}/launches/*/order.json")), "the order")
        purge(lab.home, f"{SITE}/store/blobs")
        assert "purged" in monkey.until_state(job, "succeeded", timeout=200)["attempts"][0]["reason"]
        assert monkey.log(job) == "code\n"
        # A node remembers a file that has just been freed, and must store it again all the same.
        for _ in range(4):
            assert (
                files_in(monkey.output(monkey.run("echo same > out; head -c 77777 /dev/zero > z")))["out"] == "same\n"
            )
            until(lambda: not sized(lab.home, 77777), "the site's copy to be freed")


@pytest.mark.soak
def test_on_a_cluster_gc_spares_what_a_job_uses_on_another_node(tmp_path):
    with slurm_and_monkey(tmp_path, netfs=3) as (lab, monkey):
        monkey.write("job.yml", "data: [d]\nrun: {setup: ['echo tool > ../tool']}\n")
        monkey.write("d/file", b"d" * (40 << 20))
        job = monkey.submit(f"echo begun; {WAIT}; wc -c < d/file; cat ~/{SITE}/envs/*/tool")
        monkey.until_logged(job, "begun")
        assert not any(site["reason"] for site in monkey.json("gc", "--caches")["sites"])
        assert "flock may be local to each node" in monkey("provider", "check", status=None).stdout
        (lab.home / "go").touch()
        monkey.until_state(job, "succeeded")
        assert monkey.log(job).split() == ["begun", str(40 << 20), "tool"]
        until(lambda: monkey("gc", "--caches") and not sized(lab.home, 40 << 20), "the idle dataset to be freed")
