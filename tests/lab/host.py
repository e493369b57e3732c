"""A machine that people log in to over SSH."""

import os
import shlex
from pathlib import Path

from tests.lab import containers
from tests.lab.box import Box
from tests.lab.machine import USER, Machine
from tests.lab.netfs import NetFs
from tests.lab.paths import CACHE
from tests.lab.process import run

_NOISE = "echo Welcome to the lab; printf 'no newline'; sh -c 'echo quota nearly used >&2'\n"  # valid in every shell
_MORTAL_SESSION = """LAB_SESSION=$$ sh -c "$SSH_ORIGINAL_COMMAND"
kill -KILL $(grep -lxz LAB_SESSION=$$ /proc/[0-9]*/environ 2> /dev/null | cut -d/ -f3) 2> /dev/null
exit 0
"""
_RC_FILES = (".bashrc", ".profile", ".cshrc", ".config/fish/config.fish")


class Host(Machine):
    """Adds its name to the box's ssh_config. With `via`, it takes logins only through that host."""

    def __init__(
        self,
        box: Box,
        name: str,
        *,
        user: str = USER,
        homes: Path | NetFs | None = None,
        port: int = 22,
        via: "Host | None" = None,
    ) -> None:
        super().__init__(box, name, user=user, homes=homes)
        self.port = port
        self._sshd = {
            "ListenAddress": f"{self.address}:{port}",
            "HostKey": "/etc/ssh/lab_key",
            "AuthorizedKeysFile": "/etc/ssh/authorized_keys",
            "AllowUsers": f"{user}@{via.address}" if via else user,
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "Subsystem": "sftp internal-sftp",
        }
        if "PYTEST_VERSION" in os.environ:  # benchmarks keep the default, which costs a third of a second a login
            self._sshd["KexAlgorithms"] = "curve25519-sha256"
        key = self.path("/etc/ssh/lab_key")
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key])
        self.write("/etc/ssh/authorized_keys", box.key.with_suffix(".pub").read_text())
        known_hosts = self.folder / "known_hosts"
        known_as = self.address if port == 22 else f"[{self.address}]:{port}"
        known_hosts.write_text(f"{known_as} {key.with_suffix('.pub').read_text()}")
        options = {
            "HostName": self.address,
            "Port": port,
            "User": user,
            "IdentityFile": f'"{box.key}"',
            "IdentitiesOnly": "yes",
            "UserKnownHostsFile": f'"{known_hosts}"',
            **({"ProxyJump": via.name} if via else {}),
        }
        box.write(box.ssh_config, f"Host {name}\n{_config(options, indent='  ')}", append=True)
        self.add_service(self._start_sshd)

    def set_shell(self, path: str) -> None:
        self.run(f"usermod --shell {shlex.quote(path)} {self.user}", root=True)

    def make_noisy(self) -> None:
        """Have bash, tcsh and fish print on stdout and stderr at every login, and sshd show a banner."""
        for name in _RC_FILES:
            self.run(f"mkdir -p $(dirname {name}) && cat >> {name}", input=_NOISE)
        self.write("/etc/ssh/banner", "Authorised users only.\n")
        self._reconfigure(Banner="/etc/ssh/banner")

    def refuse_logins(self) -> None:
        """New logins get "Permission denied". Open connections live on."""
        self._reconfigure(AuthorizedKeysFile="none", PasswordAuthentication="no")

    def allow_logins(self) -> None:
        self._reconfigure(AuthorizedKeysFile="/etc/ssh/authorized_keys", PasswordAuthentication="no")

    def require_password(self, password: str) -> None:
        """Refuse the key and accept this password, until `allow_logins`."""
        self.run("chpasswd --crypt-method SHA512", root=True, input=f"{self.user}:{password}\n")
        self._reconfigure(AuthorizedKeysFile="none", PasswordAuthentication="yes")

    def kill_at_logout(self) -> None:
        """End all that a login started when its command does, as logind's KillUserProcesses=yes would."""
        self.write("/etc/ssh/session", _MORTAL_SESSION)
        self._reconfigure(ForceCommand="sh /etc/ssh/session")

    def limit_logins(self, at_once: int) -> None:
        """Drop a new connection while this many have yet to log in."""
        self._reconfigure(MaxStartups=str(at_once))

    def throttle(self, rate: str | None) -> None:
        """Limit what the machine receives, as in "80mbit"."""
        change = f"replace dev {self._port} root tbf rate {rate} burst 256k latency 50ms"
        self.box.run(f"tc qdisc {change if rate else f'delete dev {self._port} root'}")

    @property
    def refusals(self) -> int:
        """How many logins it has turned away."""
        return self.sshd_log.count("Connection closed by authenticating user")

    @property
    def sshd_log(self) -> str:
        """Has a line for each login, accepted or not."""
        return self.path("/var/log/sshd.log").read_text()

    def install_conda(self) -> None:
        self.install(CACHE / "conda/micromamba")

    def start_docker(self) -> None:
        """Call it before the user logs in: a connection that is already open lacks the docker group."""
        containers.start_docker(self)

    def install_podman(self) -> None:
        containers.install_podman(self)

    def _start_sshd(self) -> None:
        self.write("/etc/ssh/sshd_config", _config(self._sshd))
        self.start_daemon("sshd", "/usr/sbin/sshd -D -e")
        self.wait_for("test -s /run/sshd.pid")

    def _reconfigure(self, **options: str) -> None:
        self._sshd |= options
        self.write("/etc/ssh/sshd_config", _config(self._sshd))
        if self.is_on:
            self.run("pid=$(cat /run/sshd.pid) && rm /run/sshd.pid && kill -HUP $pid", root=True)
            self.wait_for("test -s /run/sshd.pid")


def _config(options: dict, indent: str = "") -> str:
    return "".join(f"{indent}{name} {value}\n" for name, value in options.items())
