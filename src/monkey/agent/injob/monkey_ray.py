"""One member of an `engine: ray` job: a node of a private Ray cluster and, on rank 0, the command as its driver.

Usage: monkey_ray.py CPUS MEMORY_BYTES GPUS ARGV...    (0 CPUs or bytes: all that Ray finds)
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import hashlib
import hmac
import importlib.metadata
import importlib.util
import json
import math
import os
import random
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from typing import Any, Callable

_TIMEOUT = 600  # seconds, for each step of the start; Ray imports slowly from a network file system
_STARTS = 3  # a raylet gives its agent a fixed 15 s, too few on a busy machine or with cold files
_FIRST_WITH_TOKENS = (2, 52)
_SMALLEST_STORE = 80 << 20
_SET_CHILD_SUBREAPER = 36
_ALL_PORTS = "the members must reach each other on all ports"
# With these, trainers would take the driver and each task for one rank of a torch.distributed group.
_TORCH = re.compile(r"(LOCAL_)?(RANK|WORLD_SIZE)|NODE_RANK|MASTER_(ADDR|PORT)|PET_.*")
_RAYS_TIMEOUTS = (
    "gcs_server_port_wait_time_s",
    "worker_register_timeout_seconds",
    "DASHBOARD_STARTUP_TIMEOUT_S",
    "DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT",
)
_WAIT_FOR_NODES = """
import ray, sys, time
ray.init(log_to_driver=False)
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(0.2)
"""
_MONKEY = """#!/bin/sh
[ "$1" = train ] && shift && exec {python} -m monkey.train "$@"
{otherwise}
"""
_ONLY_TRAIN = "echo 'monkey: only `monkey train` works here, since Monkey is not installed in the job.' >&2; exit 127"


class Failure(Exception):
    pass


class Warned(Exception):
    """The job was told to stop before there was a driver."""


class Node:
    def __init__(self, offer: list[str], command: list[str]) -> None:
        self.offer, self.command = offer, command
        self.rank = int(os.environ["MONKEY_NODE_RANK"])
        hosts = os.environ["MONKEY_HOSTS"].split(",")
        self.size, self.address = len(hosts), socket.gethostbyname(hosts[self.rank])
        self.head = socket.gethostbyname(hosts[0]), int(os.environ["MASTER_PORT"])
        # Opened once the head is whole: Ray's own port answers long before it can take a node.
        self.door = self.head[0], int(os.environ["MONKEY_PORTS"].split(",")[0])
        self.folder = f"{os.environ['MONKEY_CONTROL']}/ray"
        self.log = f"{self.folder}/start.log"
        self.token = _derived("token")
        # Ray's sockets need a short path. It is the same on all members, since an older Ray takes the head's.
        self.link = f"/tmp/monkey-ray-{_derived('folder')[:12]}"
        self.temp = f"{self.link}/{self.rank}"
        self.env = {name: value for name, value in os.environ.items() if not _TORCH.fullmatch(name)}
        self.env.pop("RAY_AUTH_TOKEN", None)  # it would win over the file
        self.env.update(
            RAY_ADDRESS="{}:{}".format(*self.head),
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN_PATH=f"{self.folder}/token",
            RAY_USAGE_STATS_ENABLED="0",
            RAY_TMPDIR=self.link,
        )
        self.warned = False
        self._starts = 1
        self.ray: subprocess.Popen[bytes] | None = None
        self._children: dict[int, subprocess.Popen[bytes]] = {}

    def run(self) -> int:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "warned", True))
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            self._make_folder()
            return self._serve() if self.rank else self._lead()
        except Warned:
            return 0 if self.rank else 128 + signal.SIGTERM
        finally:
            self._take_down()

    def _make_folder(self) -> None:
        """Ray's logs and spilled objects go with the member's own folder, however it ends."""
        os.mkdir(self.folder, 0o700)  # Ray opens its own folders to everyone
        os.mkdir(f"{self.folder}/temp")
        _write(f"{self.folder}/token", self.token)
        for link in glob.glob("/tmp/monkey-ray-*"):  # what a killed member left
            with contextlib.suppress(OSError):
                if os.lstat(link).st_uid == os.getuid() and not os.path.exists(link):
                    os.unlink(link)
        with contextlib.suppress(FileExistsError):  # members on one host share it
            os.symlink(f"{self.folder}/temp", self.link)
        if os.lstat(self.link).st_uid != os.getuid():
            raise Failure(f"{self.link} belongs to another user. Run the job again.")

    def _lead(self) -> int:
        dashboard, client, *metrics = _free_ports(4, promised={self.head[1], self.door[1]})
        options = ["--head", f"--port={self.head[1]}", f"--dashboard-host={self.address}"]
        options.append(f"--dashboard-port={dashboard}")
        options += [f"--ray-client-server-port={client}"] if importlib.util.find_spec("grpc") else []
        self._start_ray(options, AUTOSCALER_METRIC_PORT=str(metrics[0]), DASHBOARD_METRIC_PORT=str(metrics[1]))
        self._until(self._has_joined, "Ray's head to start")
        with socket.create_server(self.door, backlog=self.size):
            roll_call = self._start_quietly([sys.executable, "-c", _WAIT_FOR_NODES, str(self.size)], self.env)
            self._until(lambda: roll_call.returncode is not None, f"all nodes to join Ray ({_ALL_PORTS})")
        if roll_call.returncode:
            raise Failure(self._with_evidence("Ray started, but a driver cannot connect to it"))
        _write(f"{self.folder}/dashboard.json", json.dumps({"host": self.address, "port": dashboard}))
        return self._drive()

    def _drive(self) -> int:
        """The driver shares this process's group, so the runner's warning reaches it and spares Ray."""
        try:
            driver = self._start(self.command, env=_with_monkey_train(self.env, f"{self.folder}/bin"))
        except OSError as error:
            print(f"monkey: {self.command[0]}: {error.strerror}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        if self.warned:  # too early for it to have heard
            driver.terminate()
        while driver.returncode is None and not self.warned:
            if self._has_ray_ended():
                raise Failure(self._with_evidence("Ray's head ended under the driver"))
            self._pause()
        codes = {driver.pid: driver.returncode}
        with contextlib.suppress(ChildProcessError):
            while self.warned:
                pid, status = os.waitpid(0, 0)
                codes[pid] = _code_of(status)
        code = codes.pop(driver.pid)
        if code == -signal.SIGTERM and codes:  # a wrapping shell dies at once; then the programs that it ran decide
            code = max(codes.values(), key=lambda each: (each < 0, each))
        return 128 - code if code < 0 else code

    def _serve(self) -> int:
        """Never ends for want of a head: the job's story is then rank 0's to tell."""
        self._until(lambda: _answers(self.door), f"Ray's head on {self.head[0]} ({_ALL_PORTS})")
        self._start_ray([f"--address={self.env['RAY_ADDRESS']}"])
        while not self.warned:
            self._pause()
            if self._has_ray_ended() and _answers(self.head) and not self.warned:
                raise Failure(self._with_evidence(f"Ray ended on rank {self.rank}"))
        while not self._has_ray_ended() and _answers(self.head):  # the driver may be saving
            self._pause()
        return 0

    def _start_ray(self, options: list[str], **settings: str) -> None:
        argv = [sys.executable, "-c", "from ray.scripts.scripts import main; main()", "start", "--block"]
        argv += [f"--node-ip-address={self.address}", f"--temp-dir={self.temp}", "--disable-usage-stats", *self.offer]
        argv += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0", "--log-color=false"]
        # Ray hands workers the driver's import path, but each member has the code at a path of its own.
        scripts = re.findall(r"[\w./-]+\.py\b", " ".join(self.command))
        code = [os.path.dirname(os.path.abspath(script)) for script in scripts if os.path.exists(script)]
        path = dict.fromkeys(filter(None, [*self.env.get("PYTHONPATH", "").split(":"), *code, os.getcwd()]))
        env = {f"RAY_{name}": str(_TIMEOUT) for name in _RAYS_TIMEOUTS}
        env.update(self.env, **settings, PYTHONPATH=":".join(path), PYTHONUNBUFFERED="1")
        self._how_ray_starts = [*argv, *options], env
        self.ray = self._start_quietly(*self._how_ray_starts)

    def _start_quietly(self, argv: list[str], env: dict[str, str]) -> subprocess.Popen[bytes]:
        with open(self.log, "ab") as log:
            return self._start(argv, env=env, stdout=log, stderr=log, start_new_session=True)

    def _start(self, argv: list[str], **how: Any) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(argv, **how)
        self._children[child.pid] = child
        return child

    def _until(self, is_ready: Callable[[], bool], awaited: str) -> None:
        began, has_told = time.monotonic(), False
        while not self.warned:
            if is_ready():
                return
            waited = time.monotonic() - began
            if self._has_ray_ended() or waited > _TIMEOUT:
                raise Failure(self._with_evidence(f"gave up waiting for {awaited}"))
            if waited > 15 and not has_told:
                has_told = True
                print(f"monkey: waiting for {awaited}", file=sys.stderr)
            self._pause()
        raise Warned

    def _pause(self) -> None:
        time.sleep(0.1)
        with contextlib.suppress(ChildProcessError):
            while not self.warned and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if (child := self._children.get(ended[0])) and child.returncode is None:
                    child.returncode = _code_of(ended[1])

    def _has_ray_ended(self) -> bool:
        """For good: one that fails to start is started again."""
        if not self.ray or self.ray.poll() is None:
            return False
        if self.warned or self._has_joined() or self._starts == _STARTS:
            return True
        _kill_sessions({self.ray.pid})
        self._starts += 1
        self.ray = self._start_quietly(*self._how_ray_starts)
        return False

    def _has_joined(self) -> bool:
        return os.path.exists(f"{self.temp}/ray_current_cluster")

    def _with_evidence(self, what: str) -> str:
        said = ""
        for path in (self.log, *glob.glob(f"{self.temp}/session_latest/logs/*.err")):
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                if lines := file.read().strip().splitlines()[-30:]:
                    said += f"\n--- the end of Ray's {os.path.basename(path)}\n" + "\n".join(lines)
        return f"{what}.{said}".replace(self.token, "[token]")

    def _take_down(self) -> None:
        running = {pid for pid, child in self._children.items() if child.returncode is None}
        _kill_sessions(running | ({self.ray.pid} if self.ray else set()))  # Ray has nothing worth saving
        with contextlib.suppress(OSError):
            if os.readlink(self.link).startswith(self.folder):
                os.unlink(self.link)


def _with_monkey_train(env: dict[str, str], folder: str) -> dict[str, str]:
    """`monkey train` must run in the Python that has Ray, whether or not some other has Monkey."""
    path = env.get("PATH", os.defpath)
    installed = shutil.which("monkey", path=path)
    otherwise = f'exec {shlex.quote(installed)} "$@"' if installed else _ONLY_TRAIN
    os.mkdir(folder)
    _write(f"{folder}/monkey", _MONKEY.format(python=shlex.quote(sys.executable), otherwise=otherwise))
    os.chmod(f"{folder}/monkey", 0o700)
    return {**env, "PATH": f"{folder}:{path}"}


def _kill_sessions(sessions: set[int]) -> None:
    """Ray's workers have process groups of their own, but stay in its session."""
    for pid in sessions if sys.platform != "linux" else ():
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    for pid in [int(os.path.basename(path)) for path in glob.glob("/proc/[0-9]*")]:
        with contextlib.suppress(OSError):
            if os.getsid(pid) in sessions:
                os.kill(pid, signal.SIGKILL)


def _derived(purpose: str) -> str:
    with open(os.environ["MONKEY_GANG_KEY_FILE"], "rb") as file:
        return hmac.new(file.read().strip(), f"ray {purpose}".encode(), hashlib.sha256).hexdigest()


def _write(path: str, text: str) -> None:
    with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    os.replace(f"{path}.new", path)


def _code_of(status: int) -> int:
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _answers(address: tuple[str, int]) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(address, timeout=5):
        return True
    return False


def _free_ports(count: int, promised: set[int]) -> list[int]:
    """Not the system's choice: it could give the same to another socket in the seconds before Ray takes them."""
    ports: set[int] = set()
    while len(ports) < count:
        with contextlib.suppress(OSError), socket.create_server(("", random.randrange(20000, 32000))) as probe:
            ports |= {probe.getsockname()[1]} - promised
    return list(ports)


def _offer(cpus: float, memory: int, gpus: int) -> list[str]:
    options = [f"--num-gpus={gpus}", *([f"--num-cpus={math.ceil(cpus)}"] if cpus else [])]
    if memory:  # the object store takes its usual share out of it
        room = shutil.disk_usage("/dev/shm").free * 9 // 10 if os.path.isdir("/dev/shm") else 2 << 30
        store = max(_SMALLEST_STORE, min(memory * 3 // 10, room))
        options += [f"--object-store-memory={store}", f"--memory={max(1, memory - store)}"]
    return options


def _require_ray() -> None:
    remedy = "Add `ray[default]>=2.52` to the job's requirements or image."
    try:
        version = importlib.metadata.version("ray")
    except importlib.metadata.PackageNotFoundError:
        raise Failure(f"`engine: ray` needs Ray, and {sys.executable} has none. {remedy}") from None
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _FIRST_WITH_TOKENS:
        raise Failure(f"Ray {version} has no authentication, so anyone on the network could use it. {remedy}")


def main(cpus: str, memory: str, gpus: str, *command: str) -> int:
    try:
        _require_ray()
        return Node(_offer(float(cpus), int(memory), int(gpus)), list(command)).run()
    except Failure as failure:
        print(f"monkey: {failure}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
