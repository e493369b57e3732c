"""Asking the cloud for one machine, a zone at a time."""

import contextlib
import logging
import time
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING

from monkey.providers.cloud import boot
from monkey.providers.cloud.backend import Backend, Blueprint, Denied, NoCapacity, OverQuota, Rejected

if TYPE_CHECKING:
    from monkey.providers.cloud.instances.controller import InstanceController

log = logging.getLogger(__name__)


async def draw_up(keeper: "InstanceController") -> None:
    """Give its entry a blueprint for the next zone, or end it if none is left."""
    entry, cloud = keeper.entry, keeper.cloud
    await cloud.catalog.loaded()
    if not (offers := cloud.provisioner.zones(entry.offer, entry.wish)):
        keeper.end(f"{cloud.spec.name} had no {entry.offer.machine_type} to give")
        return
    wish, offer = entry.wish, cloud.clusters.nearest(entry, offers)
    lifetime = int(cloud.spec.options.get("max_lifetime", 30 * 86400))

    def draw(backend: Backend) -> Blueprint:
        script = boot.script(entry, cloud.access.public_key(), backend.notice, cloud.boot_timeout)
        image, token = backend.image(wish.base_image, offer), str(uuid.uuid4())
        disk, tags = (wish.disk_size, wish.disk_type), entry.seat.tags if entry.seat else {}
        return Blueprint(entry.name, token, offer, image, script, lifetime, *disk, wish.spot_price, tags)

    entry.offer, entry.price = offer, cloud.catalog.price(wish, offer)  # first: its image may be what is refused
    with _refusals(keeper):
        entry.blueprint = await cloud.access.call(draw)
        entry.created_at = time.time()


async def send(keeper: "InstanceController", blueprint: Blueprint) -> None:
    """Returns once it is known whether the machine was made. Otherwise it raises, and must be called again."""
    entry, cloud = keeper.entry, keeper.cloud
    cloud.book.save()
    with _refusals(keeper):
        made = entry.instance = await cloud.access.call(lambda backend: backend.create(blueprint))
        # It may have been made by this call, or by one that was sent days ago and got no answer.
        entry.created_at = min(time.time(), made.launched_at or entry.created_at or time.time())
        entry.expires_at = entry.created_at + blueprint.lifetime
        log.info("%s made %s in %s", cloud.spec.name, blueprint.name, blueprint.offer.zone)
    entry.blueprint = None


@contextlib.contextmanager
def _refusals(keeper: "InstanceController") -> Iterator[None]:
    """After any of these it is certain that nothing was made."""
    entry, provisioner = keeper.entry, keeper.cloud.provisioner
    try:
        yield
    except NoCapacity as error:
        provisioner.note_refusal([entry.offer], str(error))
    except OverQuota as error:
        provisioner.note_refusal([entry.offer, *provisioner.zones(entry.offer, entry.wish)], str(error))
    except Denied as error:
        provisioner.note_refusal(None, str(error))
        keeper.end(f"{provisioner.name} refused to make a machine")
    except Rejected as error:
        keeper.fatal = str(error)
        keeper.end(str(error))
