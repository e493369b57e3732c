"""What the routes share while the dashboard is on."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from monkey.agent import files
from monkey.core.auth.team import Team
from monkey.core.launches.registry import Registry
from monkey.core.store.history import History
from monkey.core.store.job_store import JobStore
from monkey.providers.transport.timeouts import wait_at_most

T = TypeVar("T")


class Hub:
    """Tells open pages of changes, does their slow work off the loop, and knows what every page's frame shows."""

    def __init__(self, store: JobStore, registry: Registry, team: Team, closing: asyncio.Event) -> None:
        self._store = store
        self._registry = registry
        self._team = team
        self.closing = closing
        self.mark = files.unique_name()  # is different after any job or sweep has changed
        self._changed = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "dashboard")
        self._workers = ThreadPoolExecutor(2, "tables")
        self._reader: History | None = None
        for signal in (store.job_changed, store.sweep_changed, store.labels_changed):
            signal.subscribe(self.beat)

    @property
    def trouble(self) -> str | None:
        return self._store.trouble or self._registry.error

    @property
    def is_shared(self) -> bool:
        return bool(self._team.listen)

    def beat(self, *_: object) -> None:
        if not self._changed.is_set():  # once for a whole transaction
            self._changed.set()
            asyncio.get_running_loop().call_soon(self._renew)

    def _renew(self) -> None:
        self.mark, self._changed = files.unique_name(), asyncio.Event()

    async def next_change(self, timeout: float) -> None:
        await wait_at_most(timeout, self._changed)

    async def read(self, query: Callable[[History], T]) -> T:
        """On a connection and a thread of its own, so that a search through every job delays no start."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, lambda: query(self._history()))

    async def compute(self, work: Callable[[], T]) -> T:
        """For tables and figures. However many pages ask, they take two threads, and hold up no search."""
        return await asyncio.get_running_loop().run_in_executor(self._workers, work)

    def _history(self) -> History:
        if not self._reader:
            self._reader = self._store.history.reader()
        return self._reader

    async def close(self) -> None:
        for signal in (self._store.job_changed, self._store.sweep_changed, self._store.labels_changed):
            signal.unsubscribe(self.beat)
        if self._reader:
            await self.read(History.close)
        self._thread.shutdown(wait=False)
        self._workers.shutdown(wait=False, cancel_futures=True)
