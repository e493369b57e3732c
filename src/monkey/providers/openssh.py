"""The system's `ssh`, so that aliases, ProxyJump, agents and open masters work as they do for the user."""

import hashlib
import os
import re

from monkey._home import Home

_REFUSED = re.compile(
    r"Permission denied \(|Permission denied, please|Host key verification failed|Too many authentication failures"
)


class OpenSsh:
    """One provider's way to its hosts."""

    def __init__(self, home: Home, provider: str, config: str | None) -> None:
        self.home = home
        self.provider = provider
        self.config = home.locate(config) if config else None

    def master_socket(self, host: str) -> str:
        """Where `monkey provider login` keeps its connection."""
        return self.home.socket(hashlib.sha256(f"{self.config} {host}".encode()).hexdigest()[:12])

    def base(self, host: str) -> list[str]:
        """`ssh` and the options of every connection, to which a caller adds its own, then `--` and the host."""
        argv = ["ssh", *(["-F", self.config] if self.config else [])]
        # No connection becomes a master: each would then hang on another, which may be the one that is cut.
        argv += ["-oControlMaster=no", "-oRemoteCommand=none", "-oConnectTimeout=10"]
        argv += ["-oServerAliveInterval=5", "-oServerAliveCountMax=3"]
        if os.path.exists(master := self.master_socket(host)):
            argv += ["-S", master.replace("%", "%%")]
        return argv

    def shell(self, host: str) -> list[str]:
        """An `sh` on the host that reads its script from stdin, whatever the login shell is. It never prompts."""
        return [*self.base(host), "-T", "-oBatchMode=yes", "-oClearAllForwardings=yes", "--", host, "sh -s"]

    def refusal(self, said: str) -> str | None:
        """Trying a refused login again and again gets accounts locked, so the user is told what to do instead."""
        if not _REFUSED.search(said):
            return None
        name = self.provider
        return f"run `monkey provider login {name}`, or mend your key and run `monkey provider check {name}`"
