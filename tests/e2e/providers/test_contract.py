"""What every provider promises, through the command.

To add a provider, give `PROVIDERS` a context manager that yields its `Place`. Jobs here use only `sh` and `python3`,
and share nothing with the test but the place's folder.
"""

import contextlib
import functools
import json
import subprocess
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from tests.e2e.clouds import clouds_and_monkey
from tests.e2e.clusters import (
    in_volume,
    kube_and_monkey,
    kube_provider,
    outcomes,
    slurm_and_monkey,
    slurm_provider,
    solo_provider,
)
from tests.e2e.hosts import lab_and_monkey, provider
from tests.e2e.plugins import monkey_with_the_example_cloud
from tests.harness import Monkey, files_in, until

CACHE = 60  # seconds: NFS's longest by default


@dataclass
class Place:
    monkey: Monkey
    settings: dict  # its entry in providers.yml
    folder: str  # a folder that jobs can write to, as they see it
    sh: Callable[[str], str]  # runs a line, with no help from Monkey, where `folder` is; returns its output


@contextlib.contextmanager
def local(folder):
    with Monkey(folder) as monkey:
        yield Place(monkey, {"name": "local", "cpus": 4}, str(folder), subprocess.getoutput)


@contextlib.contextmanager
def ssh(folder):
    with lab_and_monkey(folder, hosts=1) as (lab, monkey):
        yield Place(monkey, provider(lab), "/tmp", lambda line: lab.hosts["h1"].run(line, check=False).stdout)


@contextlib.contextmanager
def slurm(folder, **how):
    with slurm_and_monkey(folder, **how) as (lab, monkey):
        yield Place(monkey, slurm_provider(lab), str(lab.shared), lambda line: lab.login.run(line, check=False).stdout)


def slurm_on_netfs(folder):
    return slurm(folder, netfs=CACHE)


@contextlib.contextmanager
def ssh_on_netfs(folder):
    """Two hosts that share a home. The signals go round it, or jobs would not see them in time."""
    with lab_and_monkey(folder, hosts=2, netfs=CACHE) as (lab, monkey):
        for host in lab.hosts.values():
            host.mount_uncached("/mnt")
        yield Place(monkey, provider(lab, cpus=1), "/mnt/labuser", lambda line: host.run(line, check=False).stdout)


def kubernetes_on_netfs(folder):
    return kubernetes(folder, netfs=3)  # the signals are on the volume, and wait for its cache


@contextlib.contextmanager
def kubernetes(folder, **how):
    with kube_and_monkey(folder, **how) as (lab, monkey):
        yield Place(monkey, kube_provider(lab), "/shared", functools.partial(in_volume, lab))


@contextlib.contextmanager
def kubernetes_with_no_volume(folder):
    """The lab's volume is there for the tests' signals alone."""
    with kube_and_monkey(folder) as (lab, monkey):
        yield Place(monkey, solo_provider(lab), "/shared", functools.partial(in_volume, lab))


@contextlib.contextmanager
def _cloud(folder, kind):
    """Its jobs all take the one machine, which stays warm."""
    with clouds_and_monkey(folder) as (clouds, monkey):
        cloud = clouds[kind]
        cloud.use(max_instances=1)
        host = cloud.host(monkey("create", "instance", "--cpus", "2").stdout.strip())
        yield Place(monkey, cloud.provider(max_instances=1), "/tmp", lambda line: host.run(line, check=False).stdout)


def aws(folder):
    return _cloud(folder, "aws")


def gcp(folder):
    return _cloud(folder, "gcp")


@contextlib.contextmanager
def example_cloud(folder):
    """The one in examples/cloud_provider, which Monkey knows only by its entry point."""
    with monkey_with_the_example_cloud(folder) as (monkey, settings):
        yield Place(monkey, settings | {"max_instances": 1}, str(folder), subprocess.getoutput)


PROVIDERS = [
    local,
    ssh,
    pytest.param(example_cloud, marks=pytest.mark.soak),  # test_plugins.py has the quick part
    pytest.param(aws, marks=pytest.mark.soak),
    pytest.param(gcp, marks=pytest.mark.xdist_group("contract-gcp")),
    pytest.param(slurm, marks=pytest.mark.xdist_group("contract-slurm")),
    pytest.param(kubernetes, marks=pytest.mark.xdist_group("contract-kubernetes")),
    pytest.param(kubernetes_with_no_volume, marks=pytest.mark.soak),
    *(
        pytest.param(each, marks=[pytest.mark.soak, pytest.mark.xdist_group(each.__name__)])
        for each in (slurm_on_netfs, ssh_on_netfs, kubernetes_on_netfs)
    ),
]


class Signal:
    """A file that the test and a job both see. `wait` and `send` are lines for the job."""

    def __init__(self, place):
        self._place, self._path = place, f"{place.folder}/{uuid.uuid4().hex}"
        self.wait = f"until [ -e {self._path} ]; do sleep 0.1; done"
        self.send = f"echo sent >> {self._path}"

    def open(self):
        self._place.sh(self.send)

    def count(self):
        return self._place.sh(f"cat {self._path}").count("sent")


@pytest.fixture(scope="module", params=PROVIDERS)
def place(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("contract")) as found:
        yield found


@pytest.fixture
def monkey(place, tmp_path):
    place.monkey.project = tmp_path
    place.monkey.set_providers(place.settings)
    yield place.monkey
    place.monkey.cancel_unfinished()


# 1. It runs what was on disk at submit time, with the same arguments.


def test_arguments_arrive_exactly(monkey):
    words = ["{'k':1}", "a b", "", "$HOME", "$$", "$(X)", "-p", "x", "-f", "two\nlines", "é!\\"]
    monkey.write("echo.py", "import json, sys; print(json.dumps(sys.argv[1:]))")
    assert json.loads(monkey.log(monkey.run("python3", "echo.py", *words))) == words


def test_each_job_runs_the_files_of_its_own_submit(monkey, place):
    monkey.set_providers({**place.settings, "max_jobs": 0})
    monkey.write("job.yml", "data: [{path: data}]")
    jobs = {}
    for version in ("first", "second"):
        monkey.write("sub/t.sh", f"#!/bin/sh\necho {version}; cat ../data/note\n", mode=0o755)
        monkey.write("data/note", f"{version} data")
        jobs[version] = monkey.submit("./t.sh", cwd="sub")
    monkey.write("sub/t.sh", "exit 1")
    monkey.set_providers(place.settings)
    for version, job in jobs.items():
        monkey.until_state(job, "succeeded")
        assert monkey.log(job) == f"{version}\n{version} data"


def test_what_a_job_writes_is_its_output_and_leaves_the_project_alone(monkey):
    monkey.write("changed", "old")
    monkey.write("same", "old")
    line = 'mkdir d; echo "$MONKEY_JOB_ID $A $TOKEN" > d/new; echo new > changed; false | true'
    job = monkey.run("--env", "A=0.10", "--secret", "TOKEN", line, env={"TOKEN": "canary"})
    assert files_in(monkey.project) == {"changed": "old", "same": "old"}
    assert files_in(monkey.output(job)) == {"d/new": f"{job} 0.10 canary\n", "changed": "new\n"}


# 2. An accepted job is never lost. 4. One result counts.


@pytest.mark.soak_on("gcp")  # a warm machine is an SSH host
def test_jobs_run_once_each_though_the_core_is_killed_after_every_submit(monkey, place):
    starts, jobs = Signal(place), []
    for _ in range(2):
        jobs.append(monkey.submit(starts.send))
        monkey.kill_core()
    for job in jobs:
        assert outcomes(monkey.until_state(job, "succeeded")) == ["succeeded"]
    assert starts.count() == len(jobs)


def test_a_cancel_ends_every_process_and_keeps_the_outputs(monkey, place):
    pulse = Signal(place)
    monkey.write("stray.py", f"import os, time\nos.setsid()\nwhile True: os.system({pulse.send!r}); time.sleep(0.02)")
    job = monkey.submit("echo part > o.txt; python3 stray.py & wait")
    until(pulse.count, "the stray process")
    monkey("cancel", job)
    assert outcomes(monkey.until_state(job, "cancelled")) == ["cancelled"]
    last = pulse.count()
    assert files_in(monkey.output(job)) == {"o.txt": "part\n"}
    assert pulse.count() == last


# 3. A running job needs nobody.


@pytest.mark.soak_on("gcp", "slurm", "kubernetes")  # their own tests finish jobs with no core
def test_a_job_finishes_with_no_core_and_its_result_waits(monkey, place):
    starts, gate, ended = Signal(place), Signal(place), Signal(place)
    job = monkey.submit(f"{starts.send}; echo before; {gate.wait}; echo after; echo 42 > o.txt; {ended.send}")
    monkey.until_logged(job, "before")
    monkey.kill_core()
    gate.open()
    until(ended.count, "the job to end by itself")
    assert monkey.core_pid() is None
    assert outcomes(monkey.until_state(job, "succeeded")) == ["succeeded"]
    assert (monkey.log(job), files_in(monkey.output(job))) == ("before\nafter\n", {"o.txt": "42\n"})
    assert starts.count() == 1


# 5. An interrupted job resumes from its last complete checkpoint.


def resumable(gate):
    save = "echo $MONKEY_ATTEMPT >> saved/steps; python3 -c 'import monkey; monkey.checkpoint()'"
    return f"{save}; exec 3> saved/torn; echo saved $MONKEY_ATTEMPT; {gate.wait}"


def test_a_killed_job_resumes_from_what_it_committed(monkey, place):
    gate = Signal(place)
    job = monkey.submit("--persist", "saved", f"ls saved; {resumable(gate)}")
    monkey.until_logged(job, "saved 1")
    monkey("preempt", "--hard", job)
    monkey.until_logged(job, "saved 2")
    gate.open()
    assert outcomes(monkey.until_state(job, "succeeded")) == ["interrupted", "succeeded"]
    assert monkey.log(job) == "saved 1\nsteps\nsaved 2\n"
    assert files_in(monkey.output(job))["saved/steps"] == "1\n2\n"


@pytest.mark.parametrize(
    "verbs",
    [pytest.param(["preempt"], marks=pytest.mark.soak_on("gcp", "slurm", "kubernetes")), ["pause", "resume"]],
    ids="-".join,
)
def test_a_job_that_saves_and_exits_0_on_a_warning_is_resumed(monkey, place, verbs):
    gate = Signal(place)
    job = monkey.submit("--persist", "saved", f"trap 'echo bye >> saved/steps; exit 0' TERM; {resumable(gate)}")
    monkey.until_logged(job, "saved 1")
    for verb in verbs:
        monkey(verb, job)
        if verb == "pause":
            assert "monkey resume" in monkey.until_state(job, "paused")["reason"]
    monkey.until_logged(job, "saved 2")
    gate.open()
    assert outcomes(monkey.until_state(job, "succeeded")) == ["interrupted", "succeeded"]
    assert files_in(monkey.output(job))["saved/steps"] == "1\nbye\n2\n"


# 8. Every wait and every failure has a reason.


@pytest.mark.parametrize(
    ("words", "reason", "attempts"),
    [
        (["--retries", "1", "exit 3"], "status 3", 2),
        pytest.param(["no-such-program", "x"], "not found", 1, marks=pytest.mark.soak_on("gcp", "slurm", "kubernetes")),
        pytest.param(["--timeout", "1s", "sleep", "600"], "timeout of 1s", 1, marks=pytest.mark.soak_on("gcp", "ssh")),
    ],
)
def test_a_failure_says_why(monkey, words, reason, attempts):
    info = monkey.until_state(monkey.submit(*words), "failed")
    assert reason in info["reason"]
    assert outcomes(info) == ["failed"] * attempts


@pytest.mark.soak_on("gcp", "ssh", "kubernetes")  # the core's own queue, which Slurm alone takes part in
def test_a_wait_says_why(monkey, place):
    monkey.set_providers({**place.settings, "max_jobs": 1})
    gate = Signal(place)
    first = monkey.submit(f"{gate.wait}; exit 1")
    second, third = monkey.submit("true"), monkey.submit("--after", first, "true")
    assert monkey.until_reason(second, "max_jobs of 1")["state"] == "queued"
    gate.open()
    monkey.until_state(second, "succeeded")
    assert monkey.until_reason(third, f"{first}, which failed")["state"] == "queued"
