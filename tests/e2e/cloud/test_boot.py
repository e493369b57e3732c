"""The boot script by itself, on a lab machine."""

import pytest

from monkey.providers.cloud import boot
from monkey.providers.cloud.backend import Offer
from monkey.providers.cloud.instances.store import Entry
from monkey.spec.job.cloud import MachineRequest
from tests.lab import Lab, mirror, require, wait_for
from tests.lab.instances import Guest

KEY = "ssh-ed25519 " + "A" * 68 + " monkey"
NOTICE = "gce", f"{mirror.URL}/100%/$HOME/it's"  # where the lab answers 404

# The real systemd, as PID 1 of a namespace, with no unit of this computer's and no way to change its kernel's settings.
INIT = """\
mount --bind -o ro /proc/sys /proc/sys
mount -o remount,bind,ro /sys
export container=lab SYSTEMD_UNIT_PATH=/etc/systemd/system SYSTEMD_GENERATOR_PATH=/nonexistent
exec /lib/systemd/systemd --system --unit=multi-user.target --log-target=null --default-standard-output=null
"""
UNITS = {
    **{f"{name}.target": "[Unit]\nDefaultDependencies=no\n" for name in ("sysinit", "basic", "shutdown")},
    "multi-user.target": "[Unit]\nWants=first-boot.service\n",
    "first-boot.service": "[Unit]\nConditionPathExists=!/var/lib/monkey\n[Service]\nType=oneshot\n"
    "ExecStart=/root/boot\n",
}


def script(*install, idle_timeout=3600):
    entry = Entry("monkey-0123abcd", MachineRequest(install=install), Offer("t", "z", True, 1, 1, 1), 1, idle_timeout)
    return boot.script(entry, KEY, NOTICE, 1200)


def test_with_everything_to_install_it_fits_what_ec2_takes():
    assert len(script("pip", "conda", "docker", "nvidia-docker", "cuda12.6", "pytorch").encode()) < 16384


@pytest.fixture
def machine():
    require("ssh")
    with Lab() as lab:
        yield Guest(lab.box, "m1", next(lab.box.numbers))


def watchdogs(machine):
    return machine.run("pgrep -f '^[^ ]*python3 -I /var/lib/monkey/watchdog.py'", root=True, check=False).stdout.split()


def test_a_later_boot_with_a_full_disk_keeps_the_watchdog_and_the_login(machine):
    machine.write_program("/root/boot", script())
    machine.boot()
    machine.run("/root/boot > /dev/null 2>&1", root=True)
    machine.boot()
    machine.run("trap '' XFSZ; ulimit -f 0; /var/lib/cloud/scripts/per-boot/monkey.sh > /dev/null 2>&1", root=True)
    wait_for(lambda: watchdogs(machine), "the watchdog")
    assert machine.path("/home/monkey/.ssh/authorized_keys").read_text() == f"{KEY}\n"


@pytest.mark.soak
def test_under_systemd_the_watchdog_comes_back_after_a_kill_and_a_reboot_and_powers_off(machine):
    def start():
        machine.boot()
        machine.start_engine("systemd", "unshare --pid --mount --fork --mount-proc sh -e /root/init")

    if not machine.path("/lib/systemd/systemd").exists():
        pytest.skip("systemd is not installed")
    machine.write("/root/init", INIT)
    machine.write_program("/root/boot", script(idle_timeout=20))
    machine.boot()
    machine.run("rm -r /etc/systemd/system", root=True)
    for name, text in UNITS.items():
        machine.write(f"/etc/systemd/system/{name}", text)
    start()
    machine.wait_for("test -e /var/lib/monkey/booted -a -e /var/lib/monkey/state.json")
    (first,) = watchdogs(machine)
    assert "monkey-watchdog.service" in machine.run(f"cat /proc/{first}/cgroup", root=True).stdout
    machine.run(f"kill -KILL {first}", root=True)
    wait_for(lambda: watchdogs(machine) not in ([], [first]), "another watchdog")

    start()  # this time nothing runs the boot script
    wait_for(lambda: watchdogs(machine), "the watchdog")
    machine.wait_for("grep -x off /var/lib/lab-power")
