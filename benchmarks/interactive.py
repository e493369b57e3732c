"""A terminal and a forwarded port on a real OpenSSH host of the test lab, beside plain ssh to that host."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Iterator

from benchmarks.bench import Bench, directly, duration
from benchmarks.report import MB, Figure, Row, size
from tests.e2e.ports import exchange
from tests.harness import Monkey, until

_PORT, _OURS, _THEIRS = 7000, 7001, 7002
_PROMPT = rb"[$#] $"

# It sends as many megabytes as it is asked for.
_SERVER = f"""
import contextlib, os, socket, threading
piece = os.urandom({MB})
def serve(visitor):
    with visitor, contextlib.suppress(OSError):
        for _ in range(int(visitor.recv(100))):
            visitor.sendall(piece)
listener = socket.create_server(("127.0.0.1", {_PORT}))
while True:
    threading.Thread(target=serve, args=(listener.accept()[0],)).start()
"""
_DOWNLOAD = f"""
import socket, sys, time
began, buffer = time.perf_counter(), bytearray(1 << 20)
server = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
server.sendall(sys.argv[2].encode())
got = server.recv_into(buffer)
print(flush=True)
got += sum(iter(lambda: server.recv_into(buffer), 0))
assert got == int(sys.argv[2]) * {MB}
print(time.perf_counter() - began)
"""
_SHOW_EDITS = """
import time
last = None
while True:
    if (text := open("edited.py").read()) != last:
        print(last := text, flush=True)
    time.sleep(0.002)
"""


class _Terminal:
    """A program on a pseudo-terminal, whose output is only searched, since drawing it would be timed too."""

    def __init__(self, monkey: Monkey, argv: list[str]) -> None:
        self._screen, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (24, 200))
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self._process = subprocess.Popen(argv, cwd=monkey.project, env={**monkey.env, "TERM": "xterm"}, **ends)
        os.close(theirs)

    def until_shown(self, pattern: bytes) -> None:
        shown = b""
        while not re.search(pattern, re.sub(rb"\x1b\[[0-9;?]*[a-zA-Z]", b"", shown)):
            assert select.select([self._screen], [], [], 60)[0], f"{pattern!r} never came after {shown!r}"
            shown += os.read(self._screen, 1 << 16)

    def type(self, keys: bytes, answer: bytes) -> None:
        os.write(self._screen, keys)
        self.until_shown(answer)

    def echoes(self, count: int) -> list[float]:
        times = []
        for _ in range(count):
            times.append(duration(self.type, b"x", b"x"))
            time.sleep(0.02)
        self.type(b"\x03", _PROMPT)
        return times

    def close(self) -> None:
        os.write(self._screen, b"exit\n")
        with contextlib.suppress(OSError):  # Linux ends a terminal with EIO.
            while os.read(self._screen, 1 << 16):
                pass
        os.close(self._screen)
        self._process.wait()


def measure(bench: Bench) -> Iterator[Row]:
    with bench.monkey(hosts=1, cpus=4) as monkey:
        monkey.write("server.py", _SERVER)
        monkey.write("show_edits.py", _SHOW_EDITS)
        monkey.write("edited.py", "VERSION = 0")
        job = monkey.until_state(monkey.submit("-p", "lab", "python3", "server.py"), "running")["id"]
        ssh = ["ssh", "-F", str(monkey.lab.ssh_config), "h1"]
        shells = monkey.argv("shell", job), [*monkey.prefix, *ssh]
        yield from _prompts(bench, monkey, shells)
        monkey("forward", "--detach", job, f"{_OURS}:{_PORT}")
        with _running(monkey, *ssh, "-N", "-L", f"{_THEIRS}:127.0.0.1:{_PORT}"):
            until(lambda: all(exchange(monkey, port, b"1") for port in (_OURS, _THEIRS)), "both ports to answer")
            yield _throughput(bench, monkey)
            yield from _echoes(bench, monkey, shells)
        yield _edits(bench, monkey, ssh)


def _prompts(bench: Bench, monkey: Monkey, shells: tuple[list[str], list[str]]) -> Iterator[Row]:
    def time_prompt(argv: list[str]) -> float:
        began = time.perf_counter()
        with contextlib.closing(_Terminal(monkey, argv)) as terminal:
            terminal.until_shown(_PROMPT)
            return time.perf_counter() - began

    commands = (*shells, monkey.argv("shell", "-p", "lab"))
    first, *rounds = [[time_prompt(argv) for argv in commands] for _ in range(1 + bench.pick(11, 2))]
    entered, ssh, new = map(Figure, zip(*rounds, strict=True))
    yield Row("ssh: monkey shell JOB, to a prompt", entered, {"plain ssh": ssh}, 0.3)
    yield Row("ssh: the same, for the first terminal on a host", Figure(first[:1]), {"plain ssh": ssh}, 0.3)
    yield Row("ssh: monkey shell, to a prompt in a new job", new, {"plain ssh": ssh}, 0.3)


def _download(port: int, megabytes: int) -> list[str]:
    return [sys.executable, "-c", _DOWNLOAD, str(port), str(megabytes)]


def _throughput(bench: Bench, monkey: Monkey) -> Row:
    megabytes = bench.pick(500, 50)
    rounds = [
        [float(directly(monkey, *_download(port, megabytes))) for port in (_OURS, _THEIRS)]
        for _ in range(bench.pick(5, 2))
    ]
    ours, ssh = map(Figure, zip(*rounds, strict=True))
    work = f"ssh: {size(megabytes * MB)} through a forwarded port"
    return Row(work, ours, {"ssh -L": ssh}, 2 * ssh.median, "2 x ssh -L")


def _echoes(bench: Bench, monkey: Monkey, shells: tuple[list[str], list[str]]) -> Iterator[Row]:
    idle, busy, count = [], [], bench.pick(100, 30)
    for argv, port in zip(shells, (_OURS, _THEIRS), strict=True):
        with contextlib.closing(_Terminal(monkey, argv)) as terminal:
            terminal.until_shown(_PROMPT)
            idle.append(Figure(terminal.echoes(count)))
            with _running(monkey, *_download(port, 10**9)) as transfer:
                transfer.stdout.readline()
                busy.append(Figure(terminal.echoes(count)))
    for when, (ours, ssh) in (("", idle), (", while a forwarded port runs flat out", busy)):
        yield Row(f"ssh: a keystroke's echo{when}", ours, {"plain ssh": ssh}, ssh.median + 0.005, "ssh + 5 ms")


def _edits(bench: Bench, monkey: Monkey, ssh: list[str]) -> Row:
    ours, theirs = [], []
    with contextlib.closing(_Terminal(monkey, monkey.argv("shell", "-p", "lab", "--follow"))) as terminal:
        terminal.until_shown(_PROMPT)
        terminal.type(b"python3 show_edits.py\n", b"VERSION = 0")
        for number in range(1, 2 + bench.pick(11, 2)):
            began = time.perf_counter()
            monkey.write("edited.py", text := f"VERSION = {number}")
            terminal.until_shown(text.encode())
            ours.append(time.perf_counter() - began)
            theirs.append(duration(directly, monkey, *ssh, "cat > edited.py", input=text))
        terminal.type(b"\x03", _PROMPT)
    work = "ssh: an edit, to the folder of monkey shell --follow"
    return Row(work, Figure(ours[1:]), {"ssh HOST 'cat > FILE'": Figure(theirs[1:])}, 0.5)


@contextlib.contextmanager
def _running(monkey: Monkey, *argv: str) -> Iterator[subprocess.Popen[bytes]]:
    """In a group of its own, since the lab's prefix passes no signal on."""
    how = {"env": monkey.env, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([*monkey.prefix, *argv], **how) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)
