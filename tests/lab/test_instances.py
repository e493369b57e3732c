import pytest

from tests.lab import Lab, require, wait_for
from tests.lab.instances import Fleet

SCRIPT = """#!/bin/sh
echo "ran as $(id -un)"
mkdir -p /var/lib/cloud/scripts/per-boot
printf '#!/bin/sh\\necho again; poweroff' > /var/lib/cloud/scripts/per-boot/a
chmod +x /var/lib/cloud/scripts/per-boot/a
useradd --create-home monkey
reboot
"""


@pytest.fixture
def fleet():
    require("ssh")
    with Lab() as lab:
        fleet = Fleet(lab.box)
        yield fleet
        fleet.reset()


def test_an_instance_boots_reboots_powers_off_and_leaves_its_address_to_another(fleet):
    heard = []
    first = fleet.launch("vm", SCRIPT, on_off=lambda: heard.append("off"))
    wait_for(lambda: heard or fleet.errors, "the machine to power off")
    assert (first.machine.boot_log, first.is_on) == ("ran as root\nagain\n", False)
    assert first.machine.home.stat().st_uid == first.machine.uid

    fleet.reuses_addresses = True
    second = fleet.launch("vm", "")
    assert fleet.at(first.address) is second

    def key():
        return fleet.box.run(f"ssh-keyscan -T 1 -t ed25519 {first.address}", check=False).stdout

    wait_for(key, "sshd")
    assert first.machine.path("/etc/ssh/lab_key.pub").read_text().split()[1] not in key()
