"""Jobs in Docker, rootless Podman and Apptainer, on lab hosts."""

import json

import pytest

from tests.e2e.jobs.test_top import WORKS, until_measured
from tests.harness import Monkey, describe, kill
from tests.lab import IMAGE, SshLab, require
from tests.lab.images import Registry, install_apptainer

pytestmark = pytest.mark.xdist_group("containers")

HOSTS = {"docker": "h1", "podman": "h2", "apptainer": "h3"}
TRAINER = """
    import os, signal, sys, time, monkey
    def leave(*_):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second one would be fatal
        time.sleep(0.3)
        import decimal  # the image must still be there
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
    require("images")
    with SshLab(hosts=3) as lab, Monkey(tmp_path_factory.mktemp("containers"), lab) as monkey:
        monkey.registry = Registry(lab)
        monkey.pushed = f"{monkey.registry.address}/python:lab"
        lab.hosts["h1"].start_docker()
        lab.hosts["h1"].run(f"docker tag {IMAGE} {monkey.pushed} && docker push {monkey.pushed}")
        install_apptainer(lab.hosts["h3"])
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


def only(*engines, soak=()):
    slow = [pytest.param(engine, marks=pytest.mark.soak) for engine in soak]
    return pytest.mark.parametrize("monkey", [*engines, *slow], indirect=True)


def configure(monkey, settings=None, **run):
    run = {"env_type": "docker", "image": monkey.pushed, **run}
    monkey.write("job.yml", json.dumps({"run": run, "providers": [monkey.engine], **(settings or {})}))


def containers(monkey):
    if monkey.engine == "apptainer":
        return [each for each in monkey.host.processes() if "apptainer" in each.command.lower()]
    return monkey.host.run(f"{monkey.engine} ps --all --quiet").stdout.split()


def command_lines(monkey):
    return monkey.host.run("ps -ww -eo args", root=True).stdout


def test_a_job_sees_its_inputs_and_leaves_files_that_are_the_users(monkey):
    monkey.host.run("mkdir -p 'big data'")
    monkey.write("data/set", "data\n")
    monkey.write("sub/code", "code\n")
    data = ["data", {"path": "big", "type": "mount", "source": "~/big data"}]
    configure(monkey, {"data": data}, env={"WORD": "a $b", "PATH": "/only/inside:/usr/bin", "HOME": "/inside"})
    line = 'test ! -e /bin/bash && cat code ../data/set && echo "$WORD $PATH $HOME" > made && touch ../big/made; exit 7'
    job = monkey.run(line, cwd="sub", state="failed")
    assert (monkey.info(job)["exit_code"], monkey.log(job)) == (7, "code\ndata\n")
    assert (monkey.output(job) / "sub/made").read_text() == "a $b /only/inside:/usr/bin /inside\n"
    assert (monkey.host.home / "big data/made").stat().st_uid == monkey.host.uid
    assert ("catatonit -P" in command_lines(monkey)) == (monkey.engine == "podman")


@only("docker", soak=["podman"])
def test_a_dockerfile_and_setup_are_built_again_only_for_what_they_copy(monkey):
    monkey.write("Dockerfile", f"FROM {IMAGE}\nCOPY wanted /\n")
    configure(monkey, image=None, setup=["cat /wanted /wanted > /twice"])
    for wanted, code, builds in [("a", "1", True), ("a", "2", False), ("b", "2", True)]:
        monkey.write("wanted", wanted)
        monkey.write("code", code)
        job = monkey.run("cat", "/twice", "code")
        assert monkey.log(job) == wanted * 2 + code
        assert ("building" in monkey("logs", job).stderr) == builds


@only("docker", soak=["podman", "apptainer"])
def test_setup_installs_a_folder_beside_the_project_and_the_job_imports_its_own_copy(monkey):
    # The image has no pip, so this stands in for an editable install.
    site = "$(python3 -c 'import site; print(site.getsitepackages()[0])')"
    pip = f'pip() {{ test -d "$3" && mkdir -p {site} && realpath "$3" > {site}/common.pth; }}'
    configure(monkey, setup=[pip, "pip install -e ../common"])
    for word in ("first", "edited"):
        monkey.write("../common/mine.py", f"print({word!r})")
        job = monkey.run("python3", "-c", "import mine")
        assert monkey.log(job) == f"{word}\n"
        assert ("building" in monkey("logs", job).stderr) == (word == "first")


@only("docker", soak=["podman"])
def test_a_failed_build_or_pull_is_told_in_the_engines_words(monkey):
    monkey.write("Dockerfile", f"FROM {IMAGE}\nRUN echo it broke && exit 3\n")
    configure(monkey, image=None)
    assert "it broke" in monkey.info(monkey.run("true", state="failed"))["reason"]
    configure(monkey, image="localhost/Not-A-Name")
    assert "lowercase" in monkey.info(monkey.run("true", state="failed"))["reason"]
    assert not containers(monkey)


def test_a_secret_is_on_no_command_line_and_cancel_removes_the_container(monkey):
    job = monkey.submit("--secret", "TOKEN", "echo has ${#TOKEN}; sleep 600", env={"TOKEN": "canary-value"})
    monkey.until_logged(job, "has 12")
    lines = command_lines(monkey)
    assert "sleep 600" in lines
    assert "canary-value" not in lines
    monkey("cancel", job)
    monkey.until_state(job, "cancelled")
    assert not containers(monkey)
    assert "sleep 600" not in command_lines(monkey)


@only("docker", "apptainer", soak=["podman"])
def test_a_killed_runners_container_is_removed_before_the_job_runs_again(monkey):
    job = monkey.submit("echo attempt $MONKEY_ATTEMPT; test $MONKEY_ATTEMPT = 2 || sleep 600")
    monkey.until_logged(job, "attempt 1")
    own = describe(monkey.host.processes(), "cmdline", "name", "ppid")
    kill(next(each["ppid"] for each in own if each["cmdline"][1:3] == ["run", "--rm"] or each["name"] == "starter"))
    monkey.until_state(job, "succeeded")
    assert not containers(monkey)


@pytest.mark.parametrize(
    "command",  # a shell between the engine and the program is the harder case
    [pytest.param(("python", "train.py"), marks=pytest.mark.soak), ("python train.py; echo done",)],
    ids=["argv", "line"],
)
def test_checkpoints_and_preemption(monkey, command):
    monkey.write("train.py", TRAINER)
    configure(monkey, {"persist": ["out"]})
    job = monkey.submit(*command)
    for attempt, how in [(1, ["--hard"]), (2, [])]:
        monkey.until_logged(job, f"idle {attempt}")
        monkey("preempt", job, *how)
    monkey.until_state(job, "succeeded")
    assert [line for line in monkey.log(job).splitlines() if "restored" in line] == ["restored named", "restored saved"]


@only("docker", "podman")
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


@only("docker")
def test_a_rerun_uses_the_recorded_image_when_its_tag_has_moved(monkey):
    def tag(word):
        monkey.host.run("docker build --quiet --tag localhost/moving -", input=f"FROM {IMAGE}\nENV WORD={word}\n")

    def rerun(*options):
        return monkey.until_state(monkey("rerun", first, *options).stdout.strip(), "succeeded")["id"]

    tag("old")
    configure(monkey, image="localhost/moving")
    first = monkey.run("echo $WORD")
    tag("new")
    pinned, today = rerun(), rerun("--unpinned")
    assert [monkey.log(job) for job in (first, pinned, today)] == ["old\n", "old\n", "new\n"]
    assert list(monkey.json("diff", pinned, today)["runtime"]) == ["image"]


@only("apptainer")
def test_apptainer_passes_words_and_variables_as_they_are(monkey):
    odd = ["$(id) `id`", "a,b:c", "two\nlines", 'it\'s "so" \\', ""]
    configure(monkey, env={f"V{n}": text for n, text in enumerate(odd)}, before=["export OF_THE_HOST=1"])
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    words, variables = json.loads(monkey.log(monkey.run("python", "-c", show, *odd)))
    assert words == [variables[f"V{n}"] for n in range(len(odd))] == odd
    assert variables["HOME"].startswith("/home/labuser/.monkey-site/")
    assert "OF_THE_HOST" not in variables
    assert variables["CUDA_VISIBLE_DEVICES"] == ""

    spy = '#!/bin/sh\necho "$@" | grep -ow -- --nv; exec /usr/local/bin/apptainer "$@"\n'
    monkey.host.run("mkdir -p spy && cat > spy/apptainer && chmod +x spy/*", input=spy)
    configure(monkey, before=["export PATH=~/spy:$PATH"])
    assert monkey.log(monkey.run("--gpus", 2, "echo $CUDA_VISIBLE_DEVICES")) == "--nv\n0,1\n"


@only("apptainer")
def test_apptainer_pulls_once_and_builds_setup_in_once(monkey):
    monkey.run("true")
    asked = monkey.registry.log.count(monkey.host.address)
    setup = ["cat wanted wanted > /twice", "cat >> /twice <<END\n%post {{ x }} $WORD\nEND"]
    configure(monkey, image=f"docker://{monkey.pushed}", setup=setup, env={"WORD": "word"})
    for wanted, code, builds in [("a", "1", True), ("a", "2", False), ("b", "2", True)]:
        monkey.write("wanted", wanted)
        monkey.write("code", code)
        job = monkey.run("cat", "/twice", "code")
        assert monkey.log(job) == wanted * 2 + "%post {{ x }} word\n" + code
        assert ("building" in monkey("logs", job).stderr) == builds
    assert monkey.registry.log.count(monkey.host.address) == asked > 0


@only("apptainer")
def test_apptainer_runs_a_sif_file_where_it_lies_and_explains_what_it_cannot_run(monkey):
    monkey.run("true")
    monkey.host.run("ln -f $(find .monkey-site -name image.sif | head -1) 'my image.sif'")
    configure(monkey, image="~/my image.sif")
    assert monkey.log(monkey.run("echo $APPTAINER_CONTAINER")) == "/home/labuser/my image.sif\n"
    monkey.write("Dockerfile", f"FROM {IMAGE}\n")
    for run, words in [
        ({"image": "/no/such.sif"}, "has no image at /no/such.sif"),
        ({"image": f"{monkey.registry.address}/absent"}, "manifest unknown"),
        ({"setup": ["echo it broke", "false", "true"]}, "it broke"),
        ({"image": None}, "cannot build Dockerfile"),
    ]:
        configure(monkey, **run)
        assert words in monkey.info(monkey.run("true", state="failed"))["reason"]


@only(soak=HOSTS)
def test_top_counts_what_runs_in_the_container(monkey):
    job = monkey.submit(*WORKS)
    until_measured(monkey, job)
    monkey("cancel", job)
    assert 100 << 20 < monkey.until_state(job, "cancelled")["peak_memory"] < 200 << 20
