"""Asks the cloud which machines bear this provider's marks: to follow those in the book, and to end the others."""

import asyncio
import contextlib
import functools
import logging
import time
from typing import TYPE_CHECKING

from monkey.providers.cloud.backend import Backend, Instance, Phase
from monkey.providers.contract import Trouble

if TYPE_CHECKING:
    from monkey.providers.cloud.provider import CloudProvider

log = logging.getLogger(__name__)

_SOON, _USUALLY, _WITH_NO_MACHINES = 1.0, 20.0, 600.0
_LONGEST_PAUSE = 60.0


class Survey:
    def __init__(self, cloud: "CloudProvider") -> None:
        self.cloud = cloud
        self.trouble: str | None = None
        self.answering_since = self.heard_at = time.monotonic()
        self._asked_at = float("-inf")
        self._failures = 0
        self._strays = False
        self.task = asyncio.create_task(self._keep_asking())

    async def _keep_asking(self) -> None:
        while True:
            self.cloud.book.save_costs()
            if self.cloud.provisioner.forgive() or (self.cloud.catalog.trouble and self.cloud.context.jobs_wait()):
                self.cloud.context.on_machines()
            if self.cloud.access.is_set_up and time.monotonic() - self._asked_at >= self._pause():
                self._asked_at = time.monotonic()
                try:
                    await self.ask()
                    self.trouble, self._failures = None, 0
                except Exception as error:
                    said = str(error) if isinstance(error, Trouble) else f"its machines cannot be listed ({error!r})"
                    if said != self.trouble:
                        log.warning("%s: %s", self.cloud.spec.name, said, exc_info=not isinstance(error, Trouble))
                    self.trouble, self._failures = said, self._failures + 1
            await asyncio.sleep(0.25 if self.cloud.keepers else _SOON)

    def _pause(self) -> float:
        if self._failures:
            return min(_LONGEST_PAUSE, _SOON * 1.5 ** min(self._failures, 20))
        made = [keeper for keeper in self.cloud.keepers.values() if keeper.entry.instance and not keeper.entry.ended_at]
        if self._strays or any(keeper.entry.ending or not keeper.is_up for keeper in made):
            return _SOON
        return _USUALLY if made else _WITH_NO_MACHINES

    async def ask(self) -> None:
        # A machine that is made while the list is on its way is rightly missing from it.
        followed = [keeper for keeper in self.cloud.keepers.values() if keeper.entry.instance]
        listed = await self.cloud.access.call(lambda backend: backend.instances())
        if self._failures or time.monotonic() - self.heard_at > _LONGEST_PAUSE:
            self.answering_since = time.monotonic()
        self.heard_at = time.monotonic()
        by_id = {instance.id: instance for instance in listed}
        for keeper in followed:
            keeper.hear(keeper.entry.instance and by_id.get(keeper.entry.instance.id))
        strays = [each for each in listed if each.phase not in (Phase.ENDING, Phase.GONE) and self._is_stray(each)]
        self._strays = bool(strays)
        for stray in strays:
            log.warning("%s is deleting %s (%s), which no job has", self.cloud.spec.name, stray.name, stray.id)
            with contextlib.suppress(Trouble):
                await self.cloud.access.call(functools.partial(_delete, stray))

    def _is_stray(self, instance: Instance) -> bool:
        entry = self.cloud.book.entries.get(instance.name)
        return not entry or bool(entry.ended_at) or bool(entry.instance and entry.instance.id != instance.id)


def _delete(instance: Instance, backend: Backend) -> None:
    backend.delete(instance)
