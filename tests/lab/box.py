"""The box: private namespaces with no route out. It is the user's laptop, and every lab is built inside one."""

import contextlib
import ctypes
import itertools
import os
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab import mirror
from tests.lab.paths import CACHE, SCRIPTS
from tests.lab.process import ENV, LabError, Namespaces, Process, Result, run, wait_for

_CLONE_NEWNET = 0x40000000


class Box:
    def __init__(self) -> None:
        (CACHE / "boxes").mkdir(exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="lab-", dir=CACHE / "boxes"))
        self.folder.chmod(0o711)
        self.namespaces = Namespaces(["bash", SCRIPTS / "keeper.sh", self.folder])
        self.prefix = [*self.namespaces.enter, "--wd=.", "--"]
        self.numbers = itertools.count(11)  # the last byte of each machine's address
        self.machines: list = []
        self.closing = contextlib.ExitStack()  # what the test itself runs for the box, and must end first
        self.mirror = mirror.Mirror(self.folder / "mirror")
        self.ssh_config = self.folder / "ssh_config"
        self.key = self.folder / "id_ed25519"
        self.env = {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_FIND_LINKS": "",
            "PIP_INDEX_URL": mirror.INDEX,
            "PIP_TRUSTED_HOST": mirror.ADDRESS,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_CACHE_DIR": str(self.folder / "cache/pip"),
            "UV_DEFAULT_INDEX": mirror.INDEX,
            "UV_CACHE_DIR": str(self.folder / "cache/uv"),
            "CONDARC": "/etc/conda/.condarc",
            "CONDA_PKGS_DIRS": str(self.folder / "cache/conda"),
            "no_proxy": "*",
        }

    def start(self) -> None:
        self.run(self.mirror.start_line)
        for path, text in mirror.CONFIG_FILES.items():
            self.write(path, text)
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key])
        self.ssh_config.touch()
        wait_for(self.mirror.is_up, "the mirror", logs=[self.mirror.log])

    def close(self) -> None:
        try:
            self.closing.close()
        finally:
            self.namespaces.end()
            for machine in self.machines:
                machine.release()

    def enter_network(self) -> None:
        """Move the calling thread, and those that it starts, into the box's network for good."""
        with open(f"/proc/{self.namespaces.pid}/ns/net") as network:
            _join(network)

    @contextlib.contextmanager
    def network(self):
        """As `enter_network`, for a while."""
        with open("/proc/thread-self/ns/net") as outside:
            self.enter_network()
            try:
                yield
            finally:
                _join(outside)

    def call(self, function, *args, **keywords):
        """Call a function on a thread that has the box's network, and no other."""
        with ThreadPoolExecutor(1, initializer=self.enter_network) as thread:
            return thread.submit(function, *args, **keywords).result()

    def listen(self, port: int) -> socket.socket:
        """A listening socket on the bridge, for a server that runs in the test's own process."""
        return self.call(socket.create_server, (mirror.ADDRESS, port), backlog=128)

    def run(self, line: str, *, check: bool = True, input: str = "") -> Result:
        env = ENV | self.env | {"HOME": str(self.folder)}
        return run([*self.namespaces.enter, "sh", "-ec", line], check=check, input=input, env=env)

    def path(self, inside: str | Path) -> Path:
        """Where the test finds the box's view of a path."""
        return Path(f"/proc/{self.namespaces.pid}/root{inside}")

    def write(self, inside: str | Path, text: str, *, append: bool = False) -> None:
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a" if append else "w") as file:
            file.write(text)

    def processes(self) -> list[Process]:
        own = self.namespaces.processes(uid=0)
        return [process for process in own if len(_pids(process.pid)) == len(_pids(self.namespaces.pid))]

    def outer_pid(self, pid: int) -> int:
        for process in self.processes():
            if _pids(process.pid)[-1:] == [pid]:
                return process.pid
        raise LabError(f"No detached process on the laptop has the pid {pid}")


def _join(network) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(network.fileno(), _CLONE_NEWNET):
        raise LabError(f"Cannot change network: {os.strerror(ctypes.get_errno())}")


def _pids(pid: int) -> list[int]:
    """A process's id in each PID namespace, from the test's down to its own."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return []
    return [int(word) for word in status.partition("NSpid:")[2].splitlines()[0].split()]
