"""The connection that commands and the Python API use."""

import os
import socket
from collections.abc import Collection, Mapping

from monkey.client.connection import handover
from monkey.client.connection.requests import Requester
from monkey.client.connection.sockets import NotRunning
from monkey.common.home import Home


class Client(Requester):
    """Sends requests to the core. It starts a core if none answers, and replaces one of an older build.

    If no core can be started, a request raises MonkeyError with what the core said.
    """

    def __init__(
        self,
        home: Home | None = None,
        *,
        autostart: bool = True,
        secrets: Collection[str] = (),
        environ: Mapping[str, str] = os.environ,
        timeout: float | None = None,
    ) -> None:
        """A core that is started from here does not inherit the variables that `secrets` names.

        Without `autostart`, no core is started or replaced.
        """
        super().__init__(home, environ=environ, timeout=timeout)
        self.autostart = autostart
        self.secrets = secrets

    def _connect(self) -> socket.socket:
        if not self.autostart:
            return super()._connect()
        if self.far:
            handover.consider_far(self)
            return self.far.connect(autostart=True)
        try:
            while True:
                connected = super()._connect()
                if not handover.is_new(self.home):
                    return connected
                connected.close()
                handover.consider(self.home, self.secrets)
        except NotRunning:
            self.home.create()
        from monkey.client.connection.launcher import start_core

        return start_core(self.home, self.secrets)
