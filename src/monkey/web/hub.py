"""What the routes share while the dashboard is on."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request

from monkey.agent import files
from monkey.core.app import Core
from monkey.core.store.db.database import Database
from monkey.providers.transport.timeouts import wait_at_most
from monkey.web.totals import Totals

T = TypeVar("T")


class Hub:
    def __init__(self, core: Core, closing: asyncio.Event) -> None:
        self.core = core
        self.closing = closing
        self.totals = Totals(core)
        self.mark = files.unique_name()  # is different after any job has changed
        self._changed = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "dashboard")
        self._reader: Database | None = None
        self._listeners = [self.beat, self.totals.note]
        core.engine.listeners += self._listeners  # type: ignore[arg-type]

    def beat(self, *_: object) -> None:
        if not self._changed.is_set():  # once for a whole transaction
            self._changed.set()
            asyncio.get_running_loop().call_soon(self._renew)

    def _renew(self) -> None:
        self.mark, self._changed = files.unique_name(), asyncio.Event()

    async def next_change(self, timeout: float) -> None:
        await wait_at_most(timeout, self._changed)

    async def read(self, query: Callable[[Database], T]) -> T:
        """On a connection and a thread of its own, so that a search through every job delays no start."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, lambda: query(self._database()))

    def _database(self) -> Database:
        if not self._reader:
            self._reader = Database(self.core.db.line.reader())
        return self._reader

    async def close(self) -> None:
        for listener in self._listeners:
            self.core.engine.listeners.remove(listener)  # type: ignore[arg-type]
        if self._reader:
            await self.read(Database.close)
        self._thread.shutdown(wait=False)


def hub_of(request: Request) -> Hub:
    hub: Hub = request.app.state.hub
    return hub
