"""Where the core would touch the outside world, it is given the simulated one. The home's files are real."""

import asyncio
import contextlib
import logging
import os
import time
from types import SimpleNamespace
from unittest import mock

from monkey.agent import files
from monkey.core.jobs import lifecycle
from monkey.core.launches import registry
from monkey.core.store import ballast
from monkey.providers import loading
from monkey.providers.base.machines import MachineProvider
from monkey.providers.cloud import access, boot
from monkey.providers.cloud.provider import CloudProvider
from monkey.providers.transport import connection, link
from monkey.providers.transport.bulk import Bulk
from monkey.spec.providers.clouds import Cloud
from tests.simulation import network
from tests.simulation.world import DiskIsFull, Planted

_CLOUD = Cloud("A simulated cloud.", f"{__name__}:backend")

world = None  # the one whose story is being told


def backend(account):
    return world.cloud


def _thread(target, daemon):
    return SimpleNamespace(start=lambda: world.sooner_or_later(target))


class _Errors(logging.Handler):
    """The core logs an error that it did not expect, and goes on."""

    def emit(self, record):
        if record.exc_info:
            world.note_error(record.exc_info[1])


def _unless_the_disk_is_full(write):
    def sometimes(*arguments, **options):
        if world.is_disk_full:
            raise DiskIsFull
        write(*arguments, **options)

    return sometimes


def _with_a_bug(placed):
    """It strikes when placement has taken jobs from the queue."""

    def sometimes(job, *arguments):
        if world.strikes("placement raises"):
            raise Planted
        return placed(job, *arguments)

    return sometimes


def _forgetful(observe):
    async def sometimes(self, instance, launches):
        found = await observe(self, instance, launches)
        if world.strikes("launch left out"):
            del found[world.random.choice(launches)]
        return found

    return sometimes


@contextlib.contextmanager
def replaced():
    """For any number of stories. Nothing else in this process can read the clock meanwhile."""
    logger = logging.getLogger("monkey")
    patches = [
        mock.patch.multiple(time, time=lambda: world.date(), monotonic=lambda: world.now),
        mock.patch.object(os, "urandom", lambda size: world.entropy.randbytes(size)),
        mock.patch.object(connection, "threading", SimpleNamespace(Thread=_thread)),
        mock.patch.object(link, "Connection", lambda transport: network.Connection(world, transport)),
        mock.patch.object(asyncio, "open_unix_connection", network.open_streams),
        mock.patch.multiple(Bulk, **network.transfers(lambda: world)),
        mock.patch.object(registry, "load_providers", lambda path: world.providers),
        mock.patch.multiple(access, cloud_of=lambda kind: _CLOUD, _ssh_keygen=lambda *_: "ssh-ed25519 key"),
        mock.patch.object(loading, "cloud_types", lambda: ["simulated"]),
        mock.patch.object(boot, "script", lambda *_: "#!/bin/sh"),
        mock.patch.object(ballast, "_SIZE", 1),
        mock.patch.object(files, "write_atomically", _unless_the_disk_is_full(files.write_atomically)),
        mock.patch.multiple(logger, handlers=[_Errors()], propagate=False),
        mock.patch.object(lifecycle, "placed", _with_a_bug(lifecycle.placed)),
        mock.patch.object(MachineProvider, "observe", _forgetful(MachineProvider.observe)),
        mock.patch.object(CloudProvider, "observe", _forgetful(CloudProvider.observe)),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        yield
