"""What a cloud sells, and which of it would do for a job."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable
from typing import Any

from monkey.agent import files
from monkey.common.units import format_money, format_resources
from monkey.providers.cloud.access import Access
from monkey.providers.cloud.backend import Offer
from monkey.providers.contract import Trouble
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources, is_gpu_of_type
from monkey.spec.yaml.value import suggest

_FRESH, _RETRY = 3600, 20
_LEAST_MEMORY = 1900 << 20  # the smallest types cannot install a Python package of any size
_TYPES_TRIED = 4
DEAREST = 3  # times the price of the cheapest type, which is the one that the user was shown


class Catalog:
    def __init__(self, access: Access, on_change: Callable[[], None]) -> None:
        self._access = access
        self._on_change = on_change
        self.offers: list[Offer] | None = None
        self.extras: Callable[[MachineRequest, Offer], float] = lambda _, __: 0
        self.trouble: str | None = None
        self._due = 0.0
        self._loading: asyncio.Task[None] | None = None
        self._matches: dict[tuple[MachineRequest, Resources], list[Offer]] = {}

    def keep_fresh(self) -> None:
        """Prices are asked for only once a job wants them."""
        if time.monotonic() >= self._due and not (self._loading and not self._loading.done()):
            self._loading = asyncio.create_task(self._load())

    async def loaded(self) -> list[Offer]:
        if self.offers is None:
            self._due = 0
        self.keep_fresh()
        if self.offers is None and self._loading:
            await asyncio.wait([self._loading])
        if self.offers is None:
            raise Trouble(self.trouble)
        return self.offers

    def close(self) -> None:
        if self._loading:
            self._loading.cancel()

    async def _load(self) -> None:
        path, options = f"{self._access.folder}/offers.json", self._access.spec.options
        source = [options.get(key) for key in ("region", "project", "endpoint", "network")]
        self._due = time.monotonic() + _RETRY
        try:
            backend = await self._access.call(lambda backend: backend)
            self.extras = lambda wish, offer: backend.disk_price(wish.disk_size, wish.disk_type, offer)
            stored: dict[str, Any] = files.read_json(path) or {}
            if self.offers is None and stored.get("source") == source and time.time() - stored["at"] < _FRESH:
                offers = [Offer(**each) for each in stored["offers"]]
            else:
                offers = await self._access.call(lambda backend: backend.offers())
                stored = {"v": 1, "source": source, "at": time.time(), "offers": list(map(vars, offers))}
                with contextlib.suppress(OSError):
                    files.write_json(path, stored, durable=False)
            self.offers = sorted(offers, key=lambda offer: self.price(MachineRequest(), offer))
            self.trouble, self._matches = None, {}
            self._due = time.monotonic() + _FRESH
        except Exception as error:
            self.trouble = str(error) if isinstance(error, Trouble) else f"its prices could not be read ({error!r})"
        self._on_change()

    def price(self, wish: MachineRequest, offer: Offer) -> float:
        return offer.price + self.extras(wish, offer)

    def matching(self, wish: MachineRequest, wanted: Resources) -> list[Offer]:
        """In the order to try them: spot before on demand, and the cheapest first."""
        if (wish, wanted) not in self._matches:
            fitting = [offer for offer in self.offers or () if _is_wished(offer, wish, wanted) and holds(offer, wanted)]
            found: list[Offer] = []
            for spot in (True, False):
                sold = [offer for offer in fitting if offer.spot is spot and is_in_market(offer, wish)]
                near = [offer for offer in sold if offer.price <= DEAREST * sold[0].price]
                types = list(dict.fromkeys(offer.machine_type for offer in near))[:_TYPES_TRIED]
                found += [offer for name in types for offer in sold if offer.machine_type == name]
            self._matches[wish, wanted] = found
        return self._matches[wish, wanted]

    def lack(self, wish: MachineRequest, wanted: Resources) -> str | None:
        """Why nothing that it sells would ever do, in words that follow the provider's name."""
        region = self._access.spec.options.get("region")
        if wish.region and region and wish.region != region:
            return f"is in {region}; add another provider for {wish.region}"
        if wish.region and self.offers and not re.fullmatch(rf"{re.escape(wish.region)}\D.*", self.offers[0].zone):
            return f"is not in {wish.region}; add another provider for that region"
        if self.offers is None or self.matching(wish, wanted):
            return None
        types, zones = ({getattr(offer, key): None for offer in self.offers} for key in ("machine_type", "zone"))
        if wish.zone and wish.zone not in zones:
            return f"has no zone {wish.zone!r} ({suggest(wish.zone, zones)})"
        if wish.machine_type and wish.machine_type not in types:
            close = suggest(wish.machine_type, types)
            return f"sells no {wish.machine_type!r} ({close if len(close) < 200 else '`monkey init` lists types'})"
        named = [offer for offer in self.offers if _is_wished(offer, wish, wanted)]
        if fitting := [offer for offer in named if holds(offer, wanted)]:
            if (spot := next((offer for offer in fitting if offer.spot), None)) and wish.spot is not False:
                return f"asks {format_money(spot.price)} an hour for {spot.machine_type}, which is over `spot_price`"
            return f"sells {fitting[0].machine_type} only with `spot: {str(fitting[0].spot).lower()}`"
        if named and wish.machine_type:
            has = format_resources(named[0].cpus, named[0].memory, named[0].gpus, named[0].gpu_name, 1)
            return f"gives a {wish.machine_type} only {has}"
        return "sells no such machine" + (f" in {wish.zone}" if wish.zone else "")


def holds(offer: Offer, wanted: Resources) -> bool:
    gpus = offer.gpus if not wanted.gpu_type or is_gpu_of_type(offer.gpu_name, wanted.gpu_type) else 0
    return offer.cpus >= wanted.cpus and offer.memory >= wanted.memory and gpus >= wanted.gpus


def is_in_market(offer: Offer, wish: MachineRequest) -> bool:
    if offer.spot:
        return wish.spot is not False and offer.price <= (wish.spot_price or offer.price)
    return wish.spot is False or bool(wish.on_demand)


def _is_wished(offer: Offer, wish: MachineRequest, wanted: Resources) -> bool:
    if wish.zone not in (None, offer.zone):
        return False
    if wish.machine_type:
        return offer.machine_type == wish.machine_type
    if offer.steady_cpus and offer.steady_cpus < wanted.cpus:
        return False
    return not offer.arm and offer.memory >= _LEAST_MEMORY and bool(offer.gpus) == bool(wanted.gpus)
