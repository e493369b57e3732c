"""A machine in a box: its own disk, address, process table and one ordinary user."""

import shlex
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.lab import cgroups, mirror
from tests.lab.box import Box
from tests.lab.gpus import FakeGpus
from tests.lab.netfs import NetFs
from tests.lab.paths import CACHE, SCRIPTS
from tests.lab.process import ENV, LabError, Namespaces, Process, Result, run, wait_for

USER = "labuser"
UID = 2000
MAKE_FUSE = "mknod -m 600 /dev/fuse c 10 229"
PYTHON38 = "/opt/python38/bin/python3.8"


class Machine:
    """Starts switched off. `homes` is mounted as /home, for machines that share one."""

    uid = UID

    def __init__(
        self, box: Box, name: str, *, user: str = USER, homes: Path | NetFs | None = None, number: int | None = None
    ) -> None:
        self.box, self.name, self.user = box, name, user
        self.number = number or next(box.numbers)
        self.address = f"10.79.0.{self.number}"
        self.folder = box.folder / name
        self.root = self.folder / "root"
        self.home = (homes.path if isinstance(homes, NetFs) else homes or self.root / "home") / user
        self._port = f"veth{self.number}"
        self._namespaces: Namespaces | None = None
        self._services: list[Callable[[], None]] = []
        self._boots = 0
        self._homes = homes
        box.machines.append(self)

        box.run(shlex.join(["bash", str(SCRIPTS / "disk.sh"), str(self.folder)]))
        self.mount(CACHE / "python38", "/opt/python38", readonly=True)
        self._remove_people()
        self._add_user()
        if isinstance(homes, NetFs):
            self.add_service(lambda: self.run(f"{MAKE_FUSE} && {homes.mount_command()} /home", root=True))
        elif homes:
            self.mount(homes, "/home")
        for path, text in mirror.CONFIG_FILES.items():
            self.write(path, text)
        self.write("/etc/hostname", f"{name}\n")
        self.write("/etc/hosts", f"127.0.0.1 localhost\n{self.address} {name}\n")

    @property
    def is_on(self) -> bool:
        return self._namespaces is not None

    def run(self, line: str, *, root: bool = False, check: bool = True, input: str = "") -> Result:
        """Run a line of sh, as the user in their home or as root. Works while the link is cut."""
        if root:
            return run([*self._on.enter, "sh", "-c", line], check=check, input=input, env=ENV | {"HOME": "/root"})
        home = f"/home/{self.user}"
        login = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--init-groups", "env", f"--chdir={home}"]
        env = ENV | {"HOME": home, "USER": self.user, "LOGNAME": self.user}
        return run([*self._on.enter, *login, "sh", "-c", line], check=check, input=input, env=env)

    def processes(self, *, root: bool = False) -> list[Process]:
        """The user's processes, the sshd of each open connection included; or root's."""
        return self._namespaces.processes(0 if root else self.uid) if self.is_on else []

    def cut(self) -> None:
        """Drop every packet to and from the machine, with no error at either end."""
        if self.is_on:
            self.box.run(f"ip link set {self._port} nomaster")

    def mend(self) -> None:
        if self.is_on:
            self.box.run(f"ip link set {self._port} master br0")

    @property
    def received(self) -> int:
        """The bytes sent to the machine since it booted."""
        return int(self.run("cat /sys/class/net/eth0/statistics/rx_bytes").stdout)

    def kill(self) -> None:
        """Pull the plug. The link goes first, so that no peer hears its connection close."""
        if self.is_on:
            self.box.run(f"ip link delete {self._port}")
            self.release()

    def boot(self) -> None:
        """Switch on, or reboot: the same disk, with a new boot id, process table, /tmp and /dev/shm."""
        self.kill()
        self._boots += 1
        unshare = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child"]
        self._namespaces = Namespaces(
            [*self.box.namespaces.enter, *unshare, "bash", SCRIPTS / "boot.sh", self.root, self.name]
        )
        self._plug_in()
        for start in self._services:
            start()

    def release(self) -> None:
        if self.is_on:
            self._namespaces.end()
            self._namespaces = None

    def set_gpus(self, names: Sequence[str]) -> None:
        self.gpus = FakeGpus(self.path("/usr/local/bin"), names)

    def hold_gpu(self, index: int) -> None:
        self.gpus.hold(index)

    def free_gpu(self, index: int) -> None:
        self.gpus.free(index)

    def path(self, inside: str) -> Path:
        """Where the test finds a path on the machine's disk, on or off. /tmp and /run are not on the disk."""
        return self.box.path(f"{self.root}{inside}")

    def write(self, inside: str, text: str, *, append: bool = False) -> None:
        self.box.write(f"{self.root}{inside}", text, append=append)

    def install(self, program: str | Path) -> None:
        shutil.copy(program, self.path("/usr/local/bin"))

    def mount(self, source: Path, inside: str, *, readonly: bool = False) -> None:
        """Show one of the test's folders on the machine, from its next boot."""
        options = "bind,ro" if readonly else "bind"
        self.box.run(shlex.join(["mount", "--mkdir", "-o", options, str(source), f"{self.root}{inside}"]))

    def mount_uncached(self, inside: str) -> None:
        """Show the network file system of its homes once more, with nothing cached, until the next boot."""
        self.run(f"mkdir -p {inside} && {self._homes.mount_command(cache=0)} {inside}", root=True)

    def add_service(self, start: Callable[[], None]) -> None:
        """Call `start` at every boot, and now if the machine is on."""
        self._services.append(start)
        if self.is_on:
            start()

    def start_daemon(self, name: str, line: str) -> None:
        self.run(f"setsid --fork {line} >> /var/log/{name}.log 2>&1 < /dev/null", root=True)

    def start_engine(self, name: str, line: str) -> None:
        """Start a daemon that needs cgroups. There is room for one a boot."""
        own = cgroups.create(f"{self.box.folder.name}-{self.name}-{self._boots}", self.box.folder / "cgroups")
        join = "".join(f"echo $$ > {shlex.quote(str(cgroup))}/cgroup.procs; " for cgroup in own)
        self.install(SCRIPTS / "engine.sh")
        engine = f"setsid --fork unshare --cgroup bash /usr/local/bin/engine.sh {line} >> /var/log/{name}.log 2>&1"
        env = ENV | {"HOME": "/root", "CGROUP_VERSION": str(cgroups.version())}
        run(["sh", "-ec", f'{join}exec "$@"', "sh", *self._on.enter, "sh", "-c", engine], env=env)

    def wait_for(self, line: str, timeout: float = 60) -> None:
        """Wait until a line of sh succeeds as root. A timeout quotes the machine's logs."""
        logs = sorted(self.path("/var/log").glob("*.log"))
        wait_for(lambda: not self.run(line, root=True, check=False).returncode, f"`{line}`", timeout, logs)

    @property
    def _on(self) -> Namespaces:
        if not self.is_on:
            raise LabError(f"{self.name} is switched off")
        return self._namespaces

    def _remove_people(self) -> None:
        for table in (self.path("/etc/passwd"), self.path("/etc/group")):  # this computer's people have no account
            rows = table.read_text().splitlines(keepends=True)
            table.write_text("".join(row for row in rows if not 1000 <= int(row.split(":")[2]) < 65534))

    def _add_user(self) -> None:
        self.write("/etc/passwd", f"{self.user}:x:{UID}:{UID}::/home/{self.user}:/bin/bash\n", append=True)
        self.write("/etc/group", f"{self.user}:x:{UID}:\n", append=True)
        self.write("/etc/shadow", f"{self.user}:*:::::::\n")  # with "!", sshd would call the account locked
        self.home.mkdir(parents=True, exist_ok=True)
        shutil.chown(self.home, UID, UID)

    def _plug_in(self) -> None:
        mac = f"02:00:00:00:00:{self.number:02x}"
        # Entered from the test's PID namespace, where the pid below means the machine.
        # The fixed neighbour entry keeps a dead machine silent: a failed ARP would say "No route to host".
        run(
            ["nsenter", f"--target={self.box.namespaces.pid}", "--net", "ip", "-batch", "-"],
            input=f"link add {self._port} type veth peer name eth0 address {mac} netns {self._on.pid}\n"
            f"link set {self._port} master br0 up\n"
            f"neighbour replace {self.address} lladdr {mac} dev br0 nud permanent\n",
        )
        commands = f"link set lo up\naddress add {self.address}/24 dev eth0\nlink set eth0 up\n"
        self.run("ip -batch -", root=True, input=commands)
