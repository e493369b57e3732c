"""Keeps `gc` out of the home site's files while snapshots that nothing stored refers to yet are in use."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from monkey.agent import files
from monkey.agent.site.layout import Site


class StoreLock:
    """One file lock serves all holders, since a sweep would use up the file descriptors. It waits for a `gc` to end."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._lock = contextlib.ExitStack()
        self._holders = 0

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        while not self._holders:
            try:
                self._lock.enter_context(self._site.store.lock(timeout=0))
                break
            except files.Busy:
                await asyncio.sleep(0.05)
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                self._lock.close()
