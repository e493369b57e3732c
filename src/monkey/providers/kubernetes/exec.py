"""A command in a pod, as `kubectl exec -i` would run it."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import tempfile
import threading

import aiohttp

from monkey.providers.errors import Trouble
from monkey.providers.kubernetes.api import ROLE_ADVICE, Cluster, Login
from monkey.providers.kubernetes.manifests import CONTAINER
from monkey.providers.transport.connection import in_thread

_STDIN, _STDOUT, _STDERR, _STATUS = range(4)  # the first byte of each message
_PIECE = 1 << 18


class Exec:
    """Stands for a process. It has a thread and a loop of its own, so that files do not hold up the core."""

    def __init__(self, login: Login, pod: str, argv: list[str], stream: socket.socket, errors: int) -> None:
        self.returncode: int | None = None
        self._login = login
        self._url = f"{login.server}/api/v1/namespaces/{login.namespace}/pods/{pod}/exec"
        self._query = [*(("command", word) for word in argv), ("container", CONTAINER)]
        self._query += [(name, "true") for name in ("stdin", "stdout", "stderr")]
        self._stream, self._errors = stream.dup(), os.dup(errors)
        self._status = 255
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._carry())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def poll(self) -> int | None:
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        self._thread.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("exec", timeout or 0)
        return self.returncode

    def kill(self) -> None:
        with contextlib.suppress(RuntimeError):  # it has ended
            self._loop.call_soon_threadsafe(self._task.cancel)

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._task)
        except aiohttp.WSServerHandshakeError as error:
            self._say(f"exec was refused with HTTP {error.status}" + f"; {ROLE_ADVICE}" * (error.status == 403))
        except (Exception, asyncio.CancelledError) as error:
            self._say(str(error))
        finally:
            self._loop.close()
            os.close(self._errors)
            self.returncode = self._status
            self._stream.close()

    def _say(self, words: str | bytes) -> None:
        with contextlib.suppress(OSError):
            os.write(self._errors, words if isinstance(words, bytes) else f"\n{words}".encode())

    async def _carry(self) -> None:
        self._stream.setblocking(False)
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_connect=10)) as session,
            session.ws_connect(
                self._url,
                params=self._query,
                protocols=["v4.channel.k8s.io"],
                max_msg_size=0,
                timeout=aiohttp.ClientWSTimeout(ws_close=0.3),
                **self._login.arguments(),
            ) as pod,
        ):
            halves = [asyncio.create_task(self._send(pod)), asyncio.create_task(self._receive(pod))]
            try:
                await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for half in halves:
                    half.cancel()
                await asyncio.gather(*halves, return_exceptions=True)

    async def _send(self, pod: aiohttp.ClientWebSocketResponse) -> None:
        while data := await self._loop.sock_recv(self._stream, _PIECE):
            await pod.send_bytes(bytes([_STDIN]) + data)

    async def _receive(self, pod: aiohttp.ClientWebSocketResponse) -> None:
        async for message in pod:
            if message.type is not aiohttp.WSMsgType.BINARY or len(message.data) < 2:
                continue
            channel, data = message.data[0], message.data[1:]
            if channel == _STDOUT:
                await self._loop.sock_sendall(self._stream, data)
            elif channel == _STDERR:
                self._say(data)
            elif channel == _STATUS:
                self._hear_status(json.loads(data))

    def _hear_status(self, status: dict[str, str]) -> None:
        code = status.get("message", "0").rpartition(" ")[2]
        if code.isdigit():
            self._status = int(code)
        else:
            self._say(status["message"])


async def write_file(cluster: Cluster, pod: str, path: str, data: bytes) -> None:
    """Only the pod's user can read it. The bytes travel on stdin, since a command line is logged."""
    argv = ["sh", "-c", 'umask 077 && head -c "$1" > "$0.part" && mv "$0.part" "$0"', path, str(len(data))]

    def run() -> None:
        assert cluster.login
        ours, theirs = socket.socketpair()
        with ours, tempfile.TemporaryFile() as errors:
            with theirs:
                process = Exec(cluster.login, pod, argv, theirs, errors.fileno())
            try:
                ours.settimeout(60)
                ours.sendall(data)
                status = process.wait(60)
            except (OSError, subprocess.TimeoutExpired):
                process.kill()
                status = 255
            if status:
                errors.seek(0)
                raise Trouble(f"its secrets could not be sent to {pod}: {errors.read(300).decode(errors='replace')}")

    await in_thread(run)
