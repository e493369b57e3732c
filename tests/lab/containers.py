"""Docker and Podman for a machine's ordinary user, each with the image loaded."""

import shutil

from tests.lab.machine import Machine
from tests.lab.paths import CACHE

IMAGE = "localhost/python:lab"


def start_docker(machine: Machine) -> None:
    if machine.path("/usr/local/bin/docker").exists():
        return
    subnet = f"10.80.{machine.number}"

    def start() -> None:
        machine.start_engine("dockerd", f"dockerd --bip={subnet}.1/24 --iptables=false --oom-score-adjust=0")
        machine.wait_for("docker version")

    machine.install("/usr/bin/docker")
    machine.run(f"usermod --append --groups docker {machine.user}", root=True)
    # In place of NAT, so that containers reach the mirror.
    machine.box.run(f"ip route add {subnet}.0/24 via {machine.address}")
    machine.add_service(start)
    _load_image(machine, "docker")


def install_podman(machine: Machine) -> None:
    machine.install("/usr/bin/podman")
    for table in ("subuid", "subgid"):
        machine.write(f"/etc/{table}", f"{machine.user}:100000:65536\n")
    machine.write(
        "/etc/containers/containers.conf",
        '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n',  # there is no systemd
    )
    _load_image(machine, "podman")


def _load_image(machine: Machine, engine: str) -> None:
    shutil.copy(CACHE / "images/python.tar", machine.path("/opt"))
    machine.run(f"{engine} load --input /opt/python.tar")
