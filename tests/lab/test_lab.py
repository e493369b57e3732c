"""The lab is what it claims to be."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.lab import IMAGE, FakeGpus, SshLab, require, wait_for

pytestmark = pytest.mark.xdist_group("lab")
REPO = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def lab():
    require("ssh")
    with SshLab() as lab:
        yield lab


def ssh(lab, host, line, *options, env=None):
    argv = [*lab.prefix, "ssh", "-F", lab.ssh_config, *(options or ["-oBatchMode=yes"]), host, line]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=env)


def test_the_laptop_keeps_the_callers_folder_and_environment(lab, tmp_path):
    code = "import os; print(os.getcwd(), os.environ['WORD'])"
    seen = subprocess.check_output([*lab.prefix, sys.executable, "-c", code], cwd=tmp_path, env={"WORD": "kept"})
    assert seen.decode().split() == [str(tmp_path), "kept"]


def test_a_pid_on_the_laptop_can_be_killed_from_the_test(lab):
    pid = lab.outer_pid(int(lab.run("sleep 600 > /dev/null 2>&1 & echo $!").stdout))
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: pid not in dict(lab.processes()), "it to die")


def test_hosts_are_bare_and_see_none_of_the_tests_files(lab, tmp_path):
    assert ssh(lab, "h2", "echo $(whoami)@$(hostname)").stdout == "labuser@h2\n"
    h1 = lab.hosts["h1"]
    h1.run("touch /tmp/mine /dev/shm/mine mine")
    assert (h1.home / "mine").exists()
    for path in (tmp_path, __file__, lab.ssh_config, "/tmp/mine", "/dev/shm/mine", "/home/labuser/mine"):
        lab.hosts["h2"].run(f"test ! -e {path}", root=True)
    for python in ("python3", lab.python38):
        h1.run(f"{python} -c 'import ssl, venv'")
        for module in ("pip", "ensurepip", "six"):
            assert h1.run(f"{python} -c 'import {module}'", check=False).returncode
    assert not h1.run("which pip pip3 uv micromamba docker podman nvidia-smi", check=False).stdout


def test_there_is_no_route_out(lab):
    for place in (lab, lab.hosts["h1"]):
        routes = place.run("ip -4 route; ip -6 route").stdout.splitlines()
        assert all(route.startswith(("10.79.0.0/24", "10.80.", "fe80::/64")) for route in routes)


def test_jumped_is_reached_only_through_h1(lab):
    assert ssh(lab, "jumped", "echo $(whoami)@$(hostname)").stdout == "visitor@jumped\n"
    assert ssh(lab, "jumped", "true", "-oBatchMode=yes", "-oProxyJump=none").returncode == 255


def test_a_cut_host_is_silent_and_runs_on(lab):
    host = lab.hosts["h2"]
    host.cut()
    assert "timed out" in ssh(lab, "h2", "true", "-oConnectTimeout=1").stderr
    host.run("true")
    host.mend()
    assert ssh(lab, "h2", "true").returncode == 0


def test_a_killed_host_keeps_only_its_disk(lab):
    host = lab.hosts["h3"]
    boot_id = host.run("touch kept /tmp/lost; cat /proc/sys/kernel/random/boot_id").stdout
    ssh(lab, "h3", "setsid --fork sleep 600 > /dev/null 2>&1")
    wait_for(lambda: [process.command for process in host.processes()] == ["sleep 600"], "only the sleeper")
    [sleeper] = host.processes()
    host.kill()
    assert not psutil.pid_exists(sleeper.pid)
    assert "timed out" in ssh(lab, "h3", "true", "-oConnectTimeout=1").stderr
    host.boot()
    again = ssh(lab, "h3", "test -e kept && test ! -e /tmp/lost && cat /proc/sys/kernel/random/boot_id")
    assert again.returncode == 0
    assert again.stdout != boot_id


def test_awkward_logins(tmp_path):
    require("ssh")
    askpass = tmp_path / "askpass"
    askpass.write_text("#!/bin/sh\necho sesame\n")
    askpass.chmod(0o755)
    with SshLab(hosts=2, shared_home=True) as lab:
        host = lab.hosts["h1"]
        host.make_noisy()
        lab.hosts["h2"].run("test -e .cshrc")
        for shell in ("/bin/bash", "/usr/bin/tcsh", "/usr/bin/fish"):
            host.set_shell(shell)
            login = ssh(lab, "h1", "echo $SHELL")
            assert login.stdout == f"Welcome to the lab\nno newline{shell}\n"
            assert login.stderr == "Authorised users only.\nquota nearly used\n"
        host.refuse_logins()
        assert "Permission denied" in ssh(lab, "h1", "true").stderr
        host.require_password("sesame")
        assert "Permission denied" in ssh(lab, "h1", "true").stderr
        env = os.environ | {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
        assert ssh(lab, "h1", "true", "-oBatchMode=no", env=env).returncode == 0
        host.allow_logins()
        assert ssh(lab, "h1", "true").returncode == 0


def test_fake_gpus_need_no_lab(tmp_path):
    def query(option):
        return subprocess.check_output([tmp_path / "nvidia-smi", option, "--format=csv,noheader,nounits"], text=True)

    gpus = FakeGpus(tmp_path, ["Tesla T4", "NVIDIA A100-SXM4-40GB"])
    gpus.hold(1, pid=77)
    assert query("--query-gpu=memory.total,index") == "15360, 0\n40960, 1\n"
    assert query("--query-compute-apps=pid,gpu_uuid") == f"77, {gpus.uuids[1]}\n"
    gpus.free(1)
    assert query("--query-compute-apps=pid") == ""


def test_a_host_has_the_gpus_it_is_given(lab):
    lab.hosts["h2"].set_gpus(["Tesla T4"])
    assert ssh(lab, "h2", "nvidia-smi --query-gpu=name --format=csv,noheader").stdout == "Tesla T4\n"


def test_published_files_are_served_and_counted(lab):
    url = lab.publish("data.txt", b"rows")
    fetch = f"from urllib.request import urlopen; print(urlopen('{url}').read())"
    assert lab.hosts["h1"].run("python3", input=fetch).stdout == "b'rows'\n"
    assert lab.requests("data.txt") == 1


@pytest.mark.soak
@pytest.mark.parametrize(("python", "version"), [("python3", "3.11"), (SshLab.python38, "3.8")])
def test_pip_and_uv_install_from_the_index(lab, python, version):
    host = lab.hosts["h2"]
    folder = host.home / version
    download = ["pip", "download", "-q", "--only-binary=:all:", f"--python-version={version}", "-d", folder, "pip"]
    subprocess.run([*lab.prefix, sys.executable, "-m", *download], env=os.environ | lab.env, check=True)
    host.run(
        f"{python} -m venv --without-pip env{version} && . env{version}/bin/activate"
        f" && python $(ls {version}/*.whl)/pip install uv six && uv pip install hatchling editables"
        " && python -c 'import six, hatchling.build'"
    )


@pytest.mark.soak
def test_conda_solves_and_installs_from_the_channel(lab):
    host = lab.hosts["h2"]
    host.install_conda()
    (host.home / "environment.yml").write_text("channels: [conda-forge]\ndependencies: [python=3.11, six]\n")
    host.run("micromamba create -y -p ./conda -f environment.yml && conda/bin/python -c 'import six'")


@pytest.mark.soak
@pytest.mark.parametrize(("engine", "as_user"), [("docker", "--user $(id -u)"), ("podman", "--userns keep-id")])
def test_the_user_builds_and_runs_containers(lab, engine, as_user):
    require("containers")
    host = lab.hosts["h3" if engine == "docker" else "h2"]
    host.start_docker() if engine == "docker" else host.install_podman()
    url = lab.publish(engine, b"fetched")
    dockerfile = f"FROM {IMAGE}\nRUN wget -O /built {url}\n"
    host.run(f"mkdir {engine} && cat > {engine}/Dockerfile && {engine} build -t built {engine}", input=dockerfile)
    host.boot()
    line = f"python -c 'import ssl' && cp /built /out && wget -O /out/again {url}"
    run = ssh(lab, host.name, f'{engine} run --rm --network=host {as_user} -v ~/{engine}:/out built sh -c "{line}"')
    assert run.returncode == 0, run.stderr
    assert (host.home / engine / "built").stat().st_uid == host.uid


@pytest.mark.parametrize("killed", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_nothing_is_left(killed):
    require("containers")
    code = f"""
from tests.lab import SshLab
with SshLab(hosts=1) as lab:
    lab.hosts["h1"].start_docker()
    lab.hosts["h1"].run("docker run --detach {IMAGE} sleep 600")
    print(lab.box.folder, flush=True)
    input()
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], cwd=REPO, stdin=pipe, stdout=pipe, text=True) as owner:
        folder = Path(owner.stdout.readline().strip())
        paths = [folder, *map(Path, (folder / "cgroups").read_text().splitlines())]
        processes = psutil.Process(owner.pid).children(recursive=True)
        owner.kill() if killed else owner.communicate("\n")

    def gone():
        return not any(map(Path.exists, paths)) and not any(map(is_alive, processes))

    wait_for(gone, "the box to go", timeout=60 if killed else 0)
    assert folder.name not in Path("/proc/self/mountinfo").read_text()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
