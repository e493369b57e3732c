"""What a cloud sells, and which of it would do for a job. No I/O."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from monkey.common.units import format_money, format_resources
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources, is_gpu_of_type
from monkey.spec.yaml.value import suggest

_LEAST_MEMORY = 1900 << 20  # the smallest types cannot install a Python package of any size
_TYPES_TRIED = 4
DEAREST = 3  # times the price of the cheapest type, which is the one that the user was shown


@dataclass(frozen=True)
class Offer:
    """A type of machine in one zone and market."""

    machine_type: str
    zone: str
    spot: bool
    price: float  # dollars an hour, without the disk
    cpus: float
    memory: int  # bytes
    gpus: int = 0
    gpu_name: str = ""  # such as "NVIDIA T4"
    arm: bool = False  # chosen only by name, since a job's packages may not exist for it
    priced_on: str = ""  # the date of the shipped table, if the price is not from the cloud's API
    steady_cpus: float | None = None  # if it has all of its `cpus` only in bursts

    def disk_gib(self, size: int | None) -> int:
        """With no size asked for, one that suits it."""
        return math.ceil(size / 2**30) if size else 150 if self.gpus else 50


class PriceList:
    """A cloud's offers at one time, the cheapest first. It is not `is_known` until the cloud has answered."""

    def __init__(
        self, offers: Sequence[Offer] | None = None, extras: Callable[[MachineRequest, Offer], float] = lambda _, __: 0
    ) -> None:
        """`extras` gives the hourly price of what a machine has besides its type, such as its disk."""
        self.is_known = offers is not None
        self._extras = extras
        self.offers = sorted(offers or (), key=lambda offer: self.price(MachineRequest(), offer))
        self._matches: dict[tuple[MachineRequest, Resources], list[Offer]] = {}

    def price(self, request: MachineRequest, offer: Offer) -> float:
        return offer.price + self._extras(request, offer)

    def describe(self, request: MachineRequest, offer: Offer) -> str:
        dated = f", by a table of {offer.priced_on}" if offer.priced_on else ""
        price = format_money(self.price(request, offer))
        return f"{offer.machine_type} ({'spot' if offer.spot else 'on demand'}) at {price} an hour{dated}"

    def matching(self, request: MachineRequest, wanted: Resources) -> list[Offer]:
        """In the order to try them: spot before on demand, and the cheapest first."""
        if (request, wanted) not in self._matches:
            fitting = [offer for offer in self.offers if _is_requested(offer, request, wanted) and holds(offer, wanted)]
            found: list[Offer] = []
            for spot in (True, False):
                sold = [offer for offer in fitting if offer.spot is spot and is_in_market(offer, request)]
                near = [offer for offer in sold if offer.price <= DEAREST * sold[0].price]
                types = list(dict.fromkeys(offer.machine_type for offer in near))[:_TYPES_TRIED]
                found += [offer for name in types for offer in sold if offer.machine_type == name]
            self._matches[request, wanted] = found
        return self._matches[request, wanted]

    def lack(self, request: MachineRequest, wanted: Resources, region: str | None) -> str | None:
        """Why nothing that it sells would ever do, in words that follow the provider's name."""
        if request.region and region and request.region != region:
            return f"is in {region}; add another provider for {request.region}"
        if (
            request.region
            and self.offers
            and not re.fullmatch(rf"{re.escape(request.region)}\D.*", self.offers[0].zone)
        ):
            return f"is not in {request.region}; add another provider for that region"
        if not self.is_known or self.matching(request, wanted):
            return None
        types, zones = {each.machine_type: None for each in self.offers}, {each.zone: None for each in self.offers}
        if request.zone and request.zone not in zones:
            return f"has no zone {request.zone!r} ({suggest(request.zone, zones)})"
        if request.machine_type and request.machine_type not in types:
            close = suggest(request.machine_type, types)
            return f"sells no {request.machine_type!r} ({close if len(close) < 200 else '`monkey init` lists types'})"
        named = [offer for offer in self.offers if _is_requested(offer, request, wanted)]
        if fitting := [offer for offer in named if holds(offer, wanted)]:
            if (spot := next((offer for offer in fitting if offer.spot), None)) and request.spot is not False:
                return f"asks {format_money(spot.price)} an hour for {spot.machine_type}, which is over `spot_price`"
            return f"sells {fitting[0].machine_type} only with `spot: {str(fitting[0].spot).lower()}`"
        if named and request.machine_type:
            has = format_resources(named[0].cpus, named[0].memory, named[0].gpus, named[0].gpu_name, 1)
            return f"gives a {request.machine_type} only {has}"
        return "sells no such machine" + (f" in {request.zone}" if request.zone else "")


def holds(offer: Offer, wanted: Resources) -> bool:
    gpus = offer.gpus if not wanted.gpu_type or is_gpu_of_type(offer.gpu_name, wanted.gpu_type) else 0
    return offer.cpus >= wanted.cpus and offer.memory >= wanted.memory and gpus >= wanted.gpus


def is_in_market(offer: Offer, request: MachineRequest) -> bool:
    if offer.spot:
        return request.spot is not False and offer.price <= (request.spot_price or offer.price)
    return request.spot is False or bool(request.on_demand)


def _is_requested(offer: Offer, request: MachineRequest, wanted: Resources) -> bool:
    if request.zone not in (None, offer.zone):
        return False
    if request.machine_type:
        return offer.machine_type == request.machine_type
    if offer.steady_cpus and offer.steady_cpus < wanted.cpus:
        return False
    return not offer.arm and offer.memory >= _LEAST_MEMORY and bool(offer.gpus) == bool(wanted.gpus)
