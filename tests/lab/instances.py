"""The real machines behind a cloud stand-in's instances."""

import contextlib
import itertools
import shlex
import threading
import traceback
from collections.abc import Callable

import psutil

from tests.lab.box import Box
from tests.lab.machine import Machine
from tests.lab.process import LabError, run

LOG = "/var/log/cloud-init-output.log"
_BUTTON = "/var/lib/lab-power"
_PROGRAMS = {
    "poweroff": f"echo off > {_BUTTON}",
    "reboot": f"echo reboot > {_BUTTON}",
    "shutdown": 'case " $* " in *" -r "*) exec reboot ;; *) exec poweroff ;; esac',
}
_SSHD = """\
HostKey /etc/ssh/lab_key
PasswordAuthentication no
KbdInteractiveAuthentication no
KexAlgorithms curve25519-sha256
Subsystem sftp internal-sftp
"""
_PER_BOOT = 'for script in /var/lib/cloud/scripts/per-boot/*; do [ ! -x "$script" ] || "$script"; done'
_LAST_NUMBER = 250


class Guest(Machine):
    """As a cloud's image leaves it: sshd with a new host key, and no login until the boot script makes one.

    `run` and `processes` take it that the script's user is `monkey`.
    """

    uid = 1000

    def __init__(self, box: Box, name: str, number: int) -> None:
        super().__init__(box, name, user="monkey", number=number)
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.path("/etc/ssh/lab_key")])
        self.write("/etc/ssh/sshd_config", _SSHD)
        for program, line in _PROGRAMS.items():
            self.path(f"/usr/sbin/{program}").unlink(missing_ok=True)
            self.write_program(f"/usr/sbin/{program}", f"#!/bin/sh\n{line}\n")
        self.add_service(lambda: self.start_daemon("sshd", "/usr/sbin/sshd -D -e"))

    @property
    def boots(self) -> int:
        return self._boots

    @property
    def boot_log(self) -> str:
        return self.path(LOG).read_text() if self.path(LOG).exists() else ""

    def write_program(self, inside: str, text: str) -> None:
        self.write(inside, text)
        self.path(inside).chmod(0o755)

    def shut_down(self) -> None:
        """As init does it: SIGTERM to all, a short wait, and then the power."""
        if self.is_on:
            everyone = self._namespaces.processes(0) + self.processes()
            signalled = []
            for pid in (each.pid for each in everyone if each.command != "sleep infinity"):
                with contextlib.suppress(psutil.NoSuchProcess):
                    signalled.append(psutil.Process(pid))
                    signalled[-1].terminate()
            psutil.wait_procs(signalled, timeout=1)
        self.kill()

    def _add_user(self) -> None:
        self.write("/etc/shadow", "")
        self.write("/etc/gshadow", "")


class Instance:
    """`address` is known at once, and `machine` once its disk is laid out. It boots in the background."""

    def __init__(self, fleet: "Fleet", name: str, number: int, script: str, every_boot: bool, on_off: Callable) -> None:
        self.name, self.number, self.address = name, number, f"10.79.0.{number}"
        self.machine: Guest | None = None
        self.has_ended = False
        self._fleet, self._script, self._every_boot, self._on_off = fleet, script, every_boot, on_off
        self._ending = threading.Event()
        self._power = threading.RLock()
        self._thread = threading.Thread(target=self._live, daemon=True)
        self._thread.start()

    @property
    def is_on(self) -> bool:
        return bool(self.machine and self.machine.is_on)

    def reboot(self) -> None:
        with self._power:
            if not self._ending.is_set():
                self.machine.shut_down()
                self._boot()

    def end(self, *, gently: bool = False) -> None:
        """Switch off for good, and free the address. The disk stays, for a test to read."""
        self._ending.set()
        with self._power:
            if self.machine:
                self.machine.shut_down() if gently else self.machine.kill()
            self.has_ended = True

    def join(self) -> None:
        self._thread.join()

    def _live(self) -> None:
        try:
            with self._power:
                if self._ending.is_set():
                    return
                self.machine = Guest(self._fleet.box, self.name, self.number)
            self._fleet.on_boot(self.machine)
            self.reboot()
            self._mind_the_button()
        except Exception:
            self._fleet.errors.append(traceback.format_exc())

    def _mind_the_button(self) -> None:
        button = self.machine.path(_BUTTON)
        while not self._ending.wait(0.05):
            if button.exists() and (wish := button.read_text().strip()):
                button.unlink()
                if wish == "reboot":
                    self.reboot()
                else:
                    self.end(gently=True)
                    self._on_off()

    def _boot(self) -> None:
        self.machine.boot()
        line = _PER_BOOT
        if self._script.startswith("#!") and (self._every_boot or self.machine.boots == 1):
            line = "/var/lib/cloud/instance/scripts/part-001"
            self.machine.write_program(line, self._script)
        elif self._every_boot:
            return
        self.machine.start_daemon("cloud-init-output", f"sh -c {shlex.quote(line)}")


class Fleet:
    """All of one cloud's machines. It ends with the box."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.instances: list[Instance] = []
        self.errors: list[str] = []
        self.on_boot: Callable[[Guest], None] = lambda machine: None  # before the first boot: it is still off
        self.reuses_addresses = False
        self._numbers: list[int] = []
        self._lock = threading.Lock()
        box.closing.callback(self._end_all)

    def launch(
        self, name: str, script: str, *, every_boot: bool = False, on_off: Callable[[], None] = lambda: None
    ) -> Instance:
        """`script` runs as root at the first boot, or at every one. `on_off` hears of a `poweroff` from inside."""
        with self._lock:
            taken = {each.name for each in [*self.instances, *self.box.machines]}
            names = itertools.chain([name], (f"{name}-again{count}" for count in itertools.count(1)))
            unique = next(each for each in names if each not in taken)
            self.instances.append(Instance(self, unique, self._number(), script, every_boot, on_off))
            return self.instances[-1]

    def at(self, address: str) -> Instance | None:
        """The machine that has this address now, for a metadata server to tell who asks."""
        return next((each for each in self.instances if each.address == address and not each.has_ended), None)

    def reset(self) -> None:
        """End every machine and erase its disk. Raises whatever went wrong in the background."""
        self._end_all()
        for machine in (each.machine for each in self.instances if each.machine):
            folder = shlex.quote(str(machine.folder))
            mounts = f"findmnt -rno TARGET | grep -F {folder}/ | sort -r"
            self.box.run(f"{mounts} | xargs -r umount --lazy; rm -rf --one-file-system {folder}")
            self.box.machines.remove(machine)
        errors, self.errors, self.instances = self.errors, [], []
        self.on_boot, self.reuses_addresses = lambda machine: None, False
        if errors:
            raise LabError("\n".join(errors))

    def _end_all(self) -> None:
        for instance in self.instances:
            instance.end()
        for instance in self.instances:
            instance.join()

    def _number(self) -> int:
        """The last byte of an address: one that no machine has had since the last reset, unless reuse is asked for."""
        live = {each.number for each in self.instances if not each.has_ended}
        ended = [each.number for each in self.instances if each.number not in live]
        if ended and self.reuses_addresses:
            return ended[-1]
        if unused := [number for number in self._numbers if number not in live and number not in ended]:
            return unused[0]
        if (number := next(self.box.numbers)) > _LAST_NUMBER:
            return ended[0]
        self._numbers.append(number)
        return number
