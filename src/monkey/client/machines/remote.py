"""Commands on machines, over the user's own ssh. The core says how to reach each or, if remote, relays them."""

import contextlib
import os
import random
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import IO, Any, TypedDict

from monkey.client.connection.client import Client
from monkey.client.submit.flags import listed
from monkey.common.errors import MonkeyError
from monkey.common.ssh_messages import is_refusal
from monkey.spec.views.machines import RouteView

Sink = Callable[[bytes], None]

_AT_ONCE = 64
_MARKER = b"monkey-begins\n"


class Result(TypedDict, total=False):
    """What `monkey exec` or `monkey cp` came to on one machine."""

    name: str
    provider: str
    reason: str | None  # The work could not be done, for this reason.
    exit_code: int | None
    stdout: str
    stderr: str
    size: int | None


class _TurnedAway(MonkeyError):
    """By an sshd with too many logins under way, as a jump host is when all its hosts are dialled at once."""


def find_route(client: Client, to: str) -> RouteView | str:
    """The route to the machine with that name, or else the id of the job that it names."""
    found = client.get("route", to=to)
    if "job" in found:
        return str(found["job"])
    route: RouteView = found
    return _through_the_core(route, to) if client.far else route


def find_routes(client: Client, providers: Sequence[str], instances: Sequence[str]) -> list[RouteView]:
    routes: list[RouteView] = client.post("routes", providers=listed(providers), instances=listed(instances))
    return [_through_the_core(each, f"{each['provider']}/{each['name']}") if client.far else each for each in routes]


def _through_the_core(route: RouteView, to: str) -> RouteView:
    """The keys are on its machine."""
    relay = [sys.executable, "-P", "-m", "monkey.client.connection.remote_core.shell", to]
    return {**route, "ssh": {"command": [*relay, "-T"], "terminal": [*relay, "-t"]}}


def as_script(command: Sequence[str]) -> str:
    """As for a job: several words are an exact argv, and one is a shell line."""
    if len(command) > 1:
        return f"exec {shlex.join(command)}"
    # Under sshd, bash would read the rc file again.
    return f"exec $(command -v bash >/dev/null && echo bash --norc || echo sh) -c {shlex.quote(command[0])}"


def argv_for(route: RouteView, script: str, *, terminal: bool = False) -> list[str]:
    if not route["ssh"]:
        return ["/bin/sh", "-c", script]
    # The login shell reads this line first, and it may be csh or fish. In octal, no shell finds anything to act on.
    plain = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _./,"
    coded = "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(script))
    return [*route["ssh"]["terminal" if terminal else "command"], f"""sh -c 'eval "$(printf "{coded}")"'"""]


class Session:
    """A script on one machine, less whatever its login prints first."""

    def __init__(self, route: RouteView, script: str, errors: Sink, stdin: int | None = subprocess.DEVNULL) -> None:
        self.route = route
        begin = f"echo {_MARKER.decode().strip()}"
        argv = argv_for(route, f"{begin}; {begin} >&2; {script}")
        self.process = subprocess.Popen(argv, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self._login_said = b""
        self._listener = threading.Thread(target=self._listen, args=(errors,), daemon=True)
        self._listener.start()

    def output(self) -> IO[bytes]:
        """Raises MonkeyError if the script never began."""
        assert self.process.stdout
        if _skip_login(self.process.stdout) is None:
            return self.process.stdout
        self.finish()
        said = self._login_said.decode(errors="replace").strip().splitlines() or ["the connection closed"]
        advice = f"; run `monkey provider login {self.route['provider']}`" * is_refusal("\n".join(said))
        kind = _TurnedAway if b"exchange_identification" in self._login_said else MonkeyError
        raise kind(f"could not log in ({said[-1].strip()}){advice}")

    def finish(self) -> int:
        """The exit status, as a shell gives it."""
        assert self.process.stdout
        self.process.stdout.close()
        status = self.process.wait()
        self._listener.join()
        return 128 - status if status < 0 else status

    def _listen(self, errors: Sink) -> None:
        assert self.process.stderr
        with self.process.stderr as stream:
            self._login_said = _skip_login(stream) or b""
            _pour(stream, errors)


def run(route: RouteView, script: str, output: Sink, errors: Sink, stdin: int | None = subprocess.DEVNULL) -> int:
    session = Session(route, script, errors, stdin)
    try:
        _pour(session.output(), output)
    except BrokenPipeError:
        session.process.kill()
        raise
    return session.finish()


def open_terminal(route: RouteView, script: str) -> None:
    """Becomes the ssh, or the shell."""
    argv = argv_for(route, script, terminal=sys.stdin.isatty())
    os.execvp(argv[0], argv)


def on_each(routes: list[RouteView], work: Callable[[RouteView], Result]) -> Iterator[Result]:
    """Each machine's result as soon as it has one, with `reason` if the work could not be done."""

    def attempt(route: RouteView) -> Result:
        head: Result = {"name": route["name"], "provider": route["provider"], "reason": None}
        try:
            for pause in (0.3, 1, 2, 4):
                with contextlib.suppress(_TurnedAway):
                    return head | work(route)
                time.sleep(pause * random.uniform(0.5, 1.5))
            return head | work(route)
        except MonkeyError as error:
            return head | {"reason": str(error)}

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        likely_first = sorted(routes, key=lambda route: bool(route["trouble"]))
        for future in as_completed([pool.submit(attempt, route) for route in likely_first]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _skip_login(stream: IO[bytes]) -> bytes | None:
    """None once the marker has passed; if it never comes, the end of what did."""
    said = b""
    while line := stream.readline(1 << 16):
        if (said := (said + line)[-2000:]).endswith(_MARKER):
            return None
    return said


def _pour(stream: Any, sink: Sink) -> None:
    while chunk := stream.read1(1 << 16):
        sink(chunk)
