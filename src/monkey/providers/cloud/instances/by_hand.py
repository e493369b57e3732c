"""`monkey create instance` and `monkey delete instance`."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

from monkey.common.errors import MonkeyError
from monkey.providers.cloud.instances.controller import InstanceController
from monkey.providers.contract import Machine
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources

if TYPE_CHECKING:
    from monkey.providers.cloud.provider import CloudProvider

_ANSWER_WITHIN = 2.0


async def create(
    cloud: "CloudProvider", request: str, wish: MachineRequest, wanted: Resources, idle_timeout: float
) -> Machine:
    """The machine of this request, as far as it has got. If one type cannot be had, the next is ordered."""
    await cloud.see_to_set_up()
    deadline = time.monotonic() + _ANSWER_WITHIN
    while True:
        keeper = cloud.requests.get(request) or next(
            (each for each in cloud.keepers.values() if each.entry.request == request), None
        )
        if keeper and (keeper.fatal or (keeper.entry.ending and keeper.entry.instance)):
            raise MonkeyError(keeper.fatal or keeper.entry.ending)
        if not keeper or keeper.entry.ended_at:
            if isinstance(ordered := cloud.provisioner.spent() or cloud.provisioner.order(wish, wanted, ()), str):
                raise MonkeyError(ordered)
            keeper = cloud.requests[request] = cloud.keepers[ordered.name]
            keeper.entry.request, keeper.entry.idle_timeout = request, idle_timeout
        elif not keeper.entry.ending and (keeper.is_up or time.monotonic() > deadline):
            return cloud.machine(keeper.entry.name)
        await asyncio.sleep(0.05)


async def delete(keepers: list[InstanceController], why: str, timeout: float) -> dict[str, str | None]:
    """Their jobs are stopped first, as by a preemption. Returns those that are not gone in time, and why."""
    for keeper in keepers:
        keeper.lease.evict(f"{keeper.entry.name} {why}")
        keeper.end(f"{keeper.entry.name} {why}")
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while not all(keeper.entry.ended_at for keeper in keepers):
                await asyncio.sleep(0.05)
    return {keeper.entry.name: keeper.trouble for keeper in keepers if not keeper.entry.ended_at}
