"""A kubeconfig's credential plugin. The official client would wait for one for ever, and only log its error."""

import contextlib
import json
import math
import os
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime

from monkey.providers.contract import Trouble
from monkey.providers.kubernetes.manifests import Object

TIMEOUT = 20.0
_RENEW_EARLY = 10.0


@dataclass(frozen=True)
class Credentials:
    token: str | None = field(default=None, repr=False)
    certificate: str | None = field(default=None, repr=False)  # followed by its key
    expires: float = math.inf


class Plugin:
    """Any thread may ask for credentials. It runs once at a time, and only when they have expired or been refused."""

    def __init__(self, settings: Object, folder: str, cluster: Object) -> None:
        """`settings` is a user's `exec`, from a kubeconfig in `folder`."""
        self.source = (settings, folder, cluster)
        self._lock = threading.Lock()
        self._known: Credentials | None = None
        self._failure: tuple[float, str] = (0, "")  # until when it stands
        self._process: subprocess.Popen[bytes] | None = None

    def credentials(self) -> Credentials:
        """Blocks."""
        with self._lock:
            if (known := self._known) and time.time() < known.expires - _RENEW_EARLY:
                return known
            if (began := time.monotonic()) < self._failure[0]:
                raise Trouble(self._failure[1])
            try:
                self._known = known = self._run()
            except Trouble as error:
                # Those who waited meanwhile are told at once, and do not each wait as long again.
                self._failure = 2 * time.monotonic() - began + 1, str(error)
                raise
            return known

    def forget(self) -> None:
        self._known = None

    def stop(self) -> None:
        if (process := self._process) and process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def _run(self) -> Credentials:
        settings, folder, cluster = self.source
        command = str(settings["command"])
        argv = [os.path.join(folder, command) if "/" in command else command, *map(str, settings.get("args") or ())]
        spec = {"interactive": False, **({"cluster": cluster} if settings.get("provideClusterInfo") else {})}
        asked = {"apiVersion": settings.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        env = {**os.environ, **{each["name"]: str(each["value"]) for each in settings.get("env") or ()}}
        env["KUBERNETES_EXEC_INFO"] = json.dumps(asked)

        def trouble(
            what: str, said: str, advice: str = "see that `kubectl get pods` works, which may log you in"
        ) -> Trouble:
            said = " ".join(said.split())[-500:]
            return Trouble(
                f"the kubeconfig's credential plugin `{command}` {what}{f' ({said})' * bool(said)}; {advice}"
            )

        # Files, since a browser that it starts would hold a pipe open.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            try:
                self._process = process = subprocess.Popen(
                    argv,
                    cwd=folder,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                hint = f"{error.strerror}. {settings.get('installHint') or ''}"
                raise trouble("cannot be run", hint, "put it on your PATH, then run `monkey core stop`") from None
            try:
                failure = f"failed with status {status}" if (status := process.wait(TIMEOUT)) else None
            except subprocess.TimeoutExpired:
                self.stop()
                process.wait()
                failure = f"gave no answer in {TIMEOUT:g} s"
            errors.seek(0)
            output.seek(0)
            said = errors.read().decode(errors="replace")
            if failure:
                raise trouble(failure, said)
            try:
                return _parse(json.load(output)["status"])
            except (ValueError, LookupError, TypeError, AttributeError):  # Its output may hold a token all the same.
                raise trouble("printed no credentials", said) from None


def _parse(status: Object) -> Credentials:
    expires = datetime.fromisoformat(when).timestamp() if (when := status.get("expirationTimestamp")) else math.inf
    if status.get("token") and not status.get("clientCertificateData"):
        return Credentials(status["token"], None, expires)
    return Credentials(status.get("token"), f"{status['clientCertificateData']}\n{status['clientKeyData']}", expires)
