"""What is known of one provider's account."""

import os
import time
from collections import Counter
from collections.abc import Iterable

from monkey.common.units import format_money
from monkey.providers.cloud.access import Access
from monkey.providers.cloud.catalog import Catalog
from monkey.providers.cloud.instances.store import store_at
from monkey.providers.provisioning.market import Market, key_of
from monkey.providers.provisioning.offers import Offer
from monkey.spec.job.cloud import MachineRequest

_COOLING = 60.0  # after the last refusal, before all that was refused is tried again
_SHUNNED = 3600.0  # a zone that took a machine back comes last for this long
_LAST_SECONDS = 2.0


class AccountState:
    """An account's machines, prices and budget, and what it has refused lately.

    The controllers of its machines note here what they learn, and the scheduler sees it all as a `Market`. Only the
    `store` outlives the core; a refusal that is forgotten is merely met again.
    """

    def __init__(self, access: Access) -> None:
        self.access = access
        self.spec = access.spec
        self.store = store_at(access.folder)
        self.catalog = Catalog(access)
        self.budget: float | None = self.spec.options.get("budget")
        self.bad_boots: Counter[MachineRequest] = Counter()  # in a row
        self.answering_since = self.heard_at = time.monotonic()  # these two are of the cloud's API
        self._refused: dict[tuple[str, str, bool], str] = {}
        self._account_refused: str | None = None
        self._bucket_refused: str | None = None  # which keeps jobs off the machines that it has, too
        self._refused_at = 0.0
        self._preempted_at: dict[str, float] = {}

    def market(self) -> Market:
        store, now = self.store, time.monotonic()
        return Market(
            self.spec,
            self.catalog.prices,
            {entry.name: entry.rental() for entry in store.alive()},
            {name: each for name, each in store.clusters.items() if not each.job or store.members(name)},
            closed=store.trouble or self.out_of_budget() or self._bucket_refused,
            unavailable=self._account_refused,
            price_trouble=self.catalog.trouble,
            refused=dict(self._refused),
            shunned={zone for zone, at in self._preempted_at.items() if now - at < _SHUNNED},
            seed=os.urandom(8).hex(),
        )

    def launches_on(self, instance: str) -> list[str]:
        return self.access.context.launches_on(self.spec.name, instance)

    def out_of_budget(self) -> str | None:
        if self.budget is None or self.store.spent() + self.store.rate() * _LAST_SECONDS / 3600 < self.budget:
            return None
        return self.at_its_budget

    @property
    def at_its_budget(self) -> str:
        budget = format_money(self.budget or 0)
        return f"{self.spec.name} has spent its budget of {budget}; raise `budget` in providers.yml"

    def note_refusal(self, offers: Iterable[Offer], why: str) -> None:
        self._refused |= dict.fromkeys(map(key_of, offers), why)
        self._refused_at = time.monotonic()

    def note_denial(self, why: str, *, by_bucket: bool = False) -> None:
        """It was the account that was refused."""
        self._account_refused, self._refused_at = why, time.monotonic()
        if by_bucket:
            self._bucket_refused = f"{self.spec.name}: {why}"

    def note_preemption(self, zone: str) -> None:
        self._preempted_at[zone] = time.monotonic()

    def forgive(self, *, now: bool = False) -> bool:
        """Forget the refusals once they have cooled. Returns whether there were any."""
        if (self._refused or self._account_refused) and (now or time.monotonic() - self._refused_at > _COOLING):
            self._refused, self._account_refused, self._bucket_refused = {}, None, None
            return True
        return False
