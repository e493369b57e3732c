"""One's own core on another machine. An ssh master stays behind, and forwards a socket here to the core's."""

import contextlib
import functools
import hashlib
import json
import os
import re
import socket
import subprocess
import tempfile
from typing import Any

from monkey.agent import files
from monkey.client.connection.sockets import NotRunning, dial
from monkey.client.connection.watch import wait_for_lock
from monkey.common import build
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home

_MARKER = "monkey-begins"
_MISSING = 127
# A command over ssh gets a bare PATH. The login shell's has what the user would type.
_SCRIPT = f"""\
echo; echo {_MARKER}; unset MONKEY_CORE
for monkey in "$(command -v monkey)" ~/.local/bin/monkey ~/.monkey-venv/bin/monkey; do
  [ -x "$monkey" ] && exec "$monkey" core %(verb)s --json
done
monkey=$(echo 'echo; which monkey' | "${{SHELL:-sh}}" -l 2> /dev/null | grep '^/.*/monkey$' | tail -n 1)
[ -x "$monkey" ] && exec "$monkey" core %(verb)s --json
exit {_MISSING}
"""
_KEPT = (
    *("-oControlMaster=auto", "-oControlPersist=8h", "-oClearAllForwardings=yes", "-oRemoteCommand=none"),
    *("-oServerAliveInterval=10", "-oServerAliveCountMax=3", "-oConnectTimeout=15", "-oStreamLocalBindUnlink=yes"),
)


class OverSsh:
    headers = ""

    def __init__(self, address: str, home: Home, *, is_second: bool = False) -> None:
        found = re.fullmatch(r"ssh://((?:[^\s/:]+@)?(?:\w[\w.-]*|\[[\da-fA-F:]+\]))(?::(\d{1,5}))?/?", address)
        if not found:
            raise UsageError(f"MONKEY_CORE is {address!r}. Write it as ssh://HOST, or ssh://USER@HOST:PORT.")
        self.address = address.rstrip("/")
        self._host, self._port = re.sub(r"[][]", "", found[1]), ["-p", found[2]] if found[2] else []
        self._home = home
        self._name = hashlib.sha256(self.address.encode(errors="replace")).hexdigest()[:10] + "t" * is_second
        self._options = [*_KEPT, *["-oBatchMode=yes"] * is_second]
        self._second = None if is_second else OverSsh(address, home, is_second=True)
        self._in_doubt = False

    def connect(self, *, autostart: bool) -> socket.socket:
        self._home.create()
        forwarded = self._home.socket(f"c{self._name}")
        if not self._in_doubt and (connection := dial(forwarded)):
            return connection
        with wait_for_lock(functools.partial(files.locked, f"{forwarded}.lock"), f"another login to {self._host}"):
            status = self._ask("start" if autostart else "status")
            if not status["running"]:
                raise NotRunning("No core is running.")
            self._in_doubt = False
            if connection := dial(forwarded):
                return connection
            for verb in ("cancel", "forward"):  # the master may remember one whose socket was since removed
                asked = ["-F", "/dev/null", "-O", verb, "-L", f"{forwarded}:{status['socket']}".replace("%", "%%")]
                said = self._ssh(asked, [], "")[2]
        if not (connection := dial(forwarded)):
            raise MonkeyError(f"ssh could not forward the socket of the core on {self._host}: {said}")
        return connection

    def for_typing(self, connection: socket.socket) -> socket.socket:
        """All that a master carries shares one TCP connection, so terminals get a second, if that needs no prompt."""
        refused = self._home.socket(f"r{self._name}")  # It names the login beside which a second one failed.
        with contextlib.suppress(OSError):
            login = os.stat(self._home.socket(f"c{self._name}")).st_mtime_ns
            if self._second and files.read_json(refused) != login:
                try:
                    own = self._second.connect(autostart=False)
                except MonkeyError:
                    files.write_json(refused, login, durable=False)
                else:
                    connection.close()
                    return own
        return connection

    def renew(self) -> None:
        self._in_doubt = True

    def stop_core(self) -> None:
        """By the command there, which can end one that is frozen too."""
        self._home.create()
        self._ask("stop")

    def hung_up(self) -> str:
        """That is all that ssh says of a core that is not running."""
        self._in_doubt = True
        if self._second:
            self._second.hung_up()
        return "Its sshd must have AllowTcpForwarding and AllowStreamLocalForwarding on, as they are by default."

    def _ask(self, verb: str) -> dict[str, Any]:
        status, output, said = self._ssh(["-T", *self._options], ["sh -s"], _SCRIPT % {"verb": verb})
        _, began, answer = output.partition(f"\n{_MARKER}\n")
        if not began:
            raise MonkeyError(f"Cannot log in to {self._host}: {said} Check that `ssh {self._host}` works.")
        if status == _MISSING:
            wheel, ssh = f"monkey_runner-{build.version()}-py3-none-any.whl", " ".join(["ssh", *self._port, self._host])
            raise MonkeyError(
                f"Monkey is not installed on {self._host}. It needs Python 3.11 or newer there. In Monkey's clone:\n"
                f"  pip wheel --no-deps . && {ssh} 'cat > {wheel}' < {wheel}\n"
                f"  {ssh} 'python3 -m venv .monkey-venv && .monkey-venv/bin/pip install {wheel}'\n"
                "If it is there already, link its `monkey` into ~/.local/bin."
            )
        try:
            found: dict[str, Any] = json.loads(answer)
        except ValueError:
            raise MonkeyError(f"`monkey core {verb}` failed on {self._host}: {said}") from None
        return found

    def _ssh(self, options: list[str], command: list[str], script: str) -> tuple[int, str, str]:
        """The status, the output, and the last of the errors."""
        master = self._home.socket(f"m{self._name}").replace("%", "%%")
        argv = ["ssh", *options, "-S", master, *self._port, "--", self._host, *command]
        with tempfile.TemporaryFile() as errors:  # the master would hold a pipe open
            try:
                done = subprocess.run(argv, input=script.encode(), stdout=subprocess.PIPE, stderr=errors)
            except FileNotFoundError:
                raise MonkeyError(f"{self.address} needs `ssh`. Install OpenSSH's client.") from None
            errors.seek(0)
            said = " ".join(errors.read().decode(errors="replace").splitlines()[-3:])
        return done.returncode, done.stdout.decode(errors="replace"), said
