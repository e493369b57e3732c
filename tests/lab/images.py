"""Apptainer for a machine, Podman for the laptop, and an image registry."""

import platform

from tests.lab.base import Lab
from tests.lab.machine import Machine
from tests.lab.paths import CACHE
from tests.lab.process import run

PLATFORM = "linux/arm64" if platform.machine() == "aarch64" else "linux/amd64"
_CONFIG = """\
version: 0.1
storage: {filesystem: {rootdirectory: /var/lib/registry}}
http: {addr: ":5000", tls: {certificate: /etc/registry.crt, key: /etc/registry.key}}
"""
_STORAGE = '[storage]\ndriver = "overlay"\ngraphroot = "/var/lib/containers/storage"\nrunroot = "/run/containers"\n'
_PROGRAMS = {
    "apptainer": 'PATH=$PATH:/opt/apptainer/bin exec /opt/apptainer/bin/apptainer "$@"',
    # Compressing would be nine tenths of each build.
    "mksquashfs": 'exec /opt/apptainer/bin/mksquashfs "$@" -noD -noF',
}


def install_apptainer(machine: Machine) -> None:
    """Without setuid, as it is installed by default, so it mounts images with FUSE."""
    run(["cp", "--archive", "--link", CACHE / "apptainer", machine.root / "opt"])
    for name, line in _PROGRAMS.items():
        machine.write(f"/usr/local/bin/{name}", f"#!/bin/sh\n{line}\n")
        machine.path(f"/usr/local/bin/{name}").chmod(0o755)
    machine.add_service(lambda: machine.run("mknod -m 666 /dev/fuse c 10 229", root=True))


def install_laptop_podman(lab: Lab) -> None:
    """With storage of its own, the image loaded, and no need of cgroups."""
    folder = lab.box.folder / "containers"
    lab.run(f"mkdir {folder} && mount --mkdir --bind {folder} /var/lib/containers")
    lab.box.write("/etc/containers/storage.conf", _STORAGE)
    lab.box.write("/etc/containers/containers.conf", '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n')
    lab.env["BUILDAH_ISOLATION"] = "chroot"
    lab.run(f"podman load --input {CACHE}/images/python.tar")


def docker_address(machine: Machine) -> str:
    """How the test itself reaches that machine's Docker."""
    return f"unix:///proc/{machine._on.pid}/root/run/docker.sock"


class Registry:
    """A real registry at `address`, with a certificate that the laptop and the box's machines so far all trust.

    The one at `locked_address` wants a password, and accepts none.
    """

    def __init__(self, lab: Lab) -> None:
        self.machine = machine = Machine(lab.box, "registry")
        self.address = f"{machine.address}:5000"
        self.locked_address = f"{machine.address}:5443"
        key, certificate = machine.path("/etc/registry.key"), machine.path("/etc/registry.crt")
        request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        names = ["-subj", "/CN=registry", "-addext", f"subjectAltName=IP:{machine.address}"]
        run([*request, *names, "-keyout", key, "-out", certificate])
        for place in (lab.box, *lab.box.machines):
            place.write("/etc/ssl/certs/registry.pem", certificate.read_text())
        machine.write("/etc/registry.yml", _CONFIG)
        machine.write("/etc/registry.users", "")
        machine.add_service(self._start)
        machine.boot()

    @property
    def log(self) -> str:
        """Has a line for each request, which begins with the client's address."""
        return self.machine.path("/var/log/registry.log").read_text()

    def hide_from(self, machine: Machine) -> None:
        """Until that machine's next boot."""
        machine.run(f"ip route add unreachable {self.machine.address}", root=True)

    def _start(self) -> None:
        self.machine.start_daemon("registry", "docker-registry serve /etc/registry.yml")
        lock = "REGISTRY_AUTH_HTPASSWD_REALM=lab REGISTRY_AUTH_HTPASSWD_PATH=/etc/registry.users"
        self.machine.start_daemon(
            "locked", f"env REGISTRY_HTTP_ADDR=:5443 {lock} docker-registry serve /etc/registry.yml"
        )
        self.machine.wait_for("test $(ss --no-header --listening --tcp | wc -l) = 2")
