"""For a client on another machine, what one on this machine does itself: files, shells and loopback ports."""

import functools
import socket

from fastapi import APIRouter, Request, Response

from monkey.agent import wire
from monkey.agent.storage import transfer
from monkey.common.errors import Forbidden, MonkeyError
from monkey.core.api import machines, ray
from monkey.core.api.common import caller_of, core_of, for_everyone
from monkey.core.api.duplex import Duplex
from monkey.core.auth import rights
from monkey.core.daemon.dashboard import dashboard_of
from monkey.core.services import shells

router = APIRouter(prefix="/v1/lines")


@router.post("/upload")
@for_everyone
async def upload(request: Request) -> Response:
    """The client names its `roots` and offers them. They are safe from `gc` until it says more or hangs up."""
    store = core_of(request).site.store

    def take(channel: wire.Channel) -> None:
        with store.lock():
            transfer.fetch(store, channel, channel.receive()["roots"])
            channel.receive()

    return Duplex.to_thread(request, take, wire.TIMEOUT)


@router.post("/download")
@for_everyone
async def download(request: Request) -> Response:
    """The client fetches snapshots, by the digests that it was told."""
    return Duplex.to_thread(request, functools.partial(transfer.offer, core_of(request).site.store), wire.TIMEOUT)


@router.post("/shell")
@for_everyone
async def shell(request: Request, to: str) -> Response:
    """`to` is as for /v1/route."""
    core, caller = core_of(request), caller_of(request)
    name, instance, _ = machines.destination(core, caller, to)
    if not caller.admin and (why := rights.why_off(core, core.registry.get(name).spec)):
        raise Forbidden(f"{why}.")
    ssh = machines.ssh_to(core, name, instance)
    return Duplex.to_thread(request, functools.partial(shells.attend, ssh=ssh))


@router.post("/ray")
@for_everyone
async def to_ray(request: Request, job: str) -> Response:
    """One connection to a Ray job's dashboard."""
    return Duplex(request, _dial(ray.port_of(request, job)))


@router.post("/web")
@for_everyone
async def to_dashboard(request: Request) -> Response:
    """One connection to the dashboard, which knows it by its port as this caller's."""
    dashboard = dashboard_of(core_of(request))
    end = _dial(dashboard.port)
    dashboard.visitors[port := end.getsockname()[1]] = caller_of(request)
    return Duplex(request, end, lambda: dashboard.visitors.pop(port))


def _dial(port: int | None) -> socket.socket:
    if not port:
        raise MonkeyError("It has been turned off.")
    end = socket.create_connection(("127.0.0.1", port), 1)  # the listener is this process's, so the kernel answers
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return end
