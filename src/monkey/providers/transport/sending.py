"""Gives a site what an order names and it lacks."""

import asyncio
import contextlib
import time
import weakref
from collections.abc import Callable

from monkey.agent.messages import Lacking
from monkey.agent.site.order import Order
from monkey.agent.storage.store import Store
from monkey.common.errors import MonkeyError
from monkey.common.units import format_size
from monkey.providers import sources
from monkey.providers.errors import DiskFull, NoRoom, NotSent, Trouble
from monkey.providers.transport.batching import Shared
from monkey.providers.transport.connection import in_thread
from monkey.providers.transport.link import Link


class Sender:
    """Each provider has one, so that launches which lack the same snapshot share one transfer."""

    def __init__(self) -> None:
        self._sending: weakref.WeakValueDictionary[tuple[str, str], asyncio.Lock] = weakref.WeakValueDictionary()
        self._shared: Shared[None] = Shared()

    async def supply(self, link: Link, order: Order, lacking: Lacking, say: Callable[[str], None]) -> None:
        """`lacking` is the agent's answer to the order."""
        try:
            if roots := sorted(set(lacking["missing"])):
                await self._shared.run((link.name, *roots), lambda: self._send(link, roots, None, say))
            if lacking.get("missing_checkpoint") and order.checkpoint:
                await self._send(link, [order.checkpoint], order.job, say)
            await sources.supply(link, lacking)
        except DiskFull:
            raise NoRoom(f"the disk of {link.name} is full") from None
        except Trouble as error:
            raise NotSent(str(error)) if link.trouble else error from None

    async def _send(self, link: Link, roots: list[str], job: str | None, say: Callable[[str], None]) -> None:
        loop, said_at = asyncio.get_running_loop(), time.monotonic()

        def progress(done: int, total: int) -> None:
            nonlocal said_at
            if time.monotonic() - said_at > 0.5:
                said_at = time.monotonic()
                loop.call_soon_threadsafe(
                    say, f"sending {format_size(total)} to {link.name}: {done / (total or 1):.0%}"
                )

        async with contextlib.AsyncExitStack() as stack:
            for root in roots:  # ten jobs that want one dataset send it once
                await stack.enter_async_context(self._sending.setdefault((link.name, root), asyncio.Lock()))
            try:
                await link.bulk.push(roots, job, progress)
            except Trouble:
                await in_thread(lambda: _require_at_home(link.bulk.home.store_for(job), roots))
                raise


def _require_at_home(store: Store, roots: list[str]) -> None:
    if damaged := [root for root in roots if not store.is_whole(root)]:
        for root in damaged:
            store.forget_damaged(root)
        raise MonkeyError(
            f"some of the files that it starts with are gone from {store.path}, as after a purge. "
            "Submit it anew with `monkey run`, which stores them again, and keep MONKEY_HOME off scratch"
        )
