"""Jobs in Docker and in rootless Podman, on lab hosts."""

import json

import psutil
import pytest

from tests.harness import Monkey, kill
from tests.lab import IMAGE, SshLab, require

pytestmark = pytest.mark.xdist_group("containers")

HOSTS = {"docker": "h1", "podman": "h2"}
TRAINER = """
    import os, signal, sys, time, monkey
    def leave(*_):
        time.sleep(0.3)
        open("out/state", "w").write("saved")
        sys.exit(0)
    attempt = os.environ["MONKEY_ATTEMPT"]
    if attempt == "1":
        open("out/state", "w").write("named")
        assert monkey.checkpoint()
        open("out/state", "w").write("half")
    else:
        print("restored", open("out/state").read())
    signal.signal(signal.SIGTERM, leave)
    print("idle", attempt)
    time.sleep(0 if attempt == "3" else 600)
"""
# Neither engine has a GPU to give, so this notes the options and runs the container without them.
WITHOUT_GPUS = """#!/usr/bin/python3
import os, re, sys
def drop(match):
    print(*match[0].split("\\0"), flush=True)
    return ""
line = re.sub(r"--gpus\\0[^\\0]*\\0|--device=[^\\0]*\\0", drop, "\\0".join(sys.argv))
os.execv("/usr/local/bin/" + os.path.basename(sys.argv[0]), line.split("\\0"))
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    require("containers")
    with SshLab(hosts=2) as lab, Monkey(tmp_path_factory.mktemp("containers"), lab) as monkey:
        lab.hosts["h1"].start_docker()
        storage = "mkdir -p .config/containers && cat > .config/containers/storage.conf"
        lab.hosts["h2"].run(storage, input='[storage]\ndriver = "overlay"\n')  # the default copies whole images
        lab.hosts["h2"].install_podman()
        lab.hosts["h2"].run("podman system migrate")  # ends its pause process, so that the first job starts one
        for host in lab.hosts.values():
            host.set_gpus(["NVIDIA A100", "NVIDIA A100"])
        monkey.set_providers(
            *(
                {"name": name, "type": "ssh", "hosts": [host], "ssh_config": lab.ssh_config}
                for name, host in HOSTS.items()
            )
        )
        yield monkey


@pytest.fixture(params=HOSTS)
def monkey(shared, tmp_path, request):
    """One lab and core for all, and a project for each."""
    shared.project = tmp_path / "project"
    shared.engine, shared.host = request.param, shared.lab.hosts[HOSTS[request.param]]
    configure(shared)
    return shared


def configure(monkey, settings=None, **run):
    run = {"env_type": "docker", "image": IMAGE, **run}
    monkey.write("job.yml", json.dumps({"run": run, "providers": [monkey.engine], **(settings or {})}))


def containers(monkey):
    return monkey.host.run(f"{monkey.engine} ps --all --quiet").stdout.split()


def command_lines(monkey):
    return monkey.host.run("ps -ww -eo args", root=True).stdout


def test_a_job_sees_its_inputs_and_leaves_files_that_are_the_users(monkey):
    monkey.host.run("mkdir -p 'big data'")
    monkey.write("data/set", "data\n")
    monkey.write("sub/code", "code\n")
    data = ["data", {"path": "big", "type": "mount", "source": "~/big data"}]
    configure(monkey, {"data": data}, env={"WORD": "a $b"})
    line = 'test ! -e /bin/bash && cat code ../data/set && echo "$WORD" > made && touch ../big/made; exit 7'
    job = monkey.run(line, cwd="sub", state="failed")
    assert (monkey.info(job)["exit_code"], monkey.log(job)) == (7, "code\ndata\n")
    assert (monkey.output(job) / "sub/made").read_text() == "a $b\n"
    assert (monkey.host.home / "big data/made").stat().st_uid == monkey.host.uid
    assert ("catatonit -P" in command_lines(monkey)) == (monkey.engine == "podman")


def test_a_dockerfile_and_setup_are_built_again_only_for_what_they_copy(monkey):
    monkey.write("Dockerfile", f"FROM {IMAGE}\nCOPY wanted /\n")
    configure(monkey, image=None, setup=["cat /wanted /wanted > /twice"])
    for wanted, code, builds in [("a", "1", True), ("a", "2", False), ("b", "2", True)]:
        monkey.write("wanted", wanted)
        monkey.write("code", code)
        job = monkey.run("cat", "/twice", "code")
        assert monkey.log(job) == wanted * 2 + code
        assert ("building" in monkey("logs", job).stderr) == builds


def test_a_failed_build_or_pull_is_told_in_the_engines_words(monkey):
    monkey.write("Dockerfile", f"FROM {IMAGE}\nRUN echo it broke && exit 3\n")
    configure(monkey, image=None)
    assert "it broke" in monkey.info(monkey.run("true", state="failed"))["reason"]
    configure(monkey, image="localhost/Not-A-Name")
    assert "lowercase" in monkey.info(monkey.run("true", state="failed"))["reason"]
    assert not containers(monkey)


def test_a_secret_is_on_no_command_line_and_cancel_removes_the_container(monkey):
    job = monkey.submit("--secret", "TOKEN", "echo has $TOKEN; sleep 600", env={"TOKEN": "canary-value"})
    monkey.until_logged(job, "has canary-value")
    lines = command_lines(monkey)
    assert "sleep 600" in lines
    assert "canary-value" not in lines
    monkey("cancel", job)
    monkey.until_state(job, "cancelled")
    assert not containers(monkey)
    assert "sleep 600" not in command_lines(monkey)


def test_a_killed_runners_container_is_removed_before_the_job_runs_again(monkey):
    job = monkey.submit("echo attempt $MONKEY_ATTEMPT; test $MONKEY_ATTEMPT = 2 || sleep 600")
    monkey.until_logged(job, "attempt 1")
    own = [psutil.Process(each.pid) for each in monkey.host.processes()]
    kill(next(each for each in own if each.cmdline()[1:3] == ["run", "--rm"]).ppid())
    monkey.until_state(job, "succeeded")
    assert not containers(monkey)


@pytest.mark.parametrize("command", [("python", "train.py"), ("python train.py; echo done",)], ids=["argv", "line"])
def test_checkpoints_and_preemption(monkey, command):
    monkey.write("train.py", TRAINER)
    configure(monkey, {"persist": ["out"]})
    job = monkey.submit(*command)
    for attempt, how in [(1, ["--hard"]), (2, [])]:
        monkey.until_logged(job, f"idle {attempt}")
        monkey("preempt", job, *how)
    monkey.until_state(job, "succeeded")
    assert [line for line in monkey.log(job).splitlines() if "restored" in line] == ["restored named", "restored saved"]


def test_gpus_are_asked_of_the_engine(monkey):
    monkey.host.run(f"mkdir -p spy && cat > spy/{monkey.engine} && chmod +x spy/*", input=WITHOUT_GPUS)
    configure(monkey, before=["export PATH=~/spy:$PATH"])
    asked = {
        "docker": f'--gpus "device={",".join(monkey.host.gpus.uuids)}"',
        "podman": "--device=nvidia.com/gpu=0 --device=nvidia.com/gpu=1",
    }
    show = "echo ${NVIDIA_VISIBLE_DEVICES-unset} ${CUDA_VISIBLE_DEVICES-unset}"
    assert monkey.log(monkey.run("--gpus", 2, show)).split() == [*asked[monkey.engine].split(), "unset", "unset"]
    assert monkey.log(monkey.run(show)) == "void unset\n"
