"""Keeps a cloud's price list fresh."""

import asyncio
import contextlib
import time

from monkey.agent import files
from monkey.providers.cloud.access import Access
from monkey.providers.errors import Trouble
from monkey.providers.provisioning.offers import Offer, PriceList

_FRESH, _RETRY = 3600, 20


class Catalog:
    """Loads the prices when a job first wants them, from a file if that is recent. On a failure the last ones stay."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self.prices = PriceList()
        self.trouble: str | None = None
        self._due = 0.0
        self._loading: asyncio.Task[None] | None = None

    def keep_fresh(self) -> None:
        if time.monotonic() >= self._due and not (self._loading and not self._loading.done()):
            self._loading = asyncio.create_task(self._load())

    async def loaded(self) -> PriceList:
        if not self.prices.is_known:
            self._due = 0
        self.keep_fresh()
        if not self.prices.is_known and self._loading:
            await asyncio.wait([self._loading])
        if not self.prices.is_known:
            raise Trouble(self.trouble)
        return self.prices

    def close(self) -> None:
        if self._loading:
            self._loading.cancel()

    async def _load(self) -> None:
        path, options = f"{self._access.folder}/offers.json", self._access.spec.options
        source = [options.get(key) for key in ("region", *self._access.cloud.keys)]
        self._due = time.monotonic() + _RETRY
        try:
            backend = await self._access.call(lambda backend: backend)
            stored = files.read_json(path) or {}
            if not self.prices.is_known and stored.get("source") == source and time.time() - stored["at"] < _FRESH:
                offers = [Offer(**each) for each in stored["offers"]]
            else:
                offers = await self._access.call(lambda backend: backend.offers())
                stored = {"v": 1, "source": source, "at": time.time(), "offers": list(map(vars, offers))}
                with contextlib.suppress(OSError):
                    files.write_json(path, stored, durable=False)
            self.prices = PriceList(
                offers, lambda asked, offer: backend.disk_price(asked.disk_size, asked.disk_type, offer)
            )
            self.trouble, self._due = None, time.monotonic() + _FRESH
        except Exception as error:
            self.trouble = str(error) if isinstance(error, Trouble) else f"its prices could not be read ({error!r})"
        self._access.context.on_machines()
