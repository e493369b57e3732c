"""Two-way requests: streams into jobs, and for a client on another machine also files, shells and the dashboard."""

import functools
import socket
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from monkey.agent import wire
from monkey.agent.site.layout import Site
from monkey.agent.storage import transfer
from monkey.agent.streams.opening import NoStream, refusal
from monkey.common.errors import Forbidden, MonkeyError, UsageError
from monkey.core.api import machines
from monkey.core.api.common import Calling, Given, for_everyone
from monkey.core.api.http.duplex import Duplex, FramedDuplex
from monkey.core.auth.team import Team
from monkey.core.launches.registry import Registry
from monkey.core.services import shells
from monkey.core.services.dashboard import Dashboard
from monkey.core.services.streams import JobStreams, Target

router = APIRouter(prefix="/v1/lines")


@router.post("/upload")
@for_everyone
async def upload(request: Request, site: Given[Site]) -> Response:
    """The client names its `roots` and offers them. They are safe from `gc` until it says more or hangs up."""

    def take(channel: wire.Channel) -> None:
        with site.store.lock():
            transfer.fetch(site.store, channel, channel.receive()["roots"])
            channel.receive()

    return Duplex.to_thread(request, take, wire.TIMEOUT)


@router.post("/download")
@for_everyone
async def download(request: Request, site: Given[Site]) -> Response:
    """The client fetches snapshots, by the digests that it was told."""
    return Duplex.to_thread(request, functools.partial(transfer.offer, site.store), wire.TIMEOUT)


@router.post("/shell")
async def shell(request: Request, registry: Given[Registry], to: str) -> Response:
    """`to` is a machine. A job is entered by a stream."""
    ssh = machines.ssh_to(registry, *machines.place_named(registry, to))
    return Duplex.to_thread(request, functools.partial(shells.attend, ssh=ssh))


@router.post("/stream")
@for_everyone
async def stream(
    request: Request,
    streams: Given[JobStreams],
    team: Given[Team],
    caller: Calling,
    job: str,
    endpoint: str,
    arguments: Annotated[str, Query(max_length=1 << 15)] = "{}",
    rank: int = 0,
    bulk: bool = False,
    known: str | None = None,
    call_back: str | None = None,
) -> Response:
    """A stream to an endpoint in a running job. A first frame says who answered, or why nobody did.

    A client on this machine names a socket to `call_back`. The stream then goes there, past the core's event loop.
    """
    try:
        target = Target(job, rank, endpoint, wire.unpack(arguments.encode()), bulk)
    except wire.Broken:
        raise UsageError("A stream's `arguments` must be a JSON object.") from None
    if call_back and caller is not team.host:
        raise Forbidden("Only the core's own account can be called back.")
    try:
        if call_back:
            with socket.socket(socket.AF_UNIX) as end:
                end.setblocking(False)
                end.connect(call_back)
                return Response(wire.pack(await streams.open(caller, target, end, known)))
        ours, end = socket.socketpair()
        with ours, end:
            greeting = wire.pack(await streams.open(caller, target, end, known))
            return FramedDuplex(request, ours.dup(), greeting)
    except NoStream as error:
        return Response(wire.pack(refusal(error)))


@router.post("/web")
@for_everyone
async def to_dashboard(request: Request, dashboard: Given[Dashboard], caller: Calling) -> Response:
    """One connection to the dashboard, which knows it by its port as this caller's."""
    end = _dial(dashboard.port)
    dashboard.visitors[port := end.getsockname()[1]] = caller
    return Duplex(request, end, lambda: dashboard.visitors.pop(port))


def _dial(port: int | None) -> socket.socket:
    if not port:
        raise MonkeyError("It has been turned off.")
    end = socket.create_connection(("127.0.0.1", port), 1)  # the listener is this process's, so the kernel answers
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return end
