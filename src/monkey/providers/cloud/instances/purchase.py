"""Asking the cloud for one machine, a zone at a time. Each step raises the cloud's refusal as it came."""

import logging
import time
import uuid
from collections.abc import Awaitable, Callable

from monkey.providers.cloud import boot
from monkey.providers.cloud.backend import Backend, Blueprint
from monkey.providers.cloud.instances.store import Entry
from monkey.providers.cloud.state import AccountState

log = logging.getLogger(__name__)


async def draw_up(state: AccountState, entry: Entry, share_budget: Callable[[], Awaitable[None]]) -> bool:
    """Give the entry a blueprint for the next zone, once the budget is shared at its price. False if none is left."""
    prices, request = await state.catalog.loaded(), entry.request
    market = state.market()
    if not (offers := market.zones(entry.offer, request)):
        return False
    # It goes to the zone of its cluster's other machines if it can, since traffic between zones is billed.
    mates = market.members(entry.member.cluster) if entry.member else []
    zones = [each.offer.zone for each in mates if each.made] or [each.offer.zone for each in mates[:1]]
    offer = max(offers, key=lambda each: zones.count(each.zone))
    lifetime = int(state.spec.options.get("max_lifetime", 30 * 86400))

    def draw(backend: Backend) -> Blueprint:
        if state.access.cloud.containers:
            script = boot.container_script(entry, backend.notice, boot.time_allowed(state.spec))
        else:
            script = boot.script(entry, state.access.public_key(), backend.notice, boot.time_allowed(state.spec))
        image, token = backend.image(request.base_image, offer), str(uuid.uuid4())
        disk, tags = (request.disk_size, request.disk_type), entry.member.tags if entry.member else {}
        return Blueprint(entry.name, token, offer, image, script, lifetime, *disk, request.spot_price, tags)

    entry.offer, entry.price = offer, prices.price(request, offer)  # first: its image may be what is refused
    await share_budget()
    entry.blueprint = await state.access.call(draw)
    entry.created_at = time.time()
    return True


async def send(state: AccountState, entry: Entry, blueprint: Blueprint) -> None:
    """After any error but a refusal, the machine may have been made, and this must be called again."""
    state.store.save()
    made = entry.instance = await state.access.call(lambda backend: backend.create(blueprint))
    # It may have been made by this call, or by one that was sent days ago and got no answer.
    entry.created_at = min(time.time(), made.launched_at or entry.created_at or time.time())
    entry.expires_at, entry.blueprint = entry.created_at + blueprint.lifetime, None
    log.info("%s made %s in %s", state.spec.name, blueprint.name, blueprint.offer.zone)
