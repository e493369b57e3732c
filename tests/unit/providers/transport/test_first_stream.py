import asyncio
import os
import socket

import pytest

from monkey.agent.site.layout import Site
from monkey.agent.site.record import Record
from monkey.agent.streams.opening import NoStream, Request
from monkey.providers.transport.connection import HERE, Transport
from monkey.providers.transport.link import Link


def test_a_stream_that_is_asked_for_as_the_core_starts_waits_for_the_first_dial(tmp_path):
    site = Site(str(tmp_path / "site"))
    os.makedirs(os.path.dirname(path := site.launch("one").record_path(1, 0)))
    Record.claim(path, attempt=1, rank=0, runner=(0, None), ending={"cause": "exited"})

    async def ask():
        transport, ours, theirs = Transport(lambda: HERE, site.path), *socket.socketpair()
        link = Link("h1", transport, site, pace=1, fetch_limit=0, on_news=print, on_change=lambda _: None)
        try:
            with ours, theirs:
                await link.streams.open(Request(launch="one", endpoint="presence", arguments={}), theirs, bulk=True)
        finally:
            await link.close()

    with pytest.raises(NoStream, match="its command has ended"):  # Only the machine knows that.
        asyncio.run(ask())
