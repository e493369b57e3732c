"""A port on this machine that leads to a job's Ray dashboard, by whatever way the core reaches the job's site.

Each connection gets a shell of its own there, so it needs no port forwarding, which clusters often forbid.
"""

import asyncio
import contextlib
import json
import shlex
from collections.abc import AsyncIterator
from dataclasses import dataclass

from monkey.agent.files import CHUNK
from monkey.providers.errors import Trouble
from monkey.providers.transport import bundle
from monkey.providers.transport.connection import Connection, in_thread
from monkey.providers.transport.link import Link

_MARKER = "monkey-tunnel"
_TIMEOUT = 60

# Reads what `monkey_ray.py` wrote, and then joins its own input and output to the dashboard.
_RELAY = """\
import json, os, socket, sys, threading
marker, folder = sys.argv[1:]
def say(**facts):
    print("\\n" + marker, json.dumps(facts), flush=True)
try:
    place, token = json.load(open(folder + "/dashboard.json")), open(folder + "/token").read()
    far = socket.create_connection((place["host"], place["port"]), 10)
except FileNotFoundError:
    sys.exit(say(trouble="its Ray cluster is still starting; try again in a moment"))
except ConnectionRefusedError:
    sys.exit(say(trouble="its Ray has no dashboard; that needs `ray[default]` in the job's requirements"))
except OSError as error:
    sys.exit(say(trouble=f"{socket.gethostname()} cannot reach it ({error})"))
far.settimeout(None)
say(token=token)
def pour(read, write):
    try:
        while data := read(65536):
            write(data)
    finally:
        os._exit(0)
def show(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
threading.Thread(target=pour, args=(lambda size: os.read(0, size), far.sendall)).start()
pour(far.recv, show)
"""


@dataclass
class _Line:
    token: str
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class Tunnel:
    """The core opens one when the user asks for a job's dashboard. A visit that cannot reach that is closed."""

    def __init__(self, link: Link, folder: str) -> None:
        """`folder` is where rank 0 keeps Ray's files at the site."""
        self.link = link
        self.folder = folder
        self.port = 0
        self._server: asyncio.Server | None = None
        self._visits: set[asyncio.Task[None]] = set()

    async def token(self) -> str:
        """Raises Trouble unless the dashboard answers."""
        async with self._dial() as line:
            return line.token

    async def listen(self, port: int) -> None:
        """In place of any port before. 0 takes one that is free."""
        server = await asyncio.start_server(self._admit, "127.0.0.1", port)
        self.close()
        self._server, self.port = server, server.sockets[0].getsockname()[1]

    async def keep_awake(self) -> None:
        """A link that nobody uses may give up its pod, and the visits run there."""
        if self._visits:
            with contextlib.suppress(Trouble):
                await self.link.ready()

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._server, self.port = None, 0
        for visit in self._visits:
            visit.cancel()

    def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        visit = asyncio.create_task(self._serve(reader, writer))
        self._visits.add(visit)
        visit.add_done_callback(self._visits.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(Trouble, OSError):
            if not (request := await reader.read(CHUNK)):  # browsers open connections that they may never use
                return
            async with self._dial() as line, asyncio.TaskGroup() as both:
                line.writer.write(request)
                both.create_task(_pour(reader, line.writer))
                both.create_task(_pour(line.reader, writer))

    @contextlib.asynccontextmanager
    async def _dial(self) -> AsyncIterator[_Line]:
        await self.link.ready()
        connection = Connection(self.link.transport)
        try:
            reader, writer = await asyncio.open_unix_connection(sock=connection.socket.dup())
            with contextlib.closing(writer):
                words = shlex.join(["-I", "-S", "-c", _RELAY, _MARKER, self.folder])
                writer.write(f"exec {bundle.interpreter(self.link.transport.python)} {words}\n".encode())
                if not (said := await _greeting(reader)):
                    raise Trouble(f"{self.link.name} did not answer ({connection.last_words()[-300:]})")
                if "trouble" in said:
                    raise Trouble(said["trouble"])
                yield _Line(said["token"], reader, writer)
        finally:
            await in_thread(connection.close)


async def _greeting(reader: asyncio.StreamReader) -> dict[str, str]:
    """It follows whatever the login prints. Empty if it never comes."""
    with contextlib.suppress(OSError):
        async with asyncio.timeout(_TIMEOUT):
            async for line in reader:
                if line.startswith(f"{_MARKER} ".encode()):
                    return dict(json.loads(line[len(_MARKER) :]))
    return {}


async def _pour(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    """Closing the sink ends the other direction too."""
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(CHUNK):
            sink.write(data)
            await sink.drain()
