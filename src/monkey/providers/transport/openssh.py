"""The system's `ssh`, so that aliases, ProxyJump, agents and open masters work as they do for the user."""

import functools
import hashlib
import os
import re
import subprocess
from dataclasses import dataclass

from monkey.common.home import Home
from monkey.common.ssh_messages import is_refusal


@dataclass(frozen=True)
class OpenSsh:
    """The way to one host."""

    home: Home
    provider: str
    address: str
    options: tuple[str, ...] = ()
    timeout: int = 10  # seconds, for the host to answer

    @property
    def master_socket(self) -> str:
        """Where `monkey provider login` keeps its connection."""
        login = ascii((self.provider, self.address, self.options))
        return self.home.socket(hashlib.sha256(login.encode()).hexdigest()[:12])

    def command(self) -> list[str]:
        """Add a line for the login shell. It never prompts."""
        return self._session("-T", "-oBatchMode=yes", "-oClearAllForwardings=yes")

    def shell(self) -> list[str]:
        """An `sh` on the host that reads its script from stdin, whatever the login shell is."""
        return [*self.command(), "sh -s"]

    def bulk_shell(self) -> list[str]:
        """Like `shell`, with AES-GCM first if the user's ciphers include it: CPUs do it several times faster."""
        return ["ssh", *self._fastest_ciphers, *self.shell()[1:]]

    @functools.cached_property
    def _fastest_ciphers(self) -> list[str]:
        try:
            settings = subprocess.run(self._argv("-G"), stdin=subprocess.DEVNULL, capture_output=True, timeout=2).stdout
        except (OSError, subprocess.TimeoutExpired):
            return []
        allowed = re.search(r"^ciphers (\S+)$", settings.decode(errors="replace"), re.MULTILINE)
        ordered = sorted(allowed[1].split(","), key=lambda name: "-gcm" not in name) if allowed else []
        return [f"-oCiphers={','.join(ordered)}"] if ordered else []

    def terminal(self) -> list[str]:
        """Like `command`, for a person."""
        return self._session("-t")

    def master(self) -> list[str]:
        """Asks for whatever the login needs, then stays behind for the other connections to share."""
        stay = ["-f", "-N", "-oControlMaster=yes", "-oControlPersist=yes", "-oClearAllForwardings=yes"]
        # It sits out five minutes of silence, since only a person can open another.
        alive = ["-oServerAliveInterval=30", "-oServerAliveCountMax=10"]
        return self._argv(*stay, *alive, "-oBatchMode=no", *self._shared())

    def tell_master(self, what: str) -> list[str]:
        return self._argv("-O", what, *self._shared())

    def refusal(self, said: str) -> str | None:
        """Trying a refused login again and again gets accounts locked, so the user is told what to do instead."""
        if not is_refusal(said):
            return None
        name = self.provider
        if "HOST IDENTIFICATION HAS CHANGED" in said:
            return f"its host key has changed; if it should have, `ssh-keygen -R` it and `monkey provider login {name}`"
        return f"run `monkey provider login {name}`, or mend your key and run `monkey provider check {name}`"

    def _session(self, *options: str) -> list[str]:
        # No connection becomes a master: each would then hang on another, which may be the one that is cut.
        # The log level is fixed because a quiet ssh would hide a refusal.
        own = ["-oControlMaster=no", "-oLogLevel=ERROR", "-oServerAliveInterval=5", "-oServerAliveCountMax=3"]
        return self._argv(*options, *own, *(self._shared() if os.path.exists(self.master_socket) else []))

    def _shared(self) -> list[str]:
        return ["-S", self.master_socket.replace("%", "%%")]

    def _argv(self, *options: str) -> list[str]:
        """Ours come first, as ssh takes the first value that it is given."""
        common = ["-oRemoteCommand=none", f"-oConnectTimeout={self.timeout}"]
        return ["ssh", *options, *common, *self.options, "--", self.address]
