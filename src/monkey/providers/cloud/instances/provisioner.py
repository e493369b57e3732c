"""What placement asks of a cloud: whether a machine suits a job, and to have a new one. It never waits."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from monkey.common.units import format_money
from monkey.providers.cloud import seats
from monkey.providers.cloud.backend import Offer
from monkey.providers.cloud.catalog import DEAREST, Catalog, is_in_market
from monkey.providers.cloud.instances.store import Entry, InstanceStore, Seat
from monkey.providers.contract import Machine
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources
from monkey.spec.providers.provider import ProviderSpec

_COOLING = 60.0  # after the last refusal, before all that was refused is tried again
_SHUNNED = 3600.0  # a zone that took a machine back comes last for this long
_LAST_SECONDS = 2.0


class Provisioner:
    def __init__(
        self, spec: ProviderSpec, book: InstanceStore, catalog: Catalog, on_order: Callable[[Entry], Machine]
    ) -> None:
        self.name = spec.name
        self.options = spec.options
        self.budget: float | None = spec.options.get("budget")
        self.max_instances: int = spec.options.get("max_instances", 2)
        self.book = book
        self.catalog = catalog
        self._on_order = on_order
        self._refused: dict[tuple[str, str, bool] | None, str] = {}  # None: the whole account
        self.bucket_refused: str | None = None  # which keeps jobs off the machines that it has, too
        self._refused_at = 0.0
        self._preempted_at: dict[str, float] = {}

    def lack(self, wish: MachineRequest, wanted: Resources) -> str | None:
        why = self.catalog.lack(wish.over(self.options), wanted)
        return why and f"{self.name} {why}"

    def quote(self, wish: MachineRequest, wanted: Resources) -> str:
        """The machine that it would try first, and its price."""
        wish = wish.over(self.options)
        if not (offers := self.catalog.matching(wish, wanted)):
            return "a price that is not yet known"
        usable = next((offer for offer in offers if _key(offer) not in self._refused), None)
        offer = self.zones(usable, wish)[0] if usable else offers[0]
        return describe(offer, self.catalog.price(wish, offer))

    def spent(self) -> str | None:
        """Says so if the budget is used up."""
        if self.budget is None or self.book.spent() + self.book.rate() * _LAST_SECONDS / 3600 < self.budget:
            return None
        return self.at_its_budget

    @property
    def at_its_budget(self) -> str:
        return f"{self.name} has spent its budget of {format_money(self.budget or 0)}; raise `budget` in providers.yml"

    def takes_jobs(self, instance: str) -> bool:
        entry = self.book.entries.get(instance)
        return bool(entry and not entry.ending and not entry.ended_at)

    def is_whole(self, wish: MachineRequest) -> bool:
        return wish.whole and bool(wish.over(self.options).machine_type)

    def suits(self, instance: str, wish: MachineRequest, wanted: Resources) -> bool:
        """One far dearer than the job was quoted does not, even if it is there: the job would keep it alive."""
        entry, wish = self.book.entries[instance], wish.over(self.options)
        has, offer = entry.wish, entry.offer
        quoted = next((each.price for each in self.catalog.matching(wish, wanted) if each.spot is offer.spot), 0)
        half_gone = entry.expires_at and entry.created_at and time.time() > (entry.created_at + entry.expires_at) / 2
        return (
            self.takes_jobs(instance)
            and not entry.seat
            and not half_gone
            and offer.price <= DEAREST * quoted
            and is_in_market(offer, wish)
            and (wish.machine_type == offer.machine_type if wish.machine_type else not offer.arm)
            and wish.zone in (None, offer.zone if entry.instance else has.zone)
            and (wish.base_image, wish.disk_type) == (has.base_image, has.disk_type)
            and (wish.disk_size == has.disk_size or 0 < (wish.disk_size or 0) <= (has.disk_size or 0))
            and set(wish.install) <= set(has.install)
        )

    def order(
        self, wish: MachineRequest, wanted: Resources, idle: Iterable[str], seat: Seat | None = None
    ) -> Machine | str:
        """A new machine, or why there is none now. One that is `idle`, and did not suit, gives up its place."""
        self.catalog.keep_fresh()
        if self.catalog.offers is None:
            return f"{self.name}: {self.catalog.trouble or 'asking for its prices'}"
        if why := self._refused.get(None):
            return f"{self.name}: {why}"
        wish = wish.over(self.options)
        offers = self.catalog.matching(wish, wanted)
        usable = [offer for offer in offers if _key(offer) not in self._refused]
        if not usable:
            why = self._refused[_key(offers[0])]
            return f"{self.name} has no machine to give now, and is asked again each minute ({why})"
        if seats.is_full(self, seat):
            spare = [entry for name in idle if not ((entry := self.book.entries[name]).request or entry.seat)]
            if spare and not any(entry.ending for entry in self.book.alive()):
                spare[0].ending = "it made way for another kind of machine"
            return f"{self.name} is at its max_instances of {self.max_instances}"
        offer = self.zones(usable[0], wish)[0]
        idle_timeout = self.options.get("idle_timeout", 300)
        entry = Entry(seats.name_for(seat), wish, offer, self.catalog.price(wish, offer), idle_timeout, seat=seat)
        self.book.entries[entry.name] = entry
        return self._on_order(entry)

    def zones(self, offer: Offer, wish: MachineRequest) -> list[Offer]:
        """The same type and market in each zone that is still worth trying, the best first."""
        same = self.catalog.matching(replace(wish, machine_type=offer.machine_type), Resources(cpus=0))
        now = time.monotonic()

        def rank(each: Offer) -> tuple[bool, bool, float]:
            shunned = now - self._preempted_at.get(each.zone, -_SHUNNED) < _SHUNNED
            return shunned, each.zone != self.options.get("zone"), each.price

        return sorted((each for each in same if each.spot is offer.spot and _key(each) not in self._refused), key=rank)

    def note_refusal(self, offers: Iterable[Offer] | None, why: str) -> None:
        """With no offers, it was the account that was refused."""
        self._refused |= dict.fromkeys([None] if offers is None else map(_key, offers), why)
        self._refused_at = time.monotonic()

    def note_bucket_refusal(self, why: str) -> None:
        self.bucket_refused = f"{self.name}: {why}"
        self.note_refusal(None, why)

    def note_preemption(self, zone: str) -> None:
        self._preempted_at[zone] = time.monotonic()

    def forgive(self, *, now: bool = False) -> bool:
        """Forget the refusals once they have cooled. Returns whether there were any."""
        if self._refused and (now or time.monotonic() - self._refused_at > _COOLING):
            self._refused, self.bucket_refused = {}, None
            return True
        return False


def describe(offer: Offer, price: float) -> str:
    dated = f", by a table of {offer.priced_on}" if offer.priced_on else ""
    return f"{offer.machine_type} ({'spot' if offer.spot else 'on demand'}) at {format_money(price)} an hour{dated}"


def _key(offer: Offer) -> tuple[str, str, bool]:
    return offer.machine_type, offer.zone, offer.spot
