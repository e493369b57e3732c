"""Connections from the core to agents. Each request and reply waits in the world until the schedule delivers it."""

import asyncio
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from monkey.agent import files, wire
from monkey.agent.storage import outline
from monkey.providers.contract import Trouble, Unreachable
from tests.simulation import snapshots

_HEARTBEATS = ("describe", "survey_gpus", "lease")  # these are answered at once, unless the line is cut


class Refused(Exception):
    """An agent's answer that it could not do what was asked."""


@dataclass(eq=False)
class Request:
    site: Any
    op: str
    arguments: dict

    def serve(self, kind="request"):
        if self.op not in _HEARTBEATS:
            self.site.world.tell(kind, f"{self.site.name} {self.op} {_subject(self.arguments)}")
        try:
            return {"result": getattr(self.site, self.op)(**self.arguments)}
        except Refused as error:
            return {"error": str(error)}

    @property
    def changes_something(self):
        return self.arguments.get("ask", self.op) in ("start", "stage", "stop", "release", "tell")


def _subject(arguments):
    orders = [arguments["order"]] if "order" in arguments else [order for order, _ in arguments.get("orders", ())]
    shown = (arguments[key] for key in ("ask", "name", "names", "launch", "endings", "keep_logs") if arguments.get(key))
    return " ".join([*map(str, shown), *(order["launch"] for order in orders)])


class Connection:
    """Stands in for the ssh process to one agent, and for both ends of its socket."""

    process = SimpleNamespace(returncode=255)

    def __init__(self, world, transport):
        self.world, self.site = world, world.addresses[transport.ssh.address]
        self.socket = self.transport = self
        self.reader = asyncio.StreamReader()
        self.is_open = False
        self.requests, self.replies = deque(), deque()
        self._transfers = []

    def greet(self, role):
        if not self.site.is_reachable:
            raise wire.Broken("no route to host")
        self.is_open, self.site.connection, self.site.heard_at = True, self, self.world.now

    def dup(self):
        return self

    def last_words(self):
        return ""

    def write(self, frame):
        message = wire.unpack(frame[wire.HEADER.size :])
        request = Request(self.site, message["op"], message["arguments"])

        def reply(answer):
            self.reader.feed_data(wire.pack({"id": message["id"], **answer}))

        if request.op in _HEARTBEATS and self.carries:
            reply(request.serve())
        else:
            self.requests.append((request, reply))

    async def transfer(self, op, **arguments):
        if not self.is_open:
            raise Unreachable(f"{self.site.name} is unreachable")
        self._transfers.append(answer := asyncio.get_running_loop().create_future())
        self.requests.append((Request(self.site, op, arguments), lambda it: answer.done() or answer.set_result(it)))
        if "error" in (found := await answer):
            raise Trouble(found["error"])
        return found["result"]

    @property
    def carries(self):
        return self.is_open and self.site.is_reachable

    def notify(self, launch):
        if self.carries:
            self.reader.feed_data(wire.pack({"news": [launch]}))

    def serve_next(self):
        request, reply = self.requests.popleft()
        for stray in list(self.world.strays) if request.op in ("stop", "release") else ():
            is_its_start = stray.op == "start" and stray.arguments["order"]["launch"] == request.arguments["name"]
            if is_its_start and self.world.random.random() < 0.5:  # the worst moment for it
                self.world.strays.remove(stray)
                stray.serve("late request")
        self.replies.append((reply, request.serve()))

    def answer_next(self):
        reply, answer = self.replies.popleft()
        reply(answer)

    def abort(self):
        """What it had sent may yet reach the agent at the far end, at any time."""
        if self.is_open:
            self.is_open = False
            self.world.strays += [request for request, _ in self.requests if request.changes_something]
            self.reader.feed_eof()
            for answer in self._transfers:
                if not answer.done():
                    answer.set_exception(Unreachable(f"{self.site.name} is unreachable"))

    def close(self):
        self.abort()
        return ""


async def open_streams(*, sock):
    return sock.reader, sock


# These take the place of `Bulk`'s methods, which would hold a blocking conversation in a thread.


def transfers(world):
    async def ask(bulk, op, **arguments):
        await bulk._check()
        return await world().addresses[bulk.transport.ssh.address].connection.transfer(op, **arguments)

    async def pull(bulk, root, job):
        if not bulk.home.store.has_tree(root):
            (await ask(bulk, "offer", root=root)).put_into(bulk.home.store)

    async def pull_part(bulk, root, job, choose):
        try:
            await pull(bulk, root, job)
        except Trouble as error:
            if isinstance(error, Unreachable):
                raise
            with bulk.home.store.writer() as writer:  # it went with the site's disk
                return outline.Part(outline.add(writer, root, {}), lost=True)
        return outline.Part(root)

    async def pull_checkpoint(bulk, job, launch, reported):
        if (store := bulk.home.checkpoints(job).store).has_tree(reported):
            return reported
        (newest := await ask(bulk, "offer_checkpoint", launch=launch)).put_into(store)
        return newest.digest

    async def mirror(bulk, launch, stream, end, *, durable):
        if files.size_of(path := bulk.home.launch(launch).stream_path(*stream)) < end:
            snapshots.write(path, await ask(bulk, "read", launch=launch, attempt=stream[0]))

    return {each.__name__: each for each in (pull, pull_part, pull_checkpoint, mirror)}
