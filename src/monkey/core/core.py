"""The parts of a running core, wired together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from monkey._home import Home
from monkey.agent import files
from monkey.agent.site import Site
from monkey.core.ballast import Ballast
from monkey.core.db.database import Database
from monkey.core.engine import Engine
from monkey.core.reconciler import Reconciler
from monkey.core.registry import Registry
from monkey.core.vault import Vault
from monkey.providers.contract import Context


class Core:
    def __init__(self, home: Home, db: Database) -> None:
        self.home = home
        self.db = db
        self.site = Site(home.site)
        self.vault = Vault(home.join("private"))
        self.ballast = Ballast(home.ballast)
        self.engine = Engine(db, self.ballast, lambda: self.registry.pools())
        self.reconciler = Reconciler(self)
        self.stopping = asyncio.Event()
        self.id: str = db.setting("core_id") or files.unique_name()[:12]
        context = Context(
            home, self.id, self.reconciler.wake, self.engine.replan, lambda: bool(self.engine.ledger.queue)
        )
        self.registry: Registry = Registry(
            context, db.setting("providers") or {}, lambda settings: self.engine.remember("providers", settings)
        )

    async def open(self) -> None:
        if not self.db.setting("core_id"):
            self.engine.remember("core_id", self.id)
            await self.engine.written()
        self.registry.reload()
        self.engine.load()

    async def close(self) -> None:
        await self.reconciler.close()
        await self.registry.close()
        with contextlib.suppress(Exception):
            await self.engine.written()

    @contextlib.asynccontextmanager
    async def keeping_store(self) -> AsyncIterator[None]:
        """Keep `gc` out while snapshots that nothing stored refers to yet are in use."""
        with contextlib.ExitStack() as held:
            while True:
                try:
                    held.enter_context(self.site.store.lock(patience=0))
                    break
                except files.Busy:
                    await asyncio.sleep(0.05)
            yield
