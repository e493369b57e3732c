"""The script behind `install`, on a lab machine with the real apt and dpkg. The packages and downloads are made up."""

import gzip
import hashlib
import subprocess

import pytest

from monkey.providers.cloud import install
from tests.lab import Lab, require, wait_for
from tests.lab.machine import Machine

pytestmark = pytest.mark.xdist_group("cloud-install")

SITE = "usr/lib/python3/dist-packages"
RECORDER = '#!/bin/sh\necho "$(basename "$0") $*" >> /var/log/calls\n'
PIP = f'import sys; open("/var/log/calls", "a").write(" ".join(sys.argv[1:])); open("/{SITE}/torch.py", "w")'
MINIFORGE = "mkdir -p $4/bin && echo 'echo conda 1' > $4/bin/conda && chmod +x $4/bin/conda"
PACKAGES = {
    "python3-pip": {f"{SITE}/pip/__init__.py": "", f"{SITE}/pip/__main__.py": PIP},
    "python3-venv": {f"{SITE}/ensurepip.py": ""},
    "docker.io": {
        "usr/bin/docker": RECORDER,
        "DEBIAN/postinst": "#!/bin/sh\nwhile [ -e /run/slow ]; do touch /run/configuring; sleep 0.1; done\n"
        "echo docker:x:2998: >> /etc/group\n",
    },
    "nvidia-container-toolkit": {"usr/bin/nvidia-ctk": RECORDER},
    "cuda-keyring": {"usr/share/keyrings/cuda.gpg": ""},
    "cuda-toolkit-12-6": {"usr/local/cuda-12.6/bin/nvcc": "#!/bin/sh\necho release 12.6\n"},
}
HOLD_THE_LOCK = "import fcntl, signal; f = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(f, fcntl.LOCK_EX)"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    require("ssh")
    with Lab() as lab:
        index = ""
        for name, contents in PACKAGES.items():
            folder = tmp_path_factory.mktemp("deb")
            control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: made up\n"
            for path, text in {"DEBIAN/control": control, **contents}.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text)
                (folder / path).chmod(0o755)
            subprocess.run(["dpkg-deb", "-Znone", "--build", folder, f"{folder}.deb"], check=True, capture_output=True)
            deb = folder.with_suffix(".deb").read_bytes()
            lab.publish(f"apt/{name}.deb", deb)
            index += f"{control}Filename: {name}.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n\n"
        lab.repository = lab.publish("apt/Packages.gz", gzip.compress(index.encode())).rpartition("/")[0]
        lab.publish("apt/miniforge.sh", MINIFORGE.encode())
        yield lab


@pytest.fixture
def machine(lab):
    """Its `curl` notes the address, and fetches from the lab instead."""
    machine = Machine(lab.box, f"m{len(lab.box.machines)}", user="monkey")
    machine.write("/etc/group", machine.path("/etc/group").read_text().replace("docker:", "other:"))
    machine.write("/etc/gshadow", "")
    machine.write("/var/lib/dpkg/status", "")
    machine.write(
        "/usr/local/bin/curl",
        f"""{RECORDER}case $4 in *Miniforge*) file=miniforge.sh ;; *) file=cuda-keyring.deb ;; esac
        python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])' {lab.repository}/$file $3""",
    )
    machine.boot()
    machine.run(
        "chmod +x /usr/local/bin/*; rm -rf /etc/apt/*; mkdir -p /etc/apt/apt.conf.d /etc/apt/sources.list.d "
        "/var/log/apt /var/lib/dpkg/info /var/lib/dpkg/updates /var/lib/apt/lists/partial "
        "/var/cache/apt/archives/partial",
        root=True,
    )
    machine.write("/etc/apt/sources.list", f"deb [trusted=yes] {lab.repository} ./\n")
    machine.write("/etc/apt/apt.conf", 'Dir::Etc::SourceParts "/nonexistent";\n')  # so that it asks only the lab
    yield machine
    machine.kill()


def prepare(machine, names):
    machine.write("/root/install.sh", f"sleep() {{ command sleep 0.05; }}\n{install.script(names)}")


def run(machine, *names):
    prepare(machine, names)
    return machine.run("sh /root/install.sh 2>&1", root=True, check=False)


def start(machine, *names):
    prepare(machine, names)
    machine.start_daemon("install", "sh -c 'sh /root/install.sh; echo status $?'")


@pytest.mark.soak
def test_everything_is_installed_once(machine):
    names = ["conda", "nvidia-docker", "cuda12.6.1", "pytorch"]
    assert (done := run(machine, *names)).returncode == 0, done.stdout
    assert machine.run("sh /usr/local/bin/conda; nvcc; python3 -c 'import torch'").stdout == "conda 1\nrelease 12.6\n"
    assert "docker" in machine.run("groups").stdout
    calls = machine.path("/var/log/calls").read_text()
    for expected in ("repos/debian12/", "nvidia-ctk runtime configure", "whl/cpu torch"):
        assert expected in calls
    again = run(machine, *names)
    assert (again.returncode, again.stdout) == (0, "")
    assert machine.path("/var/log/calls").read_text().count("curl") == calls.count("curl")


def test_with_nothing_asked_for_an_image_with_python_is_left_alone(machine):
    done = run(machine)
    assert (done.returncode, done.stdout) == (0, "")


def test_it_outwaits_the_package_lock(machine):
    holder = f"{HOLD_THE_LOCK}; open('/run/holder', 'w').write(str(__import__('os').getpid())); signal.pause()"
    machine.start_daemon("holder", f'python3 -c "{holder}"')
    machine.wait_for("test -s /run/holder")
    start(machine, "docker")
    log = machine.path("/var/log/install.log")
    wait_for(lambda: log.read_text().count("Unable to acquire the dpkg frontend lock") > 3, "a fourth try", logs=[log])
    machine.run("kill $(cat /run/holder)", root=True)
    machine.wait_for("grep -x 'status 0' /var/log/install.log && command -v docker")


def test_an_install_that_a_reboot_cut_short_is_finished(machine):
    machine.run("touch /run/slow", root=True)
    start(machine, "docker")
    machine.wait_for("test -e /run/configuring && command -v docker")
    machine.boot()
    assert run(machine, "docker").returncode == 0
    assert "install ok installed" in machine.run("dpkg -s docker.io").stdout


def test_the_last_line_says_why_it_failed(machine):
    done = run(machine, "cuda10.2")
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1] == "could not install cuda10.2: E: Unable to locate package cuda-toolkit-10-2"
